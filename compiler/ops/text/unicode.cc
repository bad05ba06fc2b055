#include "ops/text/unicode.h"

#include <utf8proc.h>

#include <array>
#include <map>

#include "support/error.h"

namespace onnxcc {
namespace {

std::vector<std::u32string> FindCaseClasses() {
  std::map<char32_t, std::u32string> by_small_letter;
  for (char32_t point = 0; point <= kLastCodePoint; ++point) {
    const char32_t small = ToLower(ToUpper(point));
    // These two are cases of i only in Turkish and Azerbaijani.
    if (small == point || point == U'İ' || point == U'ı') continue;
    by_small_letter[small] += point;
  }
  std::vector<std::u32string> classes;
  for (const auto& [small, others] : by_small_letter) classes.push_back(others + small);
  return classes;
}

}  // namespace

std::string EncodeUtf8(char32_t point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes.data());
  if (size == 0) Invalid("a string holds ", static_cast<uint32_t>(point), ", which is not a code point");
  return {bytes.begin(), bytes.begin() + size};
}

std::u32string DecodeUtf8(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const utf8proc_ssize_t size = utf8proc_iterate(bytes, std::ssize(text), &point);
    if (size < 0) Invalid("a string is not UTF-8");
    points += static_cast<char32_t>(point);
    text.remove_prefix(size);
  }
  return points;
}

char32_t ToLower(char32_t point) { return utf8proc_tolower(static_cast<utf8proc_int32_t>(point)); }

char32_t ToUpper(char32_t point) {
  // utf8proc gives the capital ẞ, but in Unicode's simple mapping, and so in ONNX Runtime, ß stays.
  return point == U'ß' ? point : utf8proc_toupper(static_cast<utf8proc_int32_t>(point));
}

const std::vector<std::u32string>& CaseClasses() {
  static const std::vector<std::u32string> kClasses = FindCaseClasses();
  return kClasses;
}

}  // namespace onnxcc
