#include "emit/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace onnxcc {
namespace {

constexpr size_t kLongestName = 40;
constexpr size_t kLongestWord = 200;
constexpr size_t kLineWidth = 108;
// C99 promises no more than 4,095 characters in a line or a string.
constexpr size_t kLongestLiteral = 3900;

// The keywords of C and C++, the lower-case macros of common compilers and libraries, and in the last line
// the parameters that the generated functions have beside the model's own.
constexpr const char* kReservedWords = R"(
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum environ errno explicit export extern false
    far float for friend goto i386 if imaginary inline int interface linux long math_errhandling mips
    mutable namespace near new noexcept noreturn not not_eq nullptr operator or or_eq pascal pixel powerpc
    private protected public register reinterpret_cast requires restrict return short signed sizeof small
    sparc static static_assert static_cast stderr stdin stdout struct sun switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using
    vector virtual void volatile while xor xor_eq
    arena prepared state weights weights_bytes
)";

bool IsReserved(const std::string& name) {
  static const std::set<std::string> kReserved =
      absl::StrSplit(kReservedWords, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  return kReserved.contains(name) || name.ends_with("_t");
}

// Stars are escaped too, so that not even a script that strips comments from the header can be misled.
std::string EscapedCharacter(char c) {
  const bool is_plain =
      absl::ascii_isprint(c) && std::string_view("\"\\?*").find(c) == std::string_view::npos;
  return is_plain ? std::string(1, c) : absl::StrFormat("\\%03o", static_cast<unsigned char>(c));
}

// Printable ASCII that cannot end the comment, start a trigraph or continue a line.
std::string CommentText(std::string_view text) {
  std::string safe;
  for (char c : text) {
    const char last = safe.empty() ? ' ' : safe.back();
    if ((last == '*' && c == '/') || (last == '/' && c == '*') || (last == '?' && c == '?')) safe += ' ';
    safe += absl::ascii_isprint(c) && c != '\\' ? c : '_';
  }
  return safe;
}

}  // namespace

std::string Identifier(std::string_view text) {
  std::string name;
  // The end of a long path says the most.
  for (char c : text.substr(text.size() > kLongestName ? text.size() - kLongestName : 0)) {
    if (absl::ascii_isalnum(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || absl::ascii_isdigit(name[0]) ? "n" + name : name;
}

std::string_view LastWords(std::string_view text) {
  if (text.size() <= kLongestName) return text;
  const auto* const gap = std::find_if_not(text.end() - kLongestName - 1, text.end(), absl::ascii_isalnum);
  const bool word_follows = std::any_of(gap, text.end(), absl::ascii_isalnum);
  return word_follows ? text.substr(gap + 1 - text.begin()) : text;
}

std::string StringLiteral(std::string_view text) { return Cat('"', Join(text, "", EscapedCharacter), '"'); }

std::string ShortStringLiteral(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (escaped.size() >= kLongestLiteral) return Cat('"', escaped, "...\"");
    escaped += EscapedCharacter(c);
  }
  return Cat('"', escaped, '"');
}

std::string Capitals(std::string_view identifier) { return absl::AsciiStrToUpper(std::string(identifier)); }

std::string Comment(std::string_view text, int indent) {
  std::string out = std::string(indent, ' ') + "/*";
  size_t column = out.size();
  const std::string safe = CommentText(text);
  for (absl::string_view word : absl::StrSplit(safe, ' ', absl::SkipEmpty())) {
    word = word.substr(0, kLongestWord);
    if (column + word.size() >= kLineWidth && column > indent + 2) {
      out += "\n" + std::string(indent + 2, ' ');
      column = indent + 2;
    }
    out += " " + std::string(word);
    column += word.size() + 1;
  }
  return out + " */\n";
}

std::string NameTable::Add(std::string_view text) {
  std::string stem = absl::AsciiStrToLower(Identifier(text));
  if (IsReserved(stem)) stem += "_";
  std::string name = stem;
  // Starting from the table's size keeps many equal names from costing quadratic time.
  for (size_t k = taken_.size(); !taken_.insert(name).second; ++k)
    name = Cat(stem, stem.ends_with('_') ? "" : "_", k);
  return name;
}

}  // namespace onnxcc
