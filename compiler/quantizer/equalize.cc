#include "quantizer/equalize.h"

#include <algorithm>
#include <cmath>

#include "analysis/grid.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "quantizer/calibration.h"
#include "quantizer/splitter.h"

namespace onnxcc {
namespace {

using Reals = std::vector<double>;

constexpr size_t kMostSamples = 48;
// Of the ratio between the channels' peaks. None is 1: the samples may have missed a channel's loud moments.
constexpr double kExponents[] = {0.25, 0.5, 0.75};
constexpr double kQuietest = 1.0 / 1024;  // A channel counts as no quieter than this share of the loudest.
constexpr double kLeastGain = 0.8;        // The noise must fall to this share.
constexpr double kCrestFactor = 4;        // A channel's peak, in multiples of its root mean square.

// A tensor whose channels can be scaled.
struct Candidate {
  int64_t axis;
  std::vector<const Node*> readers;
  Reals peaks;
  Reals gains;  // Empty where it is left as it is.
};

// `result` times a positive `gain`, if a layer can still compute that. Else undefined.
Expr Amplified(const Expr& result, const Expr& gain) {
  for (size_t side = 0; side < 2 && result.Is(Op::kMax); ++side) {
    if (result.operand(side).AsDouble() == 0 && Splitter::IsSum(result.operand(1 - side)))
      return Max(0, result.operand(1 - side) * gain);
  }
  return Splitter::IsSum(result) ? result * gain : Expr();
}

// Whether the weights of `reader` can take a factor for each position of `tensor` along `axis`.
bool Absorbs(const Layers& layers, const Node& reader, Value tensor, int64_t axis) {
  const std::optional<Factors> factors = layers.WeightedProduct(reader);
  const Expr load = factors ? Unguarded(factors->data) : Expr();
  if (!load.Is(Op::kLoad) || load.tensor() != tensor) return false;
  if (std::ranges::count(Collect(reader.As<ComputeOp>()->result, Op::kLoad), tensor, &Expr::tensor) > 0)
    return false;
  const Expr& channel = load.operand(axis);
  const Indices used = AxesUsed(channel, AllAxes(reader));
  return IsConstantFormula(channel) && Proven(InBounds({channel}, {tensor.dim(axis)})) &&
         AxesUsed(factors->weight, used) == used;
}

// The axis along which the producer's own weights differ, or else the shortest that can be scaled.
std::optional<int64_t> ChannelAxis(const Layers& layers, Value tensor,
                                   const std::vector<const Node*>& readers) {
  const std::optional<Factors> own = layers.WeightedProduct(*tensor.node);
  const Indices axes = Axes(tensor.shape());
  std::optional<int64_t> best;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const auto absorbs = [&](const Node* reader) { return Absorbs(layers, *reader, tensor, axis); };
    if (tensor.dim(axis).AsInt().value_or(0) < 2 || (own && !Uses(own->weight, axes[axis])) ||
        !std::ranges::all_of(readers, absorbs)) {
      continue;
    }
    if (!best || Proven(tensor.dim(axis) < tensor.dim(*best))) best = axis;
  }
  return best;
}

absl::flat_hash_map<Value, Candidate> FindCandidates(const Layers& layers) {
  absl::flat_hash_map<Value, std::vector<const Node*>> readers;
  for (const auto& node : layers.graph.nodes) {
    for (const Value input : node->inputs) readers[input].push_back(node.get());
  }
  for (const Value result : layers.graph.results) readers.erase(result);
  absl::flat_hash_map<Value, Candidate> candidates;
  for (const auto& [tensor, own_readers] : readers) {
    const Node& producer = *tensor.node;
    const bool scales =
        producer.As<ParameterOp>() ||
        (layers.RoleOf(producer) == Role::kSum && Amplified(producer.As<ComputeOp>()->result, 2).defined());
    if (tensor.dtype() != DType::kF32 || !scales) continue;
    if (const std::optional<int64_t> axis = ChannelAxis(layers, tensor, own_readers))
      candidates[tensor] = {*axis, own_readers, Reals(tensor.dim(*axis).payload())};
  }
  return candidates;
}

void RaisePeaks(const Tensor& tensor, Candidate& candidate) {
  const int64_t run = ElementCount(Part(tensor.dims(), candidate.axis + 1));
  for (int64_t first = 0; first < tensor.size(); first += run) {
    double& peak = candidate.peaks[first / run % std::ssize(candidate.peaks)];
    for (const float value : tensor.floats().subspan(first, run)) {
      if (std::abs(value) > peak && std::isfinite(value)) peak = std::abs(value);
    }
  }
}

// What rounding the tensor and the weights adds to the outputs of one reader, each relative to its signal.
class NoiseModel {
 public:
  NoiseModel(const Node& reader, const Factors& factors, int64_t axis)
      : weights_(ConstantOf(factors.weight.tensor())->ToDoubles()) {
    const Indices order = factors.weight.operands();
    const GraphBuilder scratch;
    const Expr channel = Unguarded(factors.data).operand(axis);
    channels_ = TryEvaluate(Compute(ExtentsOf(order), [&](const Indices& i) {
                  return Substitute(channel, order, i);
                }))->ToInts();
    taps_ = MostElements(reader.As<ComputeOp>()->window);
    const Indices batch = AxesUsed(factors.data, AxesUsed(factors.weight, Axes(reader.value().shape())));
    columns_ = std::ssize(weights_) / taps_ / MostElements(ExtentsOf(batch));
  }

  double Noise(const Reals& peaks, const Reals& gains, double steps, double weight_steps) const {
    double loudest = 0;
    for (size_t c = 0; c < peaks.size(); ++c) loudest = std::max(loudest, peaks[c] * gains[c]);
    double noise = 0;
    for (int64_t output = 0; output < std::ssize(weights_) / taps_; ++output) {
      double signal = 0;
      double weight_power = 0;
      double data_power = 0;
      double largest_weight = 0;
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const int64_t at = (output / columns_ * taps_ + tap) * columns_ + output % columns_;
        const double weight = weights_[at] / gains[channels_[at]];
        const double data = peaks[channels_[at]] * gains[channels_[at]] / kCrestFactor;
        signal += weight * weight * data * data;
        weight_power += weight * weight;
        data_power += data * data;
        largest_weight = std::max(largest_weight, std::abs(weight));
      }
      const double error = std::pow(loudest / steps, 2) * weight_power +
                           std::pow(largest_weight / weight_steps, 2) * data_power;
      if (signal > 0) noise += std::min(error / 12 / signal, 1.0);
    }
    return noise;
  }

 private:
  Reals weights_;  // [batch, window, own]
  Ints channels_;  // Which one each weight multiplies.
  int64_t taps_;
  int64_t columns_;
};

void ChooseGains(const Layers& layers, Candidate& candidate, double steps, double weight_steps) {
  const double loudest = std::ranges::max(candidate.peaks);
  if (loudest == 0) return;
  std::vector<NoiseModel> readers;
  for (const Node* reader : candidate.readers)
    readers.emplace_back(*reader, layers.WeightedProduct(*reader).value(), candidate.axis);
  const auto noise_with = [&](const Reals& gains) {
    double noise = 0;
    for (const NoiseModel& reader : readers)
      noise += reader.Noise(candidate.peaks, gains, steps, weight_steps);
    return noise;
  };
  double least = kLeastGain * noise_with(Reals(candidate.peaks.size(), 1));
  for (const double exponent : kExponents) {
    Reals gains;
    for (const double peak : candidate.peaks)
      gains.push_back(
          peak == 0 ? 1 : static_cast<float>(std::pow(std::max(peak / loudest, kQuietest), -exponent)));
    const double noise = noise_with(gains);
    if (noise >= least) continue;
    least = noise;
    candidate.gains = gains;
  }
}

Expr GainAt(const Candidate& candidate, const Indices& indices) {
  const Tensor gains = Tensor::FromDoubles(DType::kF32, {std::ssize(candidate.gains)}, candidate.gains);
  return Constant(gains)(indices[candidate.axis]);
}

Graph WithGains(const Layers& layers, const absl::flat_hash_map<Value, Candidate>& chosen) {
  return Rewrite(layers.graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (!node.As<ParameterOp>() && layers.RoleOf(node) != Role::kSum) return std::nullopt;
    const Shape& shape = node.value().shape();
    const auto own = chosen.find(original.value());
    if (node.As<ParameterOp>()) {
      if (own == chosen.end()) return std::nullopt;
      return Values{
          Compute(shape, [&](const Indices& i) { return node.value()(i) * GainAt(own->second, i); })};
    }
    ComputeOp op = *node.As<ComputeOp>();
    if (const std::optional<Factors> before = layers.WeightedProduct(original)) {
      const Expr load = Unguarded(before->data);
      const Factors factors = layers.WeightedProduct(node).value();
      if (load.Is(Op::kLoad) && chosen.contains(load.tensor()))
        op = WithWeightTable(shape, op, factors.data,
                             factors.weight / GainAt(chosen.at(load.tensor()), load.operands()));
    }
    if (own != chosen.end()) op.result = Amplified(op.result, GainAt(own->second, Axes(shape)));
    return Values{Compute(shape, op, &node)};
  });
}

}  // namespace

void EqualizeChannels(Layers& layers, const Model& model, const std::vector<Sample>& samples, double steps,
                      double weight_steps, const Progress& progress) {
  absl::flat_hash_map<Value, Candidate> candidates = FindCandidates(layers);
  if (candidates.empty()) return;
  // Recordings are often sorted by class, so these come from all over them.
  std::vector<Sample> some;
  const size_t count = std::min(samples.size(), kMostSamples);
  for (size_t k = 0; k < count; ++k) some.push_back(samples[k * samples.size() / count]);
  const auto see = [&](Value value, const Tensor& tensor) {
    if (const auto found = candidates.find(value); found != candidates.end())
      RaisePeaks(tensor, found->second);
  };
  RunSamples(layers, model, some, {}, see,
             [&](size_t done) { progress(Cat("measuring channels on sample ", done + 1, " of ", count)); });
  for (auto& [tensor, candidate] : candidates) ChooseGains(layers, candidate, steps, weight_steps);
  absl::erase_if(candidates, [](const auto& entry) { return entry.second.gains.empty(); });
  layers.graph = WithGains(layers, candidates);
}

}  // namespace onnxcc
