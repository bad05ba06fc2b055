#include "passes/exact_weights.h"

#include <absl/container/flat_hash_map.h>

#include <cmath>
#include <optional>

#include "analysis/formula.h"
#include "analysis/streamed_weights.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// The same values in `type`, unless it would round one. A subnormal f32 is slow, and is left for the pass
// that flushes it.
std::optional<Tensor> ExactlyAs(const Tensor& wide, DType type) {
  Tensor narrow(type, wide.dims());
  for (int64_t k = 0; k < wide.size(); ++k) {
    const double value = wide.Double(k);
    const auto code = FromDouble(value, type);
    if (ToDouble(code, type) != value || std::fpclassify(static_cast<float>(value)) == FP_SUBNORMAL)
      return std::nullopt;
    narrow.Set(k, code);
  }
  return narrow;
}

bool ReadsConstantMatrix(const Expr& load) {
  return load.Is(Op::kLoad) && load.dtype() == DType::kF32 && load.tensor().rank() == 2 &&
         ConstantOf(load.tensor()) != nullptr;
}

// The matrix of a product in which each weight may serve a single result.
std::optional<Expr> MatrixOfSingleRow(const Node& node) {
  const std::optional<Factors> factors = FactorsOf(*node.As<ComputeOp>());
  if (!factors || !ReadsConstantMatrix(factors->weight)) return std::nullopt;
  Indices rows = Axes(node.value().shape());
  std::erase_if(rows, [&](const Expr& axis) { return !axis.Is(Op::kAxis) || Uses(factors->weight, axis); });
  return MayBeSingleRow(Product(ExtentsOf(rows))) ? std::optional(factors->weight) : std::nullopt;
}

class ExactNarrower {
 public:
  explicit ExactNarrower(const Target& target) : target_(target) {}

  std::optional<Values> NarrowProduct(const Node& node) {
    const std::optional<Expr> matrix = node.As<ComputeOp>() ? MatrixOfSingleRow(node) : std::nullopt;
    return matrix ? WithNarrowLoads(node, {*matrix}) : std::nullopt;
  }

  std::optional<Values> NarrowEmbeddings(const Node& node) {
    Exprs loads = node.As<ComputeOp>() ? LoadsOf(*node.As<ComputeOp>()) : Exprs();
    std::erase_if(loads, [](const Expr& load) {
      return !ReadsConstantMatrix(load) || !load.operand(0).Contains(Op::kLoad);
    });
    return WithNarrowLoads(node, loads);
  }

  bool narrowed_any() const { return narrowed_any_; }

 private:
  // bf16 widens by a shift everywhere, and f16 quickly only where an instruction does it.
  std::optional<Tensor> Narrowed(const Tensor& wide) const {
    std::optional<Tensor> narrow = ExactlyAs(wide, DType::kBF16);
    return narrow || !target_.converts_f16 ? narrow : ExactlyAs(wide, DType::kF16);
  }

  std::optional<Values> WithNarrowLoads(const Node& node, const Exprs& loads) {
    Exprs wide;
    Exprs widened;
    for (const Expr& load : loads) {
      const Tensor& matrix = *ConstantOf(load.tensor());
      const auto [found, is_new] = narrowed_.try_emplace({matrix.bytes().data(), matrix.dims()});
      if (is_new) found->second = Narrowed(matrix);
      if (!found->second) continue;
      const OriginScope origins(load.tensor().node->origins);
      wide.push_back(load);
      widened.push_back(Cast(DType::kF32, Constant(*found->second)(load.operands())));
    }
    if (wide.empty()) return std::nullopt;
    narrowed_any_ = true;
    const auto narrow = [&](const Expr& e) { return Substitute(e, wide, widened); };
    return Values{Compute(node.value().shape(), MapFormula(*node.As<ComputeOp>(), narrow))};
  }

  const Target& target_;
  // By the storage of the f32 matrix, which tied weights share.
  absl::flat_hash_map<std::pair<const void*, Ints>, std::optional<Tensor>> narrowed_;
  bool narrowed_any_ = false;
};

}  // namespace

Graph NarrowExactWeights(const Graph& graph, const Target& target) {
  if (!StreamsWeights(graph, target)) return graph;
  ExactNarrower narrower(target);
  const Graph products =
      Rewrite(graph, [&](const Node& node, const Node&) { return narrower.NarrowProduct(node); });
  if (!narrower.narrowed_any()) return graph;
  Graph narrowed =
      Rewrite(products, [&](const Node& node, const Node&) { return narrower.NarrowEmbeddings(node); });
  // Only for streamed weights does the planner widen a panel once for many rows. Without that they would
  // lose.
  return StreamsWeights(narrowed, target) ? narrowed : graph;
}

}  // namespace onnxcc
