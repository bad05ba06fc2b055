// A candidate is a tensor whose readers are all products with weights, and whose producers can apply a gain
// to each channel. A few samples give each channel's peak. The gains are a power of the ratio between the
// loudest peak and each channel's own. Of the few exponents that are tried, a model of the rounding noise
// picks the best, or none: even channels round the tensor better, but uneven weights round worse.
#include "quantizer/equalize.h"

#include <algorithm>
#include <cmath>

#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "quantizer/calibration.h"
#include "quantizer/splitter.h"

namespace onnxcc {
namespace {

using Reals = std::vector<double>;

constexpr size_t kMostSamples = 48;
// The powers to which the ratios of the peaks are raised. None is 1: the samples may have missed a channel's
// loud moments.
constexpr double kExponents[] = {0.25, 0.5, 0.75};
constexpr double kQuietest = 1.0 / 1024;  // A channel counts as no quieter than this share of the loudest.
constexpr double kLeastGain = 0.8;        // The noise must fall to this share.
constexpr double kCrestFactor = 4;        // A channel's peak, in multiples of its root mean square.

// Where the gains of a tensor are applied: to `tensor`, whose channel 0 is channel `first` of that one.
struct Source {
  Value tensor;
  int64_t axis;
  int64_t first;
  bool is_joined = false;  // A Concat joins it with others on the way.
};

// A tensor whose channels can be scaled.
struct Candidate {
  int64_t axis;
  std::vector<const Node*> readers;
  std::vector<Source> sources;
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
  const Expr load = factors ? UnpaddedElement(factors->data) : Expr();
  if (!load.Is(Op::kLoad) || load.tensor() != tensor) return false;
  if (std::ranges::count(Collect(reader.As<ComputeOp>()->result, Op::kLoad), tensor, &Expr::tensor) > 0)
    return false;
  const Expr& channel = load.operand(axis);
  const Indices used = AxesUsed(channel, AllAxes(reader));
  return IsConstantFormula(channel) && Proven(InBounds({channel}, {tensor.dim(axis)})) &&
         AxesUsed(factors->weight, used) == used;
}

// Appends the tensors at which the gains for `source` can be applied. A Concat, a copy and a max pool pass a
// gain on to operands that nothing else reads. Returns false if some producer cannot apply it.
bool FindSources(const Layers& layers, const UseCounts& uses, Source source, std::vector<Source>& sources) {
  const Value tensor = source.tensor;
  const int64_t axis = source.axis;
  const Node& producer = *tensor.node;
  const auto* op = producer.As<ComputeOp>();
  const auto passes_to = [&](Value operand, int64_t own_axis, int64_t own_first) {
    const bool is_joined = source.is_joined || producer.As<ConcatOp>();
    return uses.at(operand) == 1 &&
           FindSources(layers, uses, {operand, own_axis, own_first, is_joined}, sources);
  };
  if (const auto* concat = producer.As<ConcatOp>()) {
    int64_t next = source.first;
    return std::ranges::all_of(producer.inputs, [&](Value part) {
      const int64_t length = concat->axis == axis ? part.dim(axis).range().max : 0;
      return passes_to(part, axis, std::exchange(next, next + length));
    });
  }
  const Role role = layers.RoleOf(producer);
  if (op && role == Role::kMovement) {
    const Exprs loads = LoadsOf(*op);
    if (loads.size() != 1) return false;
    const Indices& indices = loads[0].operands();
    const int64_t own_axis = std::ranges::find(indices, Axes(tensor.shape())[axis]) - indices.begin();
    return own_axis < std::ssize(indices) && loads[0].tensor().dim(own_axis) == tensor.dim(axis) &&
           passes_to(loads[0].tensor(), own_axis, source.first);
  }
  sources.push_back(source);
  if (role == Role::kFloat) return op || producer.As<ParameterOp>();
  // A table cannot apply gains, so a layer after it does. That pays only where the table's result would share
  // its levels with tensors of another size.
  if (role == Role::kFunction) return source.is_joined;
  // A product's channels are the axis along which its own weights differ.
  const std::optional<Factors> own = layers.WeightedProduct(producer);
  return role == Role::kSum && Amplified(op->result, 2).defined() &&
         (!own || tensor.dim(axis) == 1 || Uses(own->weight, Axes(tensor.shape())[axis]));
}

// The channels are the shortest axis for which both the readers and the producers can take gains.
std::optional<Candidate> AsCandidate(const Layers& layers, const UseCounts& uses, Value tensor,
                                     const std::vector<const Node*>& readers) {
  std::optional<Candidate> best;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t channels = tensor.dim(axis).AsInt().value_or(0);
    const auto absorbs = [&](const Node* reader) { return Absorbs(layers, *reader, tensor, axis); };
    if (channels < 2 || (best && channels >= std::ssize(best->peaks)) ||
        !std::ranges::all_of(readers, absorbs))
      continue;
    if (std::vector<Source> sources; FindSources(layers, uses, {tensor, axis, 0}, sources))
      best = {axis, readers, sources, Reals(channels)};
  }
  return best;
}

absl::flat_hash_map<Value, Candidate> FindCandidates(const Layers& layers) {
  const UseCounts uses = CountUses(layers.graph);
  absl::flat_hash_map<Value, std::vector<const Node*>> readers;
  for (const auto& node : layers.graph.nodes) {
    for (const Value input : node->inputs) readers[input].push_back(node.get());
  }
  for (const Value result : layers.graph.results) readers.erase(result);
  absl::flat_hash_map<Value, Candidate> candidates;
  for (const auto& [tensor, own_readers] : readers) {
    if (tensor.dtype() != DType::kF32) continue;
    if (std::optional<Candidate> candidate = AsCandidate(layers, uses, tensor, own_readers))
      candidates[tensor] = *std::move(candidate);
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
    channels_ = TableOver(UnpaddedElement(factors.data).operand(axis), order).ToInts();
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
      // Rounding to steps of `s` adds a variance of s * s / 12.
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
    for (const double peak : candidate.peaks) {
      const double share = std::max(peak / loudest, kQuietest);
      gains.push_back(peak == 0 ? 1 : static_cast<float>(std::pow(share, -exponent)));
    }
    const double noise = noise_with(gains);
    if (noise >= least) continue;
    least = noise;
    candidate.gains = gains;
  }
}

Expr GainOf(const Candidate& candidate, const Expr& channel) {
  return Constant(Tensor::FromDoubles(DType::kF32, {std::ssize(candidate.gains)}, candidate.gains))(channel);
}

// Multiplies each source by its gains, and divides the weights of each reader by them.
Graph WithGains(Layers& layers, const absl::flat_hash_map<Value, Candidate>& chosen) {
  absl::flat_hash_map<Value, std::pair<const Candidate*, Source>> amplified;
  for (const auto& [tensor, candidate] : chosen) {
    for (const Source& source : candidate.sources)
      amplified.emplace(source.tensor, std::pair(&candidate, source));
  }
  return Rewrite(layers.graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (!node.As<ParameterOp>() && !node.As<ComputeOp>()) return std::nullopt;
    const Shape& shape = node.value().shape();
    Expr gain;
    if (const auto found = amplified.find(original.value()); found != amplified.end()) {
      const auto& [candidate, source] = found->second;
      gain = GainOf(*candidate, Axes(shape)[source.axis] + source.first);
    }
    if (const Role role = layers.RoleOf(node); role != Role::kSum) {
      if (!gain.defined()) return node.values();
      const Value scaled = Compute(shape, {node.value()(Axes(shape)) * gain});
      if (role == Role::kFunction) layers.roles[scaled.node->lineage] = Role::kSum;
      return Values{scaled};
    }
    ComputeOp op = *node.As<ComputeOp>();
    const std::optional<Factors> before = layers.WeightedProduct(original);
    if (const Expr load = before ? UnpaddedElement(before->data) : Expr();
        load.Is(Op::kLoad) && chosen.contains(load.tensor())) {
      const Candidate& read = chosen.at(load.tensor());
      const auto [data, weight] = layers.WeightedProduct(node).value();
      op = WithWeightTable(shape, op, data, weight / GainOf(read, load.operand(read.axis)));
    }
    if (gain.defined()) op.result = Amplified(op.result, gain);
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
