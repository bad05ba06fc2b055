// The little that the string operators need to know of Unicode.
#pragma once

#include <string>
#include <string_view>

namespace onnxcc {

inline constexpr char32_t kLastCodePoint = 0x10FFFF;

std::string EncodeUtf8(char32_t point);
std::u32string DecodeUtf8(std::string_view text);  // Refuses malformed text.

// For Latin, Greek, Cyrillic and Armenian letters whose two cases are equally long in UTF-8.
char32_t ToLower(char32_t point);
char32_t ToUpper(char32_t point);

}  // namespace onnxcc
