// The evaluator runs the float layers with two hooks. One adds each tensor to its histogram. The other sees
// the data of each product as a matrix, whose columns are the vectors that the weights multiply, and adds a
// scattered choice of them to the moments.
#include "quantizer/calibration.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// About so many vectors of each product go into its moments, from all samples together.
constexpr int64_t kVectorsForMeans = 2048;
constexpr int64_t kVectorsForCovariances = 8192;
// A step through the vectors that soon reaches every part of an image. It is a prime.
constexpr int64_t kScatteringStep = 2654435761;

// `matrices` is [batch, window, vectors].
void AddVectors(const Tensor& matrices, int64_t most, std::vector<Moments>& moments) {
  const int64_t taps = matrices.dims()[1];
  const int64_t vectors = matrices.dims()[2];
  std::vector<double> vector(taps);
  for (int64_t batch = 0; batch < std::ssize(moments); ++batch) {
    for (int64_t k = 0; k < std::min(most, vectors); ++k) {
      const int64_t chosen = moments[batch].count() % vectors * kScatteringStep % vectors;
      for (int64_t tap = 0; tap < taps; ++tap)
        vector[tap] = matrices.floats()[(batch * taps + tap) * vectors + chosen];
      if (std::ranges::all_of(vector, [](double x) { return std::isfinite(x); })) moments[batch].Add(vector);
    }
  }
}

}  // namespace

Moments::Moments(int64_t taps, bool with_covariances)
    : sums_(taps), squares_(taps), products_(with_covariances ? taps * std::min(taps, kBlock) : 0) {}

void Moments::Add(std::span<const double> vector) {
  ++count_;
  const int64_t width = std::min(std::ssize(vector), kBlock);
  for (int64_t tap = 0; tap < std::ssize(vector); ++tap) {
    const double x = vector[tap];
    sums_[tap] += x;
    squares_[tap] += x * x;
    if (x == 0 || !has_covariances()) continue;
    const double* block = &vector[tap - tap % kBlock];
    double* row = &products_[tap * width];
    for (int64_t k = 0; k <= tap % kBlock; ++k) row[k] += x * block[k];
  }
}

double Moments::Covariance(int64_t a, int64_t b) const {
  const int64_t width = std::min(std::ssize(sums_), kBlock);
  const double sum = a == b ? squares_[a] : products_[std::max(a, b) * width + std::min(a, b) % kBlock];
  return sum / static_cast<double>(count_) - Mean(a) * Mean(b);
}

void RunSamples(const Layers& layers, const Model& model, std::span<const Sample> samples,
                EvaluationHooks hooks, const TensorVisitor& see,
                const std::function<void(size_t done)>& progress) {
  const auto see_floats = [&](const Values& values, const std::vector<Tensor>& tensors) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (values[k].dtype() == DType::kF32) see(values[k], tensors[k]);
    }
  };
  absl::flat_hash_set<const Node*> constants_seen;
  hooks.around = [&](const Node& node, const std::function<std::vector<Tensor>()>& run) {
    std::vector<Tensor> results = run();
    if (!node.As<ConstantOp>() || constants_seen.insert(&node).second) see_floats(node.values(), results);
    return results;
  };
  std::vector<Tensor> results;
  for (size_t done = 0; Sample inputs : samples) {
    progress(done++);
    for (const Feedback& state : model.states) {
      if (inputs[state.input].size() == 0)
        inputs[state.input] = results.empty() ? model.InitialState(state) : results[state.output];
    }
    see_floats(layers.graph.parameters, inputs);
    results = Evaluate(layers.graph, inputs, hooks);
  }
}

Calibration Calibrate(const Layers& layers, const Model& model, const std::vector<Sample>& samples,
                      const std::function<bool(const Node&)>& needs_covariances, const Progress& progress) {
  Calibration calibration;
  EvaluationHooks hooks;
  hooks.see_factor = [&](const Node& node, const Expr& factor, const Tensor& matrices) {
    const std::optional<Factors> factors = layers.WeightedProduct(node);
    if (!factors || factor != factors->data) return;
    std::vector<Moments>& moments = calibration.moments[&node];
    if (moments.empty())
      moments.resize(matrices.dims()[0], Moments(matrices.dims()[1], needs_covariances(node)));
    const int64_t wanted = needs_covariances(node) ? kVectorsForCovariances : kVectorsForMeans;
    AddVectors(matrices, CeilDiv(wanted, std::ssize(samples)), moments);
  };
  RunSamples(
      layers, model, samples, hooks,
      [&](Value value, const Tensor& tensor) { calibration.histograms[value].Add(tensor); },
      [&](size_t done) { progress(Cat("calibrating on sample ", done + 1, " of ", samples.size())); });
  return calibration;
}

}  // namespace onnxcc
