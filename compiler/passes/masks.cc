// An export of a fixed length stores its causal mask as a constant. As a comparison of indices it takes no
// room, and the planner can skip the keys that it hides:
//
//   s[q, k] + mask[q, k]    becomes    s[q, k] + select(k <= q, 0, -inf)
#include <absl/container/flat_hash_map.h>

#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// A smaller table is no burden, and no keys would be skipped.
constexpr int64_t kLeastMaskSide = 32;

// A matrix that is `lower` where column <= row + offset, and `upper` elsewhere.
struct Triangle {
  Expr lower;
  Expr upper;
  int64_t offset;
};

std::optional<Triangle> AsTriangle(const Tensor& matrix) {
  if (matrix.rank() < 2) return std::nullopt;
  const int64_t rows = matrix.dims()[matrix.rank() - 2];
  const int64_t columns = matrix.dims().back();
  if (std::min(rows, columns) < kLeastMaskSide || rows * columns != matrix.size()) return std::nullopt;
  const Scalar lower = matrix.At((rows - 1) * columns);
  const Scalar upper = matrix.At(columns - 1);
  // The first row gives the offset, and all elements must then agree with it.
  int64_t offset = -1;
  while (offset + 1 < columns && matrix.At(offset + 1) == lower) ++offset;
  for (int64_t k = 0; k < matrix.size(); ++k) {
    if (matrix.At(k) != (k % columns <= k / columns + offset ? lower : upper)) return std::nullopt;
  }
  return Triangle{ConstBits(matrix.dtype(), lower), ConstBits(matrix.dtype(), upper), offset};
}

}  // namespace

Graph SpellOutMasks(const Graph& graph) {
  absl::flat_hash_map<Value, std::optional<Triangle>> triangles;
  const auto spelled = [&](const Expr& e) {
    if (!e.Is(Op::kLoad) || !ConstantOf(e.tensor())) return e;
    const auto [found, added] = triangles.try_emplace(e.tensor());
    if (added) found->second = AsTriangle(*ConstantOf(e.tensor()));
    if (!found->second) return e;
    const auto& [lower, upper, offset] = *found->second;
    const Expr& row = e.operand(e.operands().size() - 2);
    const Expr& column = e.operands().back();
    const Expr below = column <= row + offset;
    const Expr inside = InBounds(e.operands(), e.tensor().shape());
    if (e.dtype() == DType::kBool) return inside && ((below && lower) || (!below && upper));
    return Select(inside, Select(below, lower, upper), ConstBits(e.dtype(), 0));
  };
  return Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (!op) return std::nullopt;
    // Only the epilogue is changed. In the term of a reduction, such a matrix is a layer's weights.
    ComputeOp changed = *op;
    changed.result = Transform(op->result, spelled);
    if (changed.result == op->result) return std::nullopt;
    return Values{Compute(node.value().shape(), changed)};
  });
}

}  // namespace onnxcc
