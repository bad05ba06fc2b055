// UTF-8 and the cases of letters, from utf8proc.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

inline constexpr char32_t kLastCodePoint = 0x10FFFF;

std::string EncodeUtf8(char32_t point);            // Refuses a number above kLastCodePoint.
std::u32string DecodeUtf8(std::string_view text);  // Refuses malformed text.

// Unicode's simple case mappings, which take one code point to one.
char32_t ToLower(char32_t point);
char32_t ToUpper(char32_t point);

// Every set of two or more letters that differ only in case, such as {Σ, ς, σ}.
const std::vector<std::u32string>& CaseClasses();

}  // namespace onnxcc
