// The syntax tree of a regular expression.
#pragma once

#include <cstdint>
#include <optional>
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

  Kind kind = kSequence;
  std::vector<Regex> parts;
  Set set;                  // What a kSet matches.
  int least = 0;            // How often a kRepeat takes its one part.
  std::optional<int> most;  // Empty if there is no limit.
};

Regex ParseRegex(const std::string& pattern);

}  // namespace onnxcc
