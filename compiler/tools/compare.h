// How far an output is from what it should be, and whether that is near enough.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "import/data.h"
#include "ir/model.h"

namespace onnxcc {

// A float may differ by atol + rtol * |expected|, and a quantised integer by `steps`. What is not given
// follows from the element type, the expected values and the model; docs/verifying.md has the table.
struct Tolerance {
  std::optional<double> atol;
  std::optional<double> rtol;
  std::optional<int64_t> steps;
  std::optional<DType> precision;  // The 16-bit type that weights or activations were rounded to.
};

struct Bound {
  double absolute = 0;
  double relative = 0;
};
// What `tolerance` comes to for one output.
Bound BoundFor(const Tensor& expected, const Tolerance& tolerance, int64_t rounding_steps);

// How many steps two right implementations of the graph may be apart: each requantisation can round the
// other way. Zero for a graph that is not quantised.
int64_t RoundingSteps(const Graph& graph);

struct Comparison {
  std::string name;
  std::string type;      // "f32[1, 10]"
  std::string mismatch;  // The worst difference that is not tolerated, in words; empty if they agree.
  bool in_steps = false;
  double max_error = 0;  // Both are NaN where the types or shapes differ.
  double rms_error = 0;
  std::optional<double> cosine;
  std::optional<double> top1;  // The share of rows, along the last axis, with the same largest element.

  bool agrees() const { return mismatch.empty(); }
};

Comparison Compare(const Data& actual, const Data& expected, const Tolerance& tolerance,
                   int64_t rounding_steps);

// Of one output in several data sets: the largest error, and the means of the other measures.
Comparison Overall(const std::vector<Comparison>& all);

std::string TypeText(const Data& data);
std::string ElementText(const Tensor& tensor, int64_t position);

// Equal in value, where any NaN equals any other.
bool Identical(const Data& a, const Data& b);

}  // namespace onnxcc
