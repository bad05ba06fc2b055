// The part of a tolerance that needs no further runs. It follows from the expected values and from what lies
// upstream of them. For example, an element of a plain f32 output may be off by 0.1% of itself, plus 0.003%
// of the tensor's largest magnitude. docs/verifying.md has all the rules.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/compare.h"
#include "tools/dataflow.h"

namespace onnxcc {

// How many quantisation steps two right implementations may be apart: each requantisation can round the other
// way. With only one, and without sums, whose order and scaling are free, the definition leaves no choice.
int64_t RoundingSteps(const Upstream& upstream);

// In the next three, `steps` is RoundingSteps() or the number that the user gave.
Allowance FloatBound(const Tensor& expected, const Upstream& upstream, int64_t steps);
// Only integers of up to 16 bits count as quantised. Others must be exact.
Allowance IntegerBound(const Tensor& expected, const Upstream& upstream, int64_t steps);
// How far each element of a score may be from that of another implementation. This is tighter than the bound
// of an output, since a mask of -1e9 among the scores must not make all the others tie.
std::vector<double> ErrorsOfScores(const Tensor& scores, const Upstream& upstream, int64_t steps);

// The most that measured noise may excuse. It is infinite except for a 16-bit gradient.
double MostNoiseAllowed(const Tensor& expected, const Upstream& upstream);

// The value that `share` of `values` lie below, or zero if there are none.
double Quantile(std::vector<double> values, double share);

}  // namespace onnxcc
