// Stores the weights of products, and embedding tables, in 16 bits. Each load widens its element again. Where
// the rows of a weight had to be scaled to fit (see narrow_weights.cc), the scale goes behind the sum if it
// can:
//
//   reduce sum %x[k] * %w[o, k]      becomes      reduce sum %x[k] * f32(%w16[o, k]) then acc * %scale[o, 0]
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/narrow_weights.h"
#include "passes/precision.h"
#include "support/text.h"

namespace onnxcc {
namespace {

class WeightNarrower {
 public:
  WeightNarrower(const Precision& precision, std::vector<std::string>& notes)
      : precision_(precision), notes_(notes) {}

  std::optional<Values> Visit(const Node& node) {
    if (node.As<CallOp>()) NoteOutsideReads(node);
    const auto* op = node.As<ComputeOp>();
    if (!op || IsNamedIn(precision_.exempt, node)) return std::nullopt;
    const auto factors = FactorsOf(*op);
    ComputeOp narrowed = *op;
    for (const Expr& load : LoadsOf(*op)) {
      const bool multiplies = factors && Multiplies(load, node, *factors);
      if (!IsLearned(load.tensor()) || !(multiplies || IsEmbedding(load, node))) continue;
      const NarrowedWeight narrow =
          Narrowed(load.tensor(), multiplies ? AxesOutsideWindow(load, node) : Ints{0});
      Expr weight = Cast(DType::kF32, narrow.values(load.operands()));
      if (const Expr scale = narrow.ScaleAt(load.operands()); scale.defined()) {
        const bool scale_can_follow_sum = multiplies && IsProportional(factors->weight, load) &&
                                          !Uses(op->result, load) && !Uses(factors->data, load);
        if (scale_can_follow_sum) {
          const Expr sum = Accumulator(DType::kF32);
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
  void NoteOutsideReads(const Node& call) {
    for (const Value input : call.inputs) {
      if (IsLearned(input))
        notes_.push_back(Cat("weight '", input.node->origins[0].name, "' stays f32: outside code reads it"));
    }
  }

  // Readers that agree on the rows share one copy.
  NarrowedWeight Narrowed(Value weight, const Ints& row_axes) {
    const auto [found, added] = narrowed_.try_emplace({weight, row_axes});
    if (added) found->second = NarrowWeight(weight, precision_.weights, row_axes);
    return found->second;
  }

  // Whether an f32 constant comes from the model, unlike the tables that an operator's own formula makes.
  bool IsLearned(Value value) const {
    const Origins& origins = value.node->origins;
    return ConstantOf(value) && value.dtype() == DType::kF32 && !IsNamedIn(precision_.exempt, *value.node) &&
           !origins.empty() && (origins[0].type.empty() || origins[0].type == "Constant");
  }

  static bool IsEmbedding(const Expr& load, const Node& node) {
    return load.operands().size() >= 2 && load.operand(0).Contains(Op::kLoad) &&
           std::ranges::count(node.origins, "Gather", &Origin::type) > 0;
  }

  // Whether the load is a weight of the product. One that is the same all over the window does not count: it
  // takes little room, and its error would not average out.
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

}  // namespace

Graph NarrowWeights(const Graph& graph, const Precision& precision, std::vector<std::string>& notes) {
  if (precision.weights == DType::kF32) return graph;
  WeightNarrower narrower(precision, notes);
  Graph narrowed = Rewrite(graph, [&](const Node& node, const Node&) { return narrower.Visit(node); });
  for (const Value parameter : graph.parameters) {
    if (IsFixed(parameter) && parameter.dtype() == DType::kF32)
      notes.push_back(Cat("weight '", parameter.node->origins[0].name, "' stays f32: it is replaceable"));
  }
  if (!narrower.found_weights()) notes.emplace_back("--weight-type found no f32 weights to store in 16 bits");
  return narrowed;
}

}  // namespace onnxcc
