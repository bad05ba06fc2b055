// A tile of a product reads a few rows of its data and one panel of its weights, each from end to end.
// That is fast while the rows are runs of memory and the panel stays in the second cache. So data
// that lies across its rows is copied, and a window that is too long is summed in slices:
//
//   %y = sum over k < 8192    becomes    %a = sum over k < 4096;  %y = %a + sum over 4096 <= k < 8192
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "plan/graph_passes.h"
#include "plan/relayout.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// With fewer rows or columns, too few tiles read an operand for its place to matter.
constexpr int64_t kLeastSide = 128;
constexpr int64_t kMostSlices = 16;
// Fewer runs of memory than this stay in the first cache, however they lie.
constexpr int64_t kLeastCrowdedRuns = 32;

// The same product, with its data read from a copy if the longest axis of the window crosses the data's rows:
// a transposed matrix, or the channels of a planar image.
ComputeOp WithDataAlongWindow(const Node& node, const Target& target) {
  ComputeOp op = *node.As<ComputeOp>();
  const Indices axes = AllAxes(node);
  const Expr tap = std::ranges::max(WindowAxes(node), {}, [](const Expr& axis) { return axis.range().max; });
  const Expr column = axes[node.value().rank() - 1];
  for (const Expr& load : Collect(op.term, Op::kLoad)) {
    const int64_t stride = Coefficient(PositionOf(load), tap).value_or(0).range().max;
    const bool crowded = 2 * ByteSize(load.dtype(), stride) >= kLeastCrowdedRowBytes &&
                         tap.range().max + 1 >= kLeastCrowdedRuns;
    const int64_t elements = MostElements(load.tensor().shape());
    const bool reused = MacsOf(node) / kLeastSide >= elements && elements >= kLeastSide * kLeastSide;
    if (crowded && reused && !Uses(load, column) && IsWorthRelayout(load, tap, elements, target))
      op.term = Substitute(op.term, {load}, {FromRelayout(load, tap)});
  }
  return op;
}

// The same product, with data of 16-bit floats read from a copy in f32. A tile would widen each element again
// for each panel, one at a time, and on Intel's cores that takes the ports of the multiplications.
ComputeOp WithWidenedData(const Node& node) {
  ComputeOp op = *node.As<ComputeOp>();
  const Expr column = AllAxes(node)[node.value().rank() - 1];
  for (const Expr& load : Collect(op.term, Op::kLoad)) {
    const Value data = load.tensor();
    if (!IsFloat(load.dtype()) || Bits(load.dtype()) != 16 || IsFixed(data) || Uses(load, column) ||
        MacsOf(node) / kLeastSide < MostElements(data.shape())) {
      continue;
    }
    const Value copy = Compute(data.shape(), [&](const Indices& i) { return Cast(DType::kF32, data(i)); });
    op.term = Substitute(op.term, {Cast(DType::kF32, load)}, {copy(load.operands())});
  }
  return op;
}

// Sums a long window a slice at a time. Each slice adds to the sums so far, which it can overwrite.
std::optional<Values> InSlices(const Node& node, const Target& target) {
  const auto* op = node.As<ComputeOp>();
  const Shape& shape = node.value().shape();
  const bool large = Proven(shape.back() >= kLeastSide && Product(shape) >= shape.back() * kLeastSide);
  if (!large || op->term.dtype() != DType::kF32 || op->window.size() != 1) return std::nullopt;
  const int64_t depth = op->window[0].AsInt().value_or(0);
  // What each tap adds to a panel, for the tile that uses all registers best.
  const VectorUnit& unit = target.WidestUnit();
  const int64_t tap_bytes = ByteSize(DType::kF32, unit.lanes * unit.registers / 8);
  const bool plain = std::ranges::all_of(Collect(op->term, Op::kLoad),
                                         [](const Expr& load) { return Bits(load.dtype()) == 32; });
  if (!plain || depth * tap_bytes <= target.l2_bytes / 2) return std::nullopt;
  const int64_t slices = std::min(kMostSlices, CeilDiv(depth * tap_bytes, target.l2_bytes / 4));
  const int64_t length = RoundUp(CeilDiv(depth, slices), kLeastSide);
  const Expr accumulator = Accumulator(DType::kF32);
  Value sums;
  for (int64_t start = 0; start < depth; start += length) {
    const Shape window = {std::min(length, depth - start)};
    const Expr tap = Axes(window, static_cast<int>(shape.size()))[0];
    const Expr total = sums.defined() ? accumulator + sums(Axes(shape)) : accumulator;
    const Expr result = start + length < depth ? total : Substitute(op->result, {accumulator}, {total});
    sums = Compute(shape, {result, Substitute(op->term, WindowAxes(node), {start + tap}), window});
  }
  return Values{sums};
}

}  // namespace

Graph BlockForCaches(const Graph& graph, const Target& target, const Tilings& tilings, bool may_widen) {
  if (!target.HasShuffles()) return graph;
  return Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    // A product that has a tiling already is one that seldom runs.
    if (!op || !FactorsOf(*op) || node.value().rank() < 2 || tilings.Of(node)) return std::nullopt;
    Value product = node.value();
    const auto take = [&](const ComputeOp& copying) {
      if (copying.term != product.node->As<ComputeOp>()->term) product = Compute(product.shape(), copying);
    };
    take(WithDataAlongWindow(node, target));
    if (may_widen) take(WithWidenedData(*product.node));
    return InSlices(*product.node, target).value_or(Values{product});
  });
}

}  // namespace onnxcc
