// The pass 'schedule'. Each reduction goes through these steps, once:
//
//   1. Its axes are put in order.                     plan/reduction_axes.h
//   2. Quantised weights get the form that is read.   plan/weight_codes.h
//   3. The cost model ranks its tiles.                plan/tile_search.h
//   4. Its operands are packed for the chosen one.    plan/packing.h, or plan/dot_packing.h
//
// An elementwise formula needs no tile, but may get copies of its operands. See plan/map_operands.h.
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "plan/dot_packing.h"
#include "plan/graph_passes.h"
#include "plan/map_operands.h"
#include "plan/packing.h"
#include "plan/reduction_axes.h"
#include "plan/row_reads.h"
#include "plan/streaming.h"
#include "plan/tile_search.h"
#include "plan/weight_codes.h"

namespace onnxcc {
namespace {

// The same reduction in the form for which a tile is sought. It may have another shape, of the same size.
const Node& ReadyForTiling(const Node& reduction, const Target& target) {
  const auto [shape, wide] =
      WithWideColumns(reduction.value().shape(), *reduction.As<ComputeOp>(), target.WidestUnit().lanes);
  const int rank = static_cast<int>(shape.size());
  const ComputeOp ordered = WithIntegerBlocks(WithOrderedWindow(wide, rank), rank);
  return *Compute(shape, WithUnpackableWeights(ordered, rank, target)).node;
}

Tiling ChooseTiling(const Node& reduction, const Target& target, TilingLimits limits,
                    const TilingChoice& choose) {
  // A transposed copy of an image that arrives by rows would hold all of it.
  if (std::ranges::any_of(reduction.inputs, ComesFromRows))
    limits.may_transpose = limits.may_spend_memory = false;
  const bool sums_rows = SumsOverArrivingRows(reduction);
  const std::optional<DotInputs> dots = sums_rows ? std::nullopt : DotInputsOf(reduction, target);
  std::vector<Tiling> ranked = RankTilings(reduction, target, limits, dots);
  // A vector of taps would need several of those rows at once.
  std::erase_if(ranked, [&](const Tiling& tiling) {
    return sums_rows && tiling.vector_axis >= reduction.value().rank() &&
           RunsOverArrivingRows(reduction, AllAxes(reduction)[tiling.vector_axis]);
  });
  // No choice may take more memory than the search for a budget allows.
  const int64_t most_bytes = std::max(limits.max_scratch_bytes, ranked.front().scratch_bytes);
  std::erase_if(ranked, [&](const Tiling& tiling) { return tiling.scratch_bytes > most_bytes; });
  const Tiling chosen = choose ? choose(reduction, ranked) : ranked.front();
  return limits.streams_weights ? WithPanelsForStreaming(reduction, chosen) : chosen;
}

// A reduction that seldom runs gets a small tile of one row. The condition under which it runs must be the
// same in all its lanes. See Tiling::rare.
Tiling TilingForRare(const Node& reduction, const Target& target) {
  const Expr condition = RareCondition(reduction.As<ComputeOp>()->result);
  const Indices axes = AllAxes(reduction);
  const std::vector<Tiling> ranked =
      RankTilings(reduction, target, {.compact = true, .may_spend_memory = false}, std::nullopt);
  Tiling tiling = *std::ranges::find_if(ranked, [&](const Tiling& t) {
    return t.row_axis == kNoAxis && (t.vector_axis == kNoAxis || !Uses(condition, axes[t.vector_axis]));
  });
  tiling.rare = true;
  tiling.columns_outer = false;
  return tiling;
}

}  // namespace

Graph TileAndPack(const Graph& graph, const Target& target, Tilings& tilings, const TilingLimits& limits,
                  const TilingChoice& choose) {
  TiedWeights tied(graph);
  const auto tile = [&](const Node& node) {
    const Node& ready = ReadyForTiling(node, target);
    const bool rare = tilings.Of(node) && tilings.Of(node)->rare;
    const Tiling tiling = rare ? TilingForRare(ready, target) : ChooseTiling(ready, target, limits, choose);
    const ComputeOp packed =
        tiling.dot ? PackForDot(ready, tiling, target) : PackOperands(ready, tiling, target, tied);
    const Value tiled = Compute(ready.value().shape(), packed);
    tilings.Set(*tiled.node, tiling);
    return Values{Reshape(tiled, node.value().shape())};
  };
  const Graph scheduled = Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (!op || CapacityBytes(node.value()) == 0) return std::nullopt;
    return op->term.defined() ? tile(node) : WithOperandsForVectors(node, target, limits);
  });
  // Packing for a dot instruction may add sums of the data, which need tiles of their own.
  return Rewrite(tied.Shared(scheduled), [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    const bool is_new = op && op->term.defined() && !tilings.Of(node) && !IsFixed(node.value());
    return is_new && CapacityBytes(node.value()) > 0 ? std::optional(tile(node)) : std::nullopt;
  });
}

}  // namespace onnxcc
