// Options as the words that a user would type.
#pragma once

#include <string>
#include <string_view>

#include "import/blockers.h"
#include "import/import.h"

namespace onnxcc {

class CommandLine {
 public:
  // Adds a flag with one value, which is `parts` joined and quoted for a shell.
  template <typename... Parts>
  void Add(std::string_view flag, const Parts&... parts) {
    words_.push_back(Cat(flag, " ", ShellWord(Cat(parts...))));
  }

  void AddList(std::string_view flag, const Strings& items) {
    if (!items.empty()) Add(flag, Join(items, ","));
  }

  void AddSwitch(std::string flag) { words_.push_back(std::move(flag)); }

  std::string Text() const { return Join(words_, " "); }

 private:
  Strings words_;
};

// Adds --dim, --shape and --capacity.
void AddShapeOptions(const ImportOptions& options, CommandLine& line);
// Adds the options that choose and pair the outputs, and those for replaceable weights and outside code.
void AddSignatureOptions(const ImportOptions& options, CommandLine& line);

}  // namespace onnxcc
