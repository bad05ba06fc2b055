// Rounds the weights of one product, with a scale for each output channel.
#pragma once

#include <vector>

#include "quantizer/calibration.h"

namespace onnxcc {

struct RoundedWeights {
  Ints levels;                 // The integers, as [batch, window, own] like the weights.
  std::vector<double> scales;  // One for each channel, as [batch, own].
  // What rounding takes from each channel's sum on average, for the bias to add again.
  std::vector<double> corrections;
  double noise = 0;  // The error that is left, as a share of the sums' power.
};

// `moments` has an element for each matrix of the batch. With covariances, each weight makes up for the
// errors of those before it. The magnitudes of one channel's levels add up to about `most_total` at most, if
// that costs little precision.
RoundedWeights RoundWeights(const Tensor& weights, int64_t taps, const std::vector<Moments>& moments,
                            DType type, double most_total);

}  // namespace onnxcc
