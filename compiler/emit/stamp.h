// What marks the files of one compilation, and keeps them from being used with those of another.
//
// The header defines a macro whose name holds a hash of all that it says, and the source stops with #error
// without that macro. A caller's object is checked by the linker: the header renames NAME_run to a symbol
// that holds a hash of the declarations alone, and the source defines the function under both names. So new
// weights behind the same declarations need no new object.
#pragma once

#include <string>
#include <string_view>

#include "emit/emit.h"

namespace onnxcc {

class Stamp {
 public:
  explicit Stamp(const Unit& unit);

  // The comments that open a file. `advice` is a further sentence for them.
  std::string Opening(std::string_view advice = "") const;

  // The first stands before the declarations of the header, and the second after them.
  std::string DefineMacros() const;
  std::string RenameRun() const;

  // The first follows the source's #include of the header, and the second its definition of NAME_run.
  std::string CheckHeader() const;
  std::string DefineRenamedRun() const;

  const CFunction& renamed_run() const { return renamed_run_; }

 private:
  // The version, the model and the options in one line, if they are known.
  std::string Record() const;

  const Unit& unit_;
  std::string pair_macro_;
  CFunction renamed_run_;
};

}  // namespace onnxcc
