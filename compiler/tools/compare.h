// How far an output is from what it should be, and whether that is near enough.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "import/data.h"

namespace onnxcc {

// How far the elements of one tensor may be from those expected.
struct Allowance {
  double absolute = 0;
  double relative = 0;
  // Empty, or for each element a tolerance that replaces `absolute` where it is larger.
  std::vector<double> slack;
  bool in_steps = false;  // Whether the elements are quantised integers.

  double BoundAt(const Data& expected, int64_t position) const;  // Without the slack.
  double At(const Data& expected, int64_t position) const;
};

// The tensors, of numbers or strings, that a value consists of.
std::vector<const Data*> Leaves(const Data& data);
int64_t ElementsIn(const Data& leaf);
bool HoldsFloats(const Data& leaf);
bool HoldsOnlyNans(const Data& data);  // False for a value without elements.

// The distance between two leaves of the same type at one position. Equal infinities and two NaNs are no
// distance apart, one NaN is infinitely far from a number, and different strings are 1 apart.
double Distance(const Data& a, const Data& b, int64_t position);

struct Comparison {
  std::string name;
  std::string type;      // "f32[1, 10]"
  std::string mismatch;  // The worst difference that is not tolerated, in words; empty if they agree.
  bool in_steps = false;
  bool only_nans = false;  // Every expected element is a NaN, so agreement says little.
  double max_error = 0;    // Both are NaN where the types or shapes differ.
  double rms_error = 0;
  std::optional<double> cosine;
  std::optional<double> top1;  // The share of rows, along the last axis, with the same largest element.

  bool agrees() const { return mismatch.empty(); }
};

// `allowances` has one for each of the Leaves() of `expected`.
Comparison Compare(const Data& actual, const Data& expected, std::span<const Allowance> allowances);

// Sums up one output over several data sets, by the largest error and the means of the other measures.
Comparison Overall(const std::vector<Comparison>& all);

std::string TypeText(const Data& data);
std::string ElementText(const Tensor& tensor, int64_t position);

// Equal in value, where any NaN equals any other.
bool Identical(const Data& a, const Data& b);

}  // namespace onnxcc
