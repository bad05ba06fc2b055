// What follows from a chosen tiling. plan/tile_costs.cc has the choice itself.
#include "plan/tiling.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {

namespace {

constexpr int64_t kLeastRowsSharingPanels = 64;

// The tilings that a region of a reduction could have, with operands that are packed for `whole`. They have
// no dot instruction if the region leaves no product, and there are none if it leaves no reduction.
std::vector<Tiling> RankForRegion(const Node& reduction, const Tiling& whole, const Region& region,
                                  const Target& target, TilingLimits limits) {
  const GraphBuilder trial;
  const Indices axes = AllAxes(reduction);
  const RegionAxes part(axes, region);
  const int rank = reduction.value().rank();
  ComputeOp op = MapFormula(*reduction.As<ComputeOp>(),
                            [&](const Expr& e) { return Substitute(e, axes, part.positions); });
  op.window = ExtentsOf(Part(part.axes, rank));
  const Node& band = *Compute(ExtentsOf(Part(part.axes, 0, rank)), op).node;
  if (!band.As<ComputeOp>()->term.defined()) return {};
  DotUse dots = DotUse::kNone;
  // In a band that lies wholly in the padding, the data is a constant.
  if (whole.dot && FactorsOf(*band.As<ComputeOp>()))
    dots = DotUseFor(whole.wide_data, Bits(whole.dot->weight) == 4);
  if (dots != DotUse::kNone && whole.weight_word == WeightWord::kFoldedColumns) dots = DotUse::kFoldedWeights;
  std::vector<Tiling> ranked = RankTilings(band, target, limits, dots);
  for (Tiling& tiling : ranked) tiling.packed_columns = whole.packed_columns;
  return ranked;
}

}  // namespace

Tiling TilingOfRegion(const Node& reduction, const Tiling& whole, const Region& region, const Target& target,
                      TilingLimits limits) {
  if (region.empty() || whole.rare) return whole;
  const std::vector<Tiling> ranked = RankForRegion(reduction, whole, region, target, limits);
  if (ranked.empty()) return whole;
  const auto is_cut = [&](const AxisRange& range) {
    return range.axis == whole.vector_axis && range.start != 0;
  };
  if (whole.dot ? std::ranges::none_of(ranked, &Tiling::dot) : std::ranges::any_of(region, is_cut))
    return ranked.front();
  const auto found = std::ranges::find_if(ranked, [&](const Tiling& tiling) {
    return tiling.vector_axis == whole.vector_axis && tiling.lanes == whole.lanes &&
           (tiling.vectors == whole.vectors || whole.decodes_once) && tiling.dot == whole.dot &&
           tiling.weight_word == whole.weight_word && tiling.interleaved == whole.interleaved &&
           tiling.panel_bytes <= whole.panel_bytes;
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
  return {.rare = whole.rare};
}

int64_t ReadsOf(const Node& reduction, const Expr& load) {
  const Exprs loads = Collect(reduction.As<ComputeOp>()->term, Op::kLoad);
  double reads = Real(std::ranges::count(loads, load.tensor(), &Expr::tensor));
  for (const Expr& axis : AxesUsed(load, AllAxes(reduction))) reads *= Real(axis.range().max + 1);
  return static_cast<int64_t>(std::min(reads, Real(kMostMacs)));
}

bool IsWorthPanels(const Node& reduction, const Expr& load, const Tiling& tiling, const Target& target) {
  const Indices outputs = Axes(reduction.value().shape());
  const Indices taps = AxesUsed(load, WindowAxes(reduction));
  if (target.shuffles == Shuffles::kNone || tiling.vector_axis + 1 != std::ssize(outputs) ||
      tiling.row_axis == kNoAxis || taps.size() != 1 || Uses(load, outputs[tiling.row_axis])) {
    return false;
  }
  const int64_t row_bytes =
      ByteSize(load.dtype(), Coefficient(PositionOf(load), taps[0]).value_or(0).range().max);
  // A bounded size is often far below its bound, and then the copy would not pay.
  const int64_t rows = outputs[tiling.row_axis].operand(0).AsInt().value_or(0);
  return row_bytes >= kLeastCrowdedRowBytes && rows >= kLeastRowsSharingPanels &&
         row_bytes * taps[0].range().max > target.l2_bytes / 4;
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
  return Cat(text, tiling.slides ? ", sliding" : "", tiling.columns_outer ? ", columns outermost" : "",
             tiling.decodes_once ? ", weights decoded once" : "",
             tiling.streaming_vectors > 0 ? Cat(", one row in ", tiling.streaming_vectors, " vectors") : "");
}

std::optional<std::string> WhyScalar(const Node& reduction, const Tiling* tiling, const Target& target) {
  const ComputeOp& op = *reduction.As<ComputeOp>();
  if (!op.term.defined() || target.units.front().lanes == 1) return std::nullopt;
  if (!tiling) return "the pass 'schedule' did not run";
  if (tiling->lanes > 1 || tiling->dot || tiling->rare) return std::nullopt;
  Indices axes = AllAxes(reduction);
  std::erase(axes, 0);
  if (const Expr obstacle = VectorObstacle(op.term, axes.back(), target); obstacle.defined())
    return "vectors lack " + DescribeOperation(obstacle);
  return "along every axis, vectors would be mostly empty or gathered lane by lane";
}

}  // namespace onnxcc
