// Tensors that pass their elements on unchanged, through a copy, a Concat or a loop, form a group with one
// set of levels. A group has 8 bits where that saves much: in products, and where it is large. Elsewhere 16
// bits cost next to nothing, and a recurrent state needs them, since its errors add up from step to step.
#include "quantizer/levels.h"

#include <algorithm>
#include <cmath>

#include <absl/container/node_hash_map.h>
#include "analysis/grid.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/precision.h"

namespace onnxcc {
namespace {

// A tensor is small with up to so many elements, or up to this share of the largest one's.
constexpr int64_t kSmallElements = 1024;
constexpr int64_t kSmallShare = 4;
// 16 bits are plenty, so one of them goes to values beyond those of the samples.
constexpr double kHeadroom = 2;
// A score this far below the greatest has no weight in a softmax.
constexpr double kSoftmaxReach = 16;
constexpr double kGreatestScore = 256;  // A row that is masked throughout has a top beyond this.
// A function is flat where it stays within this share of its whole range.
constexpr double kFlat = 1.0 / 1024;
constexpr int64_t kFunctionSamples = 1024;
constexpr double kLeastScale = 1e-20;

// Tensors that share their levels, and what is known of their values and their uses.
struct Group {
  Histogram histogram;
  int64_t elements = 0;        // The size of the largest member.
  bool is_rounded = false;     // An integer layer reads or writes it.
  bool is_multiplied = false;  // It is a factor of a contraction.
  bool is_recurrent = false;
  bool leaves_integers = false;  // It is an output, or a float layer reads it.
  bool holds_probabilities = false;
  Values softmax_tops;               // The greatest scores of each softmax that reads it.
  std::vector<const Node*> readers;  // All readers but softmaxes and plain copies.
};

// A layer of a single step has no loop. Its tensors are small, where those of a whole sequence are not.
bool IsRecurrentStep(const Node& reader, Value operand) {
  return IsNamedIn({"RNN", "GRU", "LSTM"}, reader) && MostElements(operand.shape()) <= kSmallElements;
}

// A union-find over the f32 tensors.
class Groups {
 public:
  Groups(const Layers& layers, const Calibration& calibration) : layers_(layers) {
    ForEachGraph(layers.graph, [&](const Graph& region) {
      for (const auto& node : region.nodes) JoinOperands(*node);
    });
    Describe(layers.graph, calibration, /*in_loop=*/false);
    for (const Value result : layers.graph.results) GroupOf(result).leaves_integers = true;
  }

  // References stay valid.
  Group& GroupOf(Value tensor) { return groups_[Root(tensor)]; }

  Value Root(Value tensor) const {
    for (auto found = parents_.find(tensor); found != parents_.end(); found = parents_.find(tensor))
      tensor = found->second;
    return tensor;
  }

 private:
  void Join(Value a, Value b) {
    if (a.dtype() == DType::kF32 && Root(a) != Root(b)) parents_[Root(a)] = Root(b);
  }

  void JoinOperands(const Node& node) {
    if (layers_.RoleOf(node) == Role::kMovement) {
      for (const Value operand : DataOperands(node)) Join(node.value(), operand);
    }
    for (const Graph* region : RegionsOf(node)) {
      const size_t first = node.inputs.size() - region->parameters.size();
      for (size_t k = 0; k < region->parameters.size(); ++k)
        Join(region->parameters[k], node.inputs[first + k]);
      for (int k = 0; node.As<LoopOp>() && k < std::ssize(node.types); ++k) {
        Join(node.value(k), node.inputs[k]);
        Join(region->results[k], node.inputs[k]);
      }
    }
  }

  void Describe(const Graph& graph, const Calibration& calibration, bool in_loop) {
    for (const auto& node : graph.nodes) {
      const Role role = layers_.RoleOf(*node);
      for (const Value value : node->values()) {
        if (value.dtype() != DType::kF32 || role == Role::kInsideSoftmax) continue;
        Group& group = GroupOf(value);
        const auto seen = calibration.histograms.find(value);
        if (seen != calibration.histograms.end() && role != Role::kMovement && !node->As<LoopOp>())
          group.histogram.Add(seen->second);
        if (!ConstantOf(value)) group.elements = std::max(group.elements, MostElements(value.shape()));
        group.is_rounded |= layers_.ComputesInIntegers(*node);
        group.holds_probabilities |= role == Role::kSoftmax;
      }
      for (const Value operand : DataOperands(*node)) DescribeRead(*node, operand, in_loop);
      for (const Graph* region : RegionsOf(*node))
        Describe(*region, calibration, in_loop || node->As<LoopOp>());
    }
  }

  void DescribeRead(const Node& reader, Value operand, bool in_loop) {
    if (layers_.RoleOf(*operand.node) == Role::kInsideSoftmax) return;
    Group& group = GroupOf(operand);
    const auto* op = reader.As<ComputeOp>();
    const Role role = layers_.RoleOf(reader);
    const bool only_copies = role == Role::kMovement && !(op && op->term.defined());
    if (!only_copies && role != Role::kInsideSoftmax && role != Role::kSoftmax)
      group.readers.push_back(&reader);
    group.leaves_integers |= role == Role::kFloat && RegionsOf(reader).empty();
    if (!layers_.ComputesInIntegers(reader)) return;
    group.is_rounded = true;
    group.is_recurrent |= in_loop || IsRecurrentStep(reader, operand);
    group.is_multiplied |=
        FactorsOf(*op) && std::ranges::count(Collect(op->term, Op::kLoad), operand, &Expr::tensor) > 0;
    if (role == Role::kInsideSoftmax && op->term.defined() && op->reducer == Reducer::kMax)
      group.softmax_tops.push_back(reader.value());
  }

  const Layers& layers_;
  absl::flat_hash_map<Value, Value> parents_;
  absl::node_hash_map<Value, Group> groups_;
};

// The part of `range` outside which the function that `reader` computes no longer changes.
RealRange WhereItChanges(const Node& reader, RealRange range) {
  const Expr& function = reader.As<ComputeOp>()->result;
  Exprs arguments = Collect(function, Op::kLoad);
  std::erase_if(arguments, IsConstantFormula);
  const double step = (range.high - range.low) / (kFunctionSamples - 1);
  const Expr position = Axis(0, kFunctionSamples);
  const Expr x = Cast(DType::kF32, position) * step + range.low;
  const Expr f = Substitute(function, arguments, Exprs(arguments.size(), x));
  if (arguments.size() != 1 || !IsConstantFormula(f) || Collect(f, Op::kAxis) != Exprs{position})
    return range;
  const GraphBuilder scratch;
  const std::vector<double> y = Grid({position}).Evaluate(f).ToDoubles();
  if (!std::ranges::all_of(y, [](double value) { return std::isfinite(value); })) return range;
  const double tolerance = kFlat * (std::ranges::max(y) - std::ranges::min(y));
  int64_t first = 0;
  int64_t last = kFunctionSamples - 1;
  while (first < last && std::abs(y[first + 1] - y.front()) <= tolerance) ++first;
  while (last > first && std::abs(y[last - 1] - y.back()) <= tolerance) --last;
  if (first == last) return range;
  return {std::min(range.low + step * static_cast<double>(first), 0.0),
          std::max(range.low + step * static_cast<double>(last), 0.0)};
}

// Unsigned, as ONNX Runtime wants them. Lowering stores them in the type that the target prefers.
Levels EightBits(const Group& group, const Node* sole_function) {
  constexpr double kSteps = 255;
  RealRange relevant = group.histogram.UsualRange(kSteps);
  if (sole_function) relevant = WhereItChanges(*sole_function, relevant);
  RealRange range = group.histogram.BestRange(kSteps, relevant);
  // Probabilities grow where a mask hides more scores than it did in the samples.
  if (group.holds_probabilities) range.high = std::max(range.high, std::min(kHeadroom * range.high, 1.0));
  const double scale = range.magnitude() == 0 ? 1 : std::max((range.high - range.low) / kSteps, kLeastScale);
  return {DType::kU8, scale, -std::llround(range.low / scale),
          group.histogram.Noise(range, kSteps, relevant)};
}

// How far from zero the scores of a softmax matter. A mask puts others far below that. Nothing, if the group
// holds no such scores, or has other readers too.
std::optional<double> ReachOfScores(const Group& group, const Calibration& calibration) {
  if (group.softmax_tops.empty() || group.leaves_integers || !group.readers.empty()) return std::nullopt;
  double greatest_top = 0;
  for (const Value top : group.softmax_tops) {
    const auto seen = calibration.histograms.find(top);
    if (seen != calibration.histograms.end())
      greatest_top = std::max(greatest_top, seen->second.extremes().magnitude());
  }
  return kHeadroom * std::min(greatest_top, kGreatestScore) + kSoftmaxReach;
}

// How far from zero a mask matters. A mask is a group that is never positive, and is only added to scores. It
// must be able to hide any of them, even if no sample asks for that, but need not reach minus infinity.
std::optional<double> ReachOfMask(const Group& group, Groups& groups, const Calibration& calibration) {
  if (group.is_multiplied || group.leaves_integers || group.histogram.extremes().high > 0)
    return std::nullopt;
  std::optional<double> reach;
  for (const Node* reader : group.readers) {
    const std::optional<double> scores = ReachOfScores(groups.GroupOf(reader->value()), calibration);
    if (!scores) return std::nullopt;
    reach = std::max(reach.value_or(0), 2 * *scores);
  }
  return reach;
}

// The zero point is 0, which lets a product read the numbers as they are. Only the argument of a table, if it
// is never negative, spends all its levels above zero.
Levels SixteenBits(const Group& group, const Node* sole_function, std::optional<double> reach) {
  constexpr double kSteps = 2 * INT16_MAX;
  const RealRange usual = group.histogram.UsualRange(kSteps / kHeadroom);
  const double needed =
      group.holds_probabilities ? std::max(usual.magnitude(), 1.0) : kHeadroom * usual.magnitude();
  double magnitude = reach.value_or(needed);
  if (magnitude == 0) magnitude = 1;
  // A function such as 1 / x would jump at zero, and its table need many entries for numbers that never come.
  const bool from_zero = sole_function && usual.low == 0;
  const RealRange range{from_zero ? 0 : -magnitude, magnitude};
  return {DType::kI16, std::max((range.high - range.low) / kSteps, kLeastScale), from_zero ? INT16_MIN : 0,
          group.histogram.Noise(range, kSteps, range)};
}

// `largest` counts the elements of the model's largest tensor.
bool PaysInEightBits(const Group& group, int64_t largest) {
  if (group.is_recurrent) return false;
  if (group.is_multiplied) return true;
  if (group.leaves_integers || !group.softmax_tops.empty()) return false;
  return group.elements > std::max(kSmallElements, largest / kSmallShare);
}

}  // namespace

Values DataOperands(const Node& node) {
  const bool reads_whole = IsView(node) || node.As<LoopOp>() || node.As<IfOp>() || node.As<UpdateOp>();
  Values operands = reads_whole ? node.inputs : Values();
  const auto* op = node.As<ComputeOp>();
  for (const Expr& load : op ? LoadsOf(*op) : Exprs()) {
    if (!IsConstantFormula(load) && std::ranges::count(operands, load.tensor()) == 0)
      operands.push_back(load.tensor());
  }
  std::erase_if(operands, [](Value operand) { return operand.dtype() != DType::kF32; });
  return operands;
}

TensorLevels ChooseLevels(const Layers& layers, const Calibration& calibration, Scheme scheme) {
  Groups groups(layers, calibration);
  Values tensors;
  int64_t largest = 0;
  ForEachGraph(layers.graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      for (const Value value : node->values()) {
        const Group& group = groups.GroupOf(value);
        if (!group.is_rounded || group.histogram.empty()) continue;
        tensors.push_back(value);
        largest = std::max(largest, group.elements);
      }
    }
  });
  const auto levels_of = [&](const Group& group) {
    std::optional<double> reach = ReachOfScores(group, calibration);
    if (!reach) reach = ReachOfMask(group, groups, calibration);
    const bool is_narrow = scheme != Scheme::kInt16 && !reach && PaysInEightBits(group, largest);
    const bool has_sole_function = group.readers.size() == 1 && !group.leaves_integers &&
                                   layers.RoleOf(*group.readers[0]) == Role::kFunction;
    const Node* function = has_sole_function ? group.readers[0] : nullptr;
    return is_narrow ? EightBits(group, function) : SixteenBits(group, function, reach);
  };
  TensorLevels levels;
  for (const Value tensor : tensors) {
    const Value root = groups.Root(tensor);
    if (!levels.contains(root)) levels.emplace(root, levels_of(groups.GroupOf(root)));
    levels.emplace(tensor, Levels(levels.at(root)));
  }
  return levels;
}

}  // namespace onnxcc
