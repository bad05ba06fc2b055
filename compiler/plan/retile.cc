#include "plan/retile.h"

#include <algorithm>

#include "analysis/formula.h"
#include "plan/tile_search.h"

namespace onnxcc {
namespace {

// What the operands look like once they are packed for a tiling that has a dot instruction.
DotInputs PackedOperands(const Tiling& tiling) {
  DotInputs operands{.wide_data = tiling.wide_data};
  if (Bits(tiling.dot->weight) == 4) operands.weights = DotInputs::kNibbles;
  if (tiling.weight_word == WeightWord::kFoldedColumns) operands.weights = DotInputs::kFoldableBytes;
  return operands;
}

// The tilings that a region of a reduction could have, with operands that are packed for `whole`. They have
// no dot instruction if the region leaves no product, and there are none if it leaves no reduction.
std::vector<Tiling> RankForRegion(const Node& reduction, const Tiling& whole, const Region& region,
                                  const Target& target, const TilingLimits& limits) {
  const GraphBuilder trial;
  const Indices axes = AllAxes(reduction);
  const RegionAxes part(axes, region);
  const int rank = reduction.value().rank();
  ComputeOp op = MapFormula(*reduction.As<ComputeOp>(),
                            [&](const Expr& e) { return Substitute(e, axes, part.positions); });
  op.window = ExtentsOf(Part(part.axes, rank));
  const Node& band = *Compute(ExtentsOf(Part(part.axes, 0, rank)), op).node;
  if (!band.As<ComputeOp>()->term.defined()) return {};
  std::optional<DotInputs> dots;
  // In a band that lies wholly in the padding, the data is a constant.
  if (whole.dot && FactorsOf(*band.As<ComputeOp>())) dots = PackedOperands(whole);
  std::vector<Tiling> ranked = RankTilings(band, target, limits, dots);
  for (Tiling& tiling : ranked) tiling.packed_columns = whole.packed_columns;
  return ranked;
}

bool ReadsSamePacking(const Tiling& tiling, const Tiling& whole) {
  return tiling.vector_axis == whole.vector_axis && tiling.lanes == whole.lanes &&
         (tiling.vectors == whole.vectors || whole.decodes_once) && tiling.dot == whole.dot &&
         tiling.weight_word == whole.weight_word && tiling.interleaved == whole.interleaved;
}

}  // namespace

Tiling TilingOfRegion(const Node& reduction, const Tiling& whole, const Region& region, const Target& target,
                      const TilingLimits& limits) {
  if (region.empty() || whole.rare) return whole;
  const std::vector<Tiling> ranked = RankForRegion(reduction, whole, region, target, limits);
  if (ranked.empty()) return whole;
  // Where the packing does not bind the region, the best tile is taken.
  const auto cuts_columns = [&](const AxisRange& range) {
    return range.axis == whole.vector_axis && range.start != 0;
  };
  const bool lost_dot = whole.dot && std::ranges::none_of(ranked, &Tiling::dot);
  if (lost_dot || (!whole.dot && std::ranges::any_of(region, cuts_columns))) return ranked.front();
  const auto found = std::ranges::find_if(ranked, [&](const Tiling& tiling) {
    return ReadsSamePacking(tiling, whole) && tiling.scratch_bytes <= whole.scratch_bytes;
  });
  return found == ranked.end() ? whole : *found;
}

Tiling TilingOfVariant(const Node& reduction, const Tiling& whole, const Region& region,
                       const Target& variant, TilingLimits limits) {
  limits.compact |= whole.rare;
  for (Tiling& tiling : RankForRegion(reduction, whole, region, variant, limits)) {
    const bool same_kind = (tiling.lanes > 1) == (whole.lanes > 1) && !tiling.dot == !whole.dot;
    if (!same_kind || tiling.vector_axis != whole.vector_axis || whole.lanes % tiling.lanes != 0) continue;
    if (!whole.rare) return tiling;
    if (tiling.row_axis != kNoAxis) continue;
    tiling.rare = true;
    tiling.columns_outer = false;
    return tiling;
  }
  // A scalar loop can read any packing.
  return {.rare = whole.rare};
}

}  // namespace onnxcc
