#include "tools/c_compiler.h"

#include <algorithm>

#include "support/error.h"

namespace onnxcc {

namespace fs = std::filesystem;

Command operator+(Command front, const Command& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool HasFlag(const Command& command, std::string_view start) {
  return std::ranges::any_of(command, [&](const std::string& word) { return word.starts_with(start); });
}

bool NamesCore(const Command& cc) { return HasFlag(cc, "-march") || HasFlag(cc, "-mcpu"); }

Command Optimizing(const Command& cc) { return HasFlag(cc, "-O") ? cc : cc + Command{"-O2"}; }

void RequireProgram(const std::string& name, std::string_view packages) {
  if (FindProgram(name)) return;
  Fail(Fault::kTool, "cannot find the program '", name, "'\n  install it with: sudo apt install ", packages);
}

Command CompileLinked(const Command& cc, const Command& words, const fs::path& folder) {
  Command linked;
  for (const std::string& word : words) {
    if (word.starts_with('-')) {
      linked.push_back(
          word.starts_with("-L") && word.size() > 2 ? "-L" + fs::absolute(word.substr(2)).string() : word);
    } else if (!fs::is_regular_file(word)) {
      Invalid("--link: there is no file '", word, "'");
    } else if (word.ends_with(".c")) {
      linked.push_back(folder / Cat("linked", linked.size(), ".o"));
      RunTool(cc + Command{"-I", folder, "-c", word, "-o", linked.back()});
    } else {
      linked.push_back(fs::absolute(word));
    }
  }
  return linked;
}

}  // namespace onnxcc
