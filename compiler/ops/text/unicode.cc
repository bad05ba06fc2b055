#include "ops/text/unicode.h"

#include <bit>

#include "support/error.h"

namespace onnxcc {
namespace {

// Capitals from `first` to `last`, each `distance` before its small letter. With a distance of 1 the two
// cases alternate.
struct CaseRange {
  char32_t first;
  char32_t last;
  int distance;

  bool HasCapital(char32_t point) const {
    return first <= point && point <= last && (distance != 1 || (point - first) % 2 == 0);
  }
};

constexpr CaseRange kCaseRanges[] = {
    {0x41, 0x5A, 32},   {0xC0, 0xD6, 32},   {0xD8, 0xDE, 32},     {0x100, 0x12E, 1},  {0x132, 0x136, 1},
    {0x139, 0x147, 1},  {0x14A, 0x176, 1},  {0x178, 0x178, -121}, {0x179, 0x17D, 1},  {0x1A0, 0x1A4, 1},
    {0x1AF, 0x1AF, 1},  {0x1CD, 0x1DB, 1},  {0x1DE, 0x1EE, 1},    {0x1F8, 0x21E, 1},  {0x222, 0x232, 1},
    {0x386, 0x386, 38}, {0x388, 0x38A, 37}, {0x38C, 0x38C, 64},   {0x38E, 0x38F, 63}, {0x391, 0x3A1, 32},
    {0x3A3, 0x3AB, 32}, {0x400, 0x40F, 80}, {0x410, 0x42F, 32},   {0x460, 0x480, 1},  {0x48A, 0x4BE, 1},
    {0x4C1, 0x4CD, 1},  {0x4D0, 0x52E, 1},  {0x531, 0x556, 48},
};

}  // namespace

std::string EncodeUtf8(char32_t point) {
  if (point < 0x80) return {static_cast<char>(point)};
  const int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  std::string bytes = {static_cast<char>((0xFF80 >> more) | (point >> (6 * more)))};
  for (int k = more - 1; k >= 0; --k) bytes += static_cast<char>(0x80 | ((point >> (6 * k)) & 0x3F));
  return bytes;
}

std::u32string DecodeUtf8(std::string_view text) {
  std::u32string points;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const int ones = std::countl_one(lead);
    const std::string_view bytes = text.substr(at, std::max(ones, 1));
    char32_t point = lead & (0x7F >> ones);
    for (const char byte : bytes.substr(1)) point = (point << 6) | (byte & 0x3F);
    if (point > kLastCodePoint || EncodeUtf8(point) != bytes) Invalid("a string is not UTF-8");
    points += point;
    at += bytes.size();
  }
  return points;
}

char32_t ToLower(char32_t point) {
  for (const CaseRange& range : kCaseRanges) {
    if (range.HasCapital(point)) return point + range.distance;
  }
  return point;
}

char32_t ToUpper(char32_t point) {
  if (point == U'ς') return U'Σ';
  for (const CaseRange& range : kCaseRanges) {
    if (range.HasCapital(point - range.distance)) return point - range.distance;
  }
  return point;
}

}  // namespace onnxcc
