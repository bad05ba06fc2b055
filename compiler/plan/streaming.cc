#include "plan/streaming.h"

#include <algorithm>

#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

constexpr int64_t kLeastStreamedCaches = 16;  // The weights, in sizes of the second cache.
constexpr int kStreams = 4;
constexpr int kVectorsInNarrowPanel = 2;

// The rows that share the weights of a product whose vectors run along its columns. Undefined for others.
Expr RowsOf(const Node& reduction, const Tiling& tiling) {
  const Indices axes = Axes(reduction.value().shape());
  if (tiling.lanes == 1 || tiling.rare || tiling.vector_axis >= std::ssize(axes)) return {};
  const Expr& column = axes[tiling.vector_axis];
  const Exprs loads = Collect(reduction.As<ComputeOp>()->term, Op::kLoad);
  const auto varies = [&](const Expr& load) { return Uses(load, column); };
  const auto is_in_order = [&](const Expr& load) {
    return !varies(load) || (IsFixed(load.tensor()) && AxesUsed(load, axes) == Indices{column});
  };
  if (!column.operand(0).AsInt() || std::ranges::none_of(loads, varies) ||
      !std::ranges::all_of(loads, is_in_order))
    return {};
  return Product(Without(reduction.value().shape(), tiling.vector_axis));
}

}  // namespace

bool StreamsWeights(const Graph& graph, const Target& target) {
  int64_t bytes = 0;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) bytes += node->As<ConstantOp>() ? CapacityBytes(node->value()) : 0;
  });
  return target.l2_bytes > 0 && bytes >= kLeastStreamedCaches * target.l2_bytes;
}

Tiling WithPanelsForStreaming(const Node& reduction, Tiling tiling) {
  if (RowsOf(reduction, tiling) != 1) return tiling;
  tiling.vectors = std::min(tiling.vectors, kVectorsInNarrowPanel);
  tiling.packed_columns = tiling.width();
  return tiling;
}

void AllowStreaming(const Node& reduction, Tiling& tiling, const Target& target) {
  const Expr rows = RowsOf(reduction, tiling);
  // The pixels of an image, after its strides, may be one only in theory.
  if (!rows.defined() || rows.range().min > 1 || rows.Contains(Op::kDiv)) return;
  // Beside its sum, a vector of narrow weights needs registers for their word and for the total of the
  // blocks.
  const bool in_blocks = AsBlockSum(reduction.As<ComputeOp>()->term, WindowAxes(reduction)).has_value();
  const int most = target.units.front().registers * (in_blocks ? 3 : 4) / 8;
  const int in_panel = tiling.packed_columns / tiling.lanes;
  tiling.streaming_vectors = in_panel * std::clamp(most / in_panel, 1, kStreams);
}

}  // namespace onnxcc
