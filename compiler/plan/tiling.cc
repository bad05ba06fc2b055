// What follows from a chosen tiling. plan/tile_costs.cc has the choice itself.
#include "plan/tiling.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "support/text.h"

namespace onnxcc {

Tiling TilingOfRegion(const Node& reduction, const Tiling& whole, const Region& region, const Target& target,
                      TilingLimits limits) {
  if (region.empty() || whole.rare) return whole;
  const GraphBuilder trial;
  const Indices axes = AllAxes(reduction);
  const RegionAxes part(axes, region);
  const int rank = reduction.value().rank();
  ComputeOp op = MapFormula(*reduction.As<ComputeOp>(),
                            [&](const Expr& e) { return Substitute(e, axes, part.positions); });
  op.window = ExtentsOf(Part(part.axes, rank));
  const Node& band = *Compute(ExtentsOf(Part(part.axes, 0, rank)), op).node;
  if (!band.As<ComputeOp>()->term.defined()) return whole;

  // In a band that lies wholly in the padding, the data is a constant and no dot instruction is left.
  if (whole.dot && !FactorsOf(*band.As<ComputeOp>()))
    return RankTilings(band, target, limits, DotUse::kNone).front();
  DotUse dots = whole.dot ? DotUse::kAnyWeights : DotUse::kNone;
  if (whole.weight_word == WeightWord::kFoldedColumns) dots = DotUse::kFoldedWeights;
  const std::vector<Tiling> ranked = RankTilings(band, target, limits, dots);
  const auto is_cut = [&](const AxisRange& range) {
    return range.axis == whole.vector_axis && range.start != 0;
  };
  if (std::ranges::any_of(region, is_cut) && !whole.dot) return ranked.front();
  const auto found = std::ranges::find_if(ranked, [&](const Tiling& tiling) {
    return tiling.vector_axis == whole.vector_axis && tiling.lanes == whole.lanes &&
           tiling.vectors == whole.vectors && tiling.dot == whole.dot &&
           tiling.weight_word == whole.weight_word && tiling.interleaved == whole.interleaved &&
           tiling.panel_bytes <= whole.panel_bytes;
  });
  return found == ranked.end() ? whole : *found;
}

bool HasPanelsAlong(const Node& reduction, const Tiling& tiling, const Expr& axis) {
  const auto in_panels = [&](const Expr& load) {
    return Uses(load, axis) && (IsFixed(load.tensor()) || !Coefficient(PositionOf(load), axis));
  };
  return tiling.vector_axis == axis.payload() &&
         std::ranges::any_of(Collect(reduction.As<ComputeOp>()->term, Op::kLoad), in_panels);
}

const Tiling* Tilings::Of(const Node& node) const {
  const auto* op = node.As<ComputeOp>();
  const auto found = op && op->term.defined() ? by_lineage_.find(node.lineage) : by_lineage_.end();
  return found == by_lineage_.end() ? nullptr : &found->second;
}

std::string Describe(const Tiling& tiling) {
  if (tiling.rare) return "exceptional tiles computed directly";
  std::string text = Cat(tiling.rows, "x", tiling.width(), " tile");
  if (tiling.dot) {
    text += Cat(", ", tiling.dot->name, tiling.weight_word == WeightWord::kFoldedColumns ? ", folded" : "");
  } else if (tiling.lanes > 1) {
    text += Cat(", ", tiling.lanes, " lanes");
  }
  return Cat(text, tiling.slides ? ", sliding" : "", tiling.columns_outer ? ", columns outermost" : "");
}

std::optional<std::string> WhyScalar(const Node& reduction, const Tiling* tiling, const Target& target) {
  const ComputeOp& op = *reduction.As<ComputeOp>();
  if (!op.term.defined() || target.units.front().lanes == 1) return std::nullopt;
  if (!tiling) return "the pass 'schedule' did not run";
  if (tiling->lanes > 1 || tiling->dot || tiling->rare) return std::nullopt;
  Indices axes = AllAxes(reduction);
  std::erase(axes, 0);
  if (const Expr obstacle = VectorObstacle(op.term, axes.back()); obstacle.defined())
    return "vectors lack " + DescribeOperation(obstacle);
  return "along every axis, vectors would be mostly empty or gathered lane by lane";
}

}  // namespace onnxcc
