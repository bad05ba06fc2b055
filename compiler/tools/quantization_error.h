// How far a model that was quantised here is from its float original.
#pragma once

#include <cmath>

#include "quantizer/quantizer.h"
#include "tools/compare.h"
#include "tools/reference.h"
#include "tools/tolerance.h"

namespace onnxcc {

class QuantizationError {
 public:
  QuantizationError(Tolerance given, std::vector<LayerLoss> losses)
      : given_(given), losses_(std::move(losses)) {}

  // The outputs of one sample, in the order of `names`.
  void Add(const Strings& names, const NamedData& actual, const NamedData& expected);

  // For each output, over all samples. Unless the user gave a tolerance, an output disagrees only where its
  // noise is more than half as strong as its signal.
  std::vector<Comparison> Outputs() const;
  std::optional<double> Decibels(size_t output) const;  // Its signal over its noise.
  const std::vector<LayerLoss>& losses() const { return losses_; }
  bool agrees() const;

 private:
  struct Output {
    std::vector<Comparison> samples;
    double signal = 0;  // Both are sums of squares.
    double noise = 0;
  };

  Tolerance given_;
  std::vector<LayerLoss> losses_;
  std::vector<Output> outputs_;
};

// A noise that is this share of the signal's power, as decibels of signal over noise.
inline double DecibelsOf(double share) { return -10 * std::log10(share); }

}  // namespace onnxcc
