#include "passes/precision.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/views.h"
#include "ir/rewrite.h"
#include "passes/narrow_weights.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

constexpr DType kF32 = DType::kF32;

// These magnify a rounding error, or need the range of f32.
constexpr std::array<std::string_view, 25> kSensitive = {"CumSum",
                                                         "DFT",
                                                         "Exp",
                                                         "Gradient",
                                                         "GridSample",
                                                         "GroupNormalization",
                                                         "InstanceNormalization",
                                                         "LRN",
                                                         "LayerNormalization",
                                                         "Log",
                                                         "LogSoftmax",
                                                         "LpNormalization",
                                                         "MeanVarianceNormalization",
                                                         "NegativeLogLikelihoodLoss",
                                                         "Pow",
                                                         "RMSNormalization",
                                                         "Reciprocal",
                                                         "ReduceL2",
                                                         "ReduceLogSumExp",
                                                         "ReduceProd",
                                                         "ReduceSum",
                                                         "ReduceSumSquare",
                                                         "STFT",
                                                         "Softmax",
                                                         "SoftmaxCrossEntropyLoss"};

bool IsExempt(const Node& node, const Precision& precision) { return IsNamedIn(precision.exempt, node); }

class WeightNarrower {
 public:
  WeightNarrower(const Precision& precision, std::vector<std::string>& notes)
      : precision_(precision), notes_(notes) {}

  std::optional<Values> Visit(const Node& node) {
    for (const Value input : node.As<CallOp>() ? node.inputs : Values{}) {
      if (IsLearned(input))
        notes_.push_back(Cat("weight '", input.node->origins[0].name, "' stays f32: outside code reads it"));
    }
    const auto* op = node.As<ComputeOp>();
    if (!op || IsExempt(node, precision_)) return std::nullopt;
    const auto factors = FactorsOf(*op);
    ComputeOp narrowed = *op;
    for (const Expr& load : LoadsOf(*op)) {
      const bool multiplies = factors && Multiplies(load, node, *factors);
      if (!IsLearned(load.tensor()) || !(multiplies || IsEmbedding(load, node))) continue;
      const Ints rows = multiplies ? AxesOutsideWindow(load, node) : Ints{0};
      const auto [found, added] = narrowed_.try_emplace({load.tensor(), rows});
      if (added) found->second = NarrowWeight(load.tensor(), precision_.weights, rows);
      Expr weight = Cast(kF32, found->second.values(load.operands()));
      if (const Expr scale = found->second.ScaleAt(load.operands()); scale.defined()) {
        const Expr sum = Accumulator(kF32);
        if (multiplies && IsProportional(factors->weight, load) && !Uses(op->result, load) &&
            !Uses(factors->data, load)) {
          narrowed.result = Substitute(narrowed.result, {sum}, {sum * scale});
        } else {
          weight = weight * scale;
        }
      }
      narrowed = MapFormula(narrowed, [&](const Expr& e) { return Substitute(e, {load}, {weight}); });
    }
    if (narrowed.term == op->term && narrowed.result == op->result) return std::nullopt;
    return Values{Compute(node.value().shape(), narrowed)};
  }

  bool found_weights() const { return !narrowed_.empty(); }

 private:
  // From the model, unlike the tables that an operator's own formula makes.
  bool IsLearned(Value value) const {
    const Origins& origins = value.node->origins;
    return ConstantOf(value) && value.dtype() == kF32 && !IsExempt(*value.node, precision_) &&
           !origins.empty() && (origins[0].type.empty() || origins[0].type == "Constant");
  }

  static bool IsEmbedding(const Expr& load, const Node& node) {
    return load.operands().size() >= 2 && load.operand(0).Contains(Op::kLoad) &&
           std::ranges::count(node.origins, "Gather", &Origin::type) > 0;
  }

  // A scale that is the same all over the window is small, and its error would not average out.
  static bool Multiplies(const Expr& load, const Node& node, const Factors& factors) {
    return IsFixedFormula(factors.weight) && Uses(factors.weight, load) &&
           !factors.weight.Contains(Op::kDequantize) && !AxesUsed(load, WindowAxes(node)).empty();
  }

  // The axes of a weight that stay put while the window goes by: its output channels.
  static Ints AxesOutsideWindow(const Expr& load, const Node& node) {
    Ints axes = Iota(0, load.tensor().rank());
    std::erase_if(axes,
                  [&](int64_t axis) { return !AxesUsed(load.operand(axis), WindowAxes(node)).empty(); });
    return axes;
  }

  // Whether a factor is the load, perhaps padded with zeros. A scale of the load can then follow the sum.
  static bool IsProportional(const Expr& factor, const Expr& load) {
    const bool padded =
        factor.Is(Op::kSelect) && factor.operand(2).AsDouble() == 0 && !Uses(factor.operand(0), load);
    return (padded ? factor.operand(1) : factor) == load;
  }

  const Precision& precision_;
  std::vector<std::string>& notes_;
  absl::flat_hash_map<std::pair<Value, Ints>, NarrowedWeight> narrowed_;  // By the weight and its row axes.
};

bool ToleratesRounding(const Node& node, const Precision& precision) {
  const auto sensitive = [](const Origin& origin) { return std::ranges::count(kSensitive, origin.type) > 0; };
  // A rounded value could change an index, a class or a quantised code.
  return (node.As<ComputeOp>() || IsView(node)) && node.value().dtype() == kF32 &&
         !IsExempt(node, precision) && std::ranges::none_of(node.origins, sensitive) &&
         !IsFixed(node.value());
}

// The tensors whose producer and readers all tolerate rounding.
void ChooseActivations(const Graph& graph, const Precision& precision, absl::flat_hash_set<Value>& chosen) {
  for (const auto& node : graph.nodes) {
    if (ToleratesRounding(*node, precision)) {
      if (!node->inputs.empty()) chosen.insert(node->value());
    } else {
      for (const Value input : node->inputs) chosen.erase(input);
    }
    for (const Expr& e : Subexpressions(ExpressionsOf(*node))) {
      if (!e.Is(Op::kCast) || e.dtype() != DType::kIndex) continue;
      for (const Expr& load : Collect(e, Op::kLoad)) chosen.erase(load.tensor());
    }
  }
  for (const Value result : graph.results) chosen.erase(result);
  KeepViewsWhole(graph, chosen);
}

}  // namespace

std::optional<DType> Precision::Coarsest() const {
  for (const DType type : {DType::kBF16, DType::kF16}) {
    if (weights == type || activations == type) return type;
  }
  return std::nullopt;
}

bool IsNamedIn(const std::vector<std::string>& names, const Node& node) {
  return std::ranges::any_of(node.origins, [&](const Origin& origin) {
    return std::ranges::count(names, origin.name) + std::ranges::count(names, origin.type) > 0;
  });
}

void CheckExemptions(const Graph& graph, const std::vector<std::string>& exempt) {
  if (exempt.empty()) return;
  std::set<std::string> names;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      for (const Origin& origin : node->origins) names.insert({origin.type, origin.name});
    }
  });
  for (const std::string& name : exempt) {
    if (names.contains(name)) continue;
    Fail(Fault::kUsage, "--keep-f32: there is no node, operator or initializer '", name, "'",
         DidYouMean(name, {names.begin(), names.end()}));
  }
}

Graph NarrowWeights(const Graph& graph, const Precision& precision, std::vector<std::string>& notes) {
  if (precision.weights == kF32) return graph;
  WeightNarrower narrower(precision, notes);
  Graph narrowed = Rewrite(graph, [&](const Node& node, const Node&) { return narrower.Visit(node); });
  for (const Value parameter : graph.parameters) {
    if (IsFixed(parameter) && parameter.dtype() == kF32)
      notes.push_back(Cat("weight '", parameter.node->origins[0].name, "' stays f32: it is replaceable"));
  }
  if (!narrower.found_weights()) notes.emplace_back("--weight-type found no f32 weights to store in 16 bits");
  return narrowed;
}

// A narrowed tensor is followed by a widening, which keeps the types of the graph and which all readers look
// through.
Graph NarrowActivations(const Graph& graph, const Precision& precision, std::vector<std::string>& notes) {
  if (precision.activations == kF32) return graph;
  absl::flat_hash_set<Value> chosen;
  ForEachGraph(graph, [&](const Graph& region) { ChooseActivations(region, precision, chosen); });
  if (chosen.empty()) notes.emplace_back("--activation-type found no f32 tensor to store in 16 bits");
  absl::flat_hash_map<Value, Value> behind;  // Each widening.
  const auto look_through = [&](const Expr& e) {
    return Transform(e, [&](const Expr& part) {
      return part.Is(Op::kLoad) && behind.contains(part.tensor())
                 ? Cast(kF32, behind.at(part.tensor())(part.operands()))
                 : part;
    });
  };
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const bool narrows = chosen.contains(original.value());
    Value stored;
    if (const auto* op = node.As<ComputeOp>()) {
      ComputeOp formula = MapFormula(*op, look_through);
      if (!narrows) return Values{Compute(node.value().shape(), formula)};
      formula.result = Cast(precision.activations, formula.result);
      stored = Compute(node.value().shape(), formula);
    } else if (narrows) {
      Values inputs = node.inputs;
      for (Value& input : inputs) input = behind.at(input);
      stored = AddNode(node.kind, inputs, {{precision.activations, node.value().shape()}}).value();
    } else {
      return std::nullopt;
    }
    const Value widened = Compute(stored.shape(), [&](const Indices& i) { return Cast(kF32, stored(i)); });
    behind[widened] = stored;
    return Values{widened};
  });
}

}  // namespace onnxcc
