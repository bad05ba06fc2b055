#include "support/spelling.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace onnxcc {
namespace {

constexpr size_t kLongestWord = 256;  // The distance takes quadratic time.

// The Levenshtein distance, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t k = 1; k < row.size(); ++k) {
      const size_t replaced = diagonal + (absl::ascii_tolower(c) == absl::ascii_tolower(b[k - 1]) ? 0 : 1);
      diagonal = row[k];
      row[k] = std::min({replaced, row[k] + 1, row[k - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view word, const std::vector<std::string>& known) {
  if (word.size() > kLongestWord) return "";
  const std::string* nearest = nullptr;
  size_t least = 1 + (word.size() + 1) / 3;  // About a third of the letters may be wrong.
  for (const std::string& name : known) {
    if (name.size() >= word.size() + least) continue;
    if (const size_t distance = EditDistance(word, name); distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  return nearest != nullptr ? Cat("; did you mean '", *nearest, "'?") : "";
}

}  // namespace onnxcc
