// The syntax tree of a regular expression.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace onnxcc {

struct Regex {
  enum Kind : uint8_t {
    kSequence,
    kChoice,
    kRepeat,
    kSet,
    // Conditions on the place between two characters.
    kTextStart,
    kTextEnd,
    kLineStart,
    kLineEnd,
    kWordEdge,
    kNoWordEdge,
  };
  using Set = std::vector<std::pair<char32_t, char32_t>>;  // Closed ranges of code points.
  static constexpr int kUnbounded = -1;

  Kind kind = kSequence;
  std::vector<Regex> parts;
  Set set;
  int least = 0;
  int most = 0;
};

Regex ParseRegex(const std::string& pattern);

}  // namespace onnxcc
