#include "plan/streaming.h"

#include <algorithm>

#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/streamed_weights.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// The panels that one row reads side by side.
constexpr int kMostStreams = 4;
constexpr int kVectorsInNarrowPanel = 2;

// The rows that share the weights of a product whose vectors run along its columns. Nothing for other
// reductions.
std::optional<Expr> RowsOf(const Node& reduction, const Tiling& tiling) {
  const Indices axes = Axes(reduction.value().shape());
  if (tiling.lanes == 1 || tiling.rare || tiling.vector_axis >= std::ssize(axes)) return std::nullopt;
  const Expr& column = axes[tiling.vector_axis];
  const Exprs loads = Collect(reduction.As<ComputeOp>()->term, Op::kLoad);
  const auto varies = [&](const Expr& load) { return Uses(load, column); };
  const auto is_in_order = [&](const Expr& load) {
    return !varies(load) || (IsFixed(load.tensor()) && AxesUsed(load, axes) == Indices{column});
  };
  if (!column.operand(0).AsInt() || std::ranges::none_of(loads, varies) ||
      !std::ranges::all_of(loads, is_in_order))
    return std::nullopt;
  return Product(Without(reduction.value().shape(), tiling.vector_axis));
}

}  // namespace

Tiling WithPanelsForStreaming(const Node& reduction, Tiling tiling) {
  const std::optional<Expr> rows = RowsOf(reduction, tiling);
  if (!rows || *rows != 1) return tiling;
  tiling.vectors = std::min(tiling.vectors, kVectorsInNarrowPanel);
  tiling.packed_columns = tiling.width();
  return tiling;
}

void AllowStreaming(const Node& reduction, Tiling& tiling, const Target& target) {
  const std::optional<Expr> rows = RowsOf(reduction, tiling);
  if (!rows || !MayBeSingleRow(*rows)) return;
  // Beside its sum, a vector of narrow weights needs registers for their word and for the total of the
  // blocks.
  const bool in_blocks = AsBlockSum(reduction.As<ComputeOp>()->term, WindowAxes(reduction)).has_value();
  const int most_vectors = target.WidestUnit().registers * (in_blocks ? 3 : 4) / 8;
  const int in_panel = tiling.packed_columns / tiling.lanes;
  tiling.streaming_vectors = in_panel * std::clamp(most_vectors / in_panel, 1, kMostStreams);
}

}  // namespace onnxcc
