// Runs the float layers on the samples, and records what the tensors and the products see.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "ir/evaluate_hooks.h"
#include "quantizer/histogram.h"
#include "quantizer/layers.h"
#include "quantizer/quantizer.h"

namespace onnxcc {

// The moments of the vectors that one matrix of weights multiplies.
class Moments {
 public:
  // Taps further apart than this are taken to be unrelated, which bounds the time and the memory.
  static constexpr int64_t kBlock = 256;

  Moments(int64_t taps, bool with_covariances);

  void Add(std::span<const double> vector);

  int64_t count() const { return count_; }
  double Mean(int64_t tap) const { return sums_[tap] / static_cast<double>(count_); }
  double Power(int64_t tap) const { return squares_[tap] / static_cast<double>(count_); }
  bool has_covariances() const { return !products_.empty(); }
  // The taps must lie in the same block. Unless has_covariances(), they must be the same tap.
  double Covariance(int64_t a, int64_t b) const;

 private:
  int64_t count_ = 0;
  std::vector<double> sums_;
  std::vector<double> squares_;
  std::vector<double> products_;  // For each tap, with those of its block up to itself.
};

struct Calibration {
  // The values of each f32 tensor that a sample reached.
  absl::flat_hash_map<Value, Histogram> histograms;
  // For each product with weights, the moments of the data of each matrix in its batch.
  absl::flat_hash_map<const Node*, std::vector<Moments>> moments;
};

// Runs the layers, which have the signature of `model`, on each sample in turn. `see` gets every f32 tensor,
// and a constant only once.
using TensorVisitor = std::function<void(Value, const Tensor&)>;
void RunSamples(const Layers& layers, const Model& model, std::span<const Sample> samples,
                EvaluationHooks hooks, const TensorVisitor& see,
                const std::function<void(size_t done)>& progress);

// Covariances are costly, so only the products for which `needs_covariances` holds get them.
Calibration Calibrate(const Layers& layers, const Model& model, const std::vector<Sample>& samples,
                      const std::function<bool(const Node&)>& needs_covariances, const Progress& progress);

}  // namespace onnxcc
