// The values that a tensor takes, and the range that represents them best.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

// A range of real numbers that includes zero.
struct RealRange {
  double low = 0;
  double high = 0;

  double magnitude() const { return std::max(-low, high); }
};

// Its bins are the leading bits of a float, so they are 3% wide at every magnitude, and one pass fills them
// without knowing the range. Infinities and NaNs are left out.
class Histogram {
 public:
  void Add(const Tensor& floats);  // Adds the values of one sample.
  void Add(const Histogram& other);

  bool empty() const { return counts_.empty(); }
  RealRange extremes() const;

  // The extremes without those of a few samples that lie far outside the others, as a glitch of a sensor
  // does. Squared errors alone would let one such sample decide the steps for all.
  RealRange UsualRange(double steps) const;

  // The squared error of rounding to `steps` steps across `range`, as a share of the values' power. The
  // values outside `relevant` count as its ends.
  double Noise(RealRange range, double steps, RealRange relevant) const;

  // The part of `relevant` for which that error is least: rare large values are clipped, if the finer steps
  // gain the others more.
  RealRange BestRange(double steps, RealRange relevant) const;

 private:
  struct Bin {
    double value;
    double count;
  };

  std::vector<Bin> Bins(RealRange relevant) const;
  static double Error(const std::vector<Bin>& bins, RealRange range, double steps, double clipping_weight);

  std::vector<int64_t> counts_;
  // For each sample: how far it reaches below and above zero, and its root mean square.
  std::vector<float> depths_;
  std::vector<float> heights_;
  std::vector<float> amplitudes_;
};

}  // namespace onnxcc
