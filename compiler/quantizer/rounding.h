// Rounds the weights of one product, with a scale for each output channel.
#pragma once

#include <vector>

#include "quantizer/calibration.h"

namespace onnxcc {

struct RoundedWeights {
  Ints levels;                      // [batch, window, own], like the weights.
  std::vector<double> scales;       // [batch, own]
  std::vector<double> corrections;  // Likewise: what the sums lose on average, for the bias to add again.
  double noise = 0;                 // What is left of the error, as a share of the sums' power.
};

// `moments` has an element for each of the batch. With covariances, each weight makes up for the errors of
// those before it. The magnitudes of one channel's levels add up to about `most_total` at most, if that costs
// little precision.
RoundedWeights RoundWeights(const Tensor& weights, int64_t taps, const std::vector<Moments>& moments,
                            DType type, double most_total);

}  // namespace onnxcc
