// Any text as a C name, or inside a C comment.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace onnxcc {

// Letters, digits and single underscores, starting with a letter. Case is kept.
std::string Identifier(std::string_view text);
// As many whole words from the end of a long name as Identifier() keeps.
std::string_view LastWords(std::string_view text);
// Any text as a string literal that holds no trigraph. What does not fit in a line is cut off.
std::string StringLiteral(std::string_view text);
std::string Capitals(std::string_view identifier);
// `text` as one comment, wrapped and indented.
std::string Comment(std::string_view text, int indent = 0);

// Hands out distinct lower-case names that are no keyword or common macro of C or C++.
class NameTable {
 public:
  std::string Add(std::string_view text);

 private:
  std::set<std::string> taken_;
};

}  // namespace onnxcc
