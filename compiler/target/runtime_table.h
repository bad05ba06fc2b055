// The interface of runtime/: every name that generated code may use. Anything else in those headers is
// private to them. A name is defined by the target's instruction set, and in plain C for the fallback.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace onnxcc {

struct RuntimeEntry {
  enum Kind : uint8_t { kType, kMacro, kFunction, kMathLibrary };

  std::string name;  // "xN" stands for any number of lanes, as in f32xN_add.
  Kind kind;
  size_t parameters = 0;
  Shuffles needs = Shuffles::kNone;  // A target whose shuffles are weaker does not define it.
};

const std::vector<RuntimeEntry>& RuntimeTable();

// Null for a name that the table does not declare.
const RuntimeEntry* FindInRuntime(std::string_view name);
// A call of something undeclared, or with the wrong number of arguments, is an internal error.
void CheckRuntimeCall(std::string_view function, size_t arguments);

// "f32x8_add" is the pattern "f32xN_add" with the lanes "8".
struct LanePattern {
  std::string pattern;
  std::string lanes;
};
std::optional<LanePattern> LanePatternOf(std::string_view name);

}  // namespace onnxcc
