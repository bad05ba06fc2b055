// Names and text from a model, made safe to stand in C: as identifiers, string literals and comments. A model
// may hold any bytes in a name, so nothing from it reaches the output except through these.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "support/text.h"

namespace onnxcc {

// Letters, digits and single underscores, starting with a letter: "/enc/0.Conv" gives "enc_0_Conv". Of a long
// text, only the last 40 characters count.
std::string Identifier(std::string_view text);
// As many whole words from the end of a long name as Identifier() keeps.
std::string_view LastWords(std::string_view text);
std::string Capitals(std::string_view identifier);

// `text` in quotes, escaped so that it holds no trigraph and nothing that looks like a comment.
std::string StringLiteral(std::string_view text);
// The same, but cut off with "..." where it would not fit in one line of C99.
std::string ShortStringLiteral(std::string_view text);

// `text` as one comment, wrapped and indented. It ends with a newline.
std::string Comment(std::string_view text, int indent = 0);

// The line "#define STEM_NAME value".
template <typename T>
std::string DefineMacro(std::string_view stem, std::string_view name, const T& value) {
  return Cat("#define ", stem, "_", name, " ", value, "\n");
}

// Hands out distinct lower-case names that are no keyword or common macro of C or C++.
class NameTable {
 public:
  std::string Add(std::string_view text);

 private:
  std::set<std::string> taken_;
};

}  // namespace onnxcc
