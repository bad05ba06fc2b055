// For each reduction: make the window affine and walk it in memory order, ask the cost model for a tile,
// then lay the weights out in the order in which that tile reads them. Packing is a formula like any other,
// so it folds where the weights are constant.
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "plan/dot_packing.h"
#include "plan/graph_passes.h"
#include "plan/relayout.h"
#include "plan/row_reads.h"
#include "plan/streaming.h"
#include "plan/tied_weights.h"
#include "plan/weight_codes.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// With fewer panels than this, filling up the last one costs an operand of the run more than panels gain.
constexpr int64_t kLeastPanels = 8;

Exprs DataPositions(const Expr& term) {
  Exprs positions;
  for (const Expr& load : Collect(term, Op::kLoad)) {
    if (!IsFixed(load.tensor())) positions.push_back(PositionOf(load));
  }
  return positions;
}

ComputeOp WithOrderedWindow(ComputeOp op, int rank) {
  Indices window = AxesUsed(op.term, Axes(op.window, rank));
  // An axis that the term does not use still repeats it.
  for (const Expr& axis : Axes(op.window, rank)) {
    if (axis.Is(Op::kAxis) && !std::ranges::count(window, axis)) window.push_back(axis);
  }
  for (int k = 0, spare = kSpareAxes; k < std::ssize(window);) {
    const int64_t factor = SplitFactor(DataPositions(op.term), window[k]);
    if (factor == 1) {
      ++k;
      continue;
    }
    const Expr outer = Axis(spare++, window[k].operand(0) / factor);
    const Expr inner = Axis(spare++, factor);
    op.term = Substitute(op.term, {window[k]}, {outer * factor + inner});
    window = Inserted(With(window, k, inner), k, outer);
  }
  if (const Exprs positions = DataPositions(op.term); !positions.empty()) {
    std::ranges::stable_sort(window, std::greater(), [&](const Expr& axis) {
      return std::abs(Coefficient(positions[0], axis).value_or(kIndexLimit).range().max);
    });
  }
  op.window = ExtentsOf(window);
  op.term = Substitute(op.term, window, Axes(op.window, rank));
  return op;
}

// Joins the last two axes where only the weights use them, so that together they fill a vector: the phases
// and the channels of a transposed convolution, for one.
std::pair<Shape, ComputeOp> WithWideColumns(Shape shape, ComputeOp op, int lanes) {
  const Indices axes = Axes(shape);
  const auto factors = FactorsOf(op);
  if (!factors || !IsFixedFormula(factors->weight) || axes.size() < 2) return {shape, op};
  const Indices last = Part(axes, std::ssize(axes) - 2);
  const Expr width = shape.back();
  if (AxesUsed(factors->weight, last) != last || !AxesUsed(factors->data, last).empty() || width % lanes == 0)
    return {shape, op};
  Shape joined = With(Without(shape, std::ssize(shape) - 1), std::ssize(shape) - 2, Product(ExtentsOf(last)));
  const Expr column = Axes(joined).back();
  ComputeOp wide = MapFormula(op, [&](const Expr& e) {
    return Substitute(e, Joined(last, Axes(op.window, shape.size())),
                      Joined({column / width, column % width}, Axes(op.window, joined.size())));
  });
  for (const Expr& load : Collect(wide.result, Op::kLoad)) {
    if (Divisions({PositionOf(load)}).empty()) continue;
    if (!IsFixedFormula(load)) return {shape, op};
    wide.result = Substitute(wide.result, {load}, {Tabulate(load, AxesUsed(load, Axes(joined)))});
  }
  return {joined, wide};
}

// Spreads a small operand that is indexed by a quotient of the last axis over all of that axis, so that
// vectors can load it: the statistics of groups of channels, for one.
ComputeOp WithSpreadOperands(const Shape& shape, ComputeOp op) {
  constexpr int64_t kLeastReuse = 16;
  const Indices axes = Axes(shape);
  for (const Expr& load : Collect(op.result, Op::kLoad)) {
    const Indices used = AxesUsed(load, axes);
    const auto divides_last = [&](const Expr& division) { return Uses(division, axes.back()); };
    if (Proven(Product(ExtentsOf(used)) * kLeastReuse <= Product(shape)) &&
        std::ranges::any_of(Divisions(load.operands()), divides_last))
      op.result = Substitute(op.result, {load}, {Tabulate(load, used)});
  }
  return op;
}

// Lowering transposes the other operands of a map itself, a tile at a time.
ComputeOp WithSampledOperandsRelaid(const Shape& shape, ComputeOp op, const Target& target) {
  const Exprs loads = Collect(op.result, Op::kLoad);
  for (const Expr& load : loads) {
    const int64_t reads = MostElements(shape) * std::ranges::count(loads, load.tensor(), &Expr::tensor);
    if (!shape.empty() && PositionOf(load).Contains(Op::kLoad) &&
        IsWorthRelayout(load, Axes(shape).back(), reads, target))
      op.result = Substitute(op.result, {load}, {FromRelayout(load, Axes(shape).back())});
  }
  return op;
}

std::optional<Values> WithOperandsForVectors(const Node& map, const Target& target, TilingLimits limits) {
  if (target.units.front().lanes == 1) return std::nullopt;
  const Shape& shape = map.value().shape();
  ComputeOp op = WithSpreadOperands(shape, *map.As<ComputeOp>());
  if (limits.spare_memory) op = WithSampledOperandsRelaid(shape, op, target);
  if (op.result == map.As<ComputeOp>()->result) return std::nullopt;
  return Values{Compute(shape, op)};
}

class Packer {
 public:
  Packer(const Node& node, const Tiling& tiling, const Target& target)
      : node_(node),
        target_(target),
        tiling_(tiling),
        op_(*node.As<ComputeOp>()),
        outputs_(Axes(node.value().shape())),
        window_(WindowAxes(node)) {
    const Indices all = AllAxes(node);
    column_ = tiling.vector_axis < 0 ? 0 : all[tiling.vector_axis];
    row_ = tiling.row_axis < 0 ? 0 : all[tiling.row_axis];
  }

  ComputeOp Pack(TiedWeights& tied) {
    for (const Expr& load : Collect(op_.term, Op::kLoad)) {
      const Expr packed = Packed(load);
      tied.NotePacking(load, packed);
      op_.term = Substitute(op_.term, {load}, {packed});
    }
    return op_;
  }

 private:
  Indices OtherOutputs(const Expr& e) const {
    Indices others = AxesUsed(e, outputs_);
    std::erase(others, column_);
    return others;
  }

  Expr Packed(const Expr& load) const {
    if (AxesUsed(load, window_).empty() || !Uses(load, column_)) return load;
    if (!Uses(load, row_)) {
      const Indices others = OtherOutputs(load);
      const bool across_window = std::ranges::count(window_, column_) > 0;
      // The words and scales of narrow weights each serve several taps.
      const bool blocks = IsFixedFormula(load) && !across_window;
      const WithoutRepeats own(load, blocks ? Joined(others, window_) : others);
      const int64_t count = std::ssize(others);
      const Indices taps = AxesUsed(own.formula, blocks ? Part(own.axes, count) : window_);
      if (const std::optional<Expr> table = InTileOrder(own.formula, Part(own.axes, 0, count), taps))
        return Substitute(*table, own.axes, own.quotients);
    }
    const bool relaid = tiling_.transposes && IsWorthRelayout(load, column_, ReadsOf(node_, load), target_);
    return relaid ? FromRelayout(load, column_) : load;
  }

  // A copy of the operand as [others..., panel of columns, taps..., column], if it is worth making.
  std::optional<Expr> InTileOrder(const Expr& load, const Indices& others, const Indices& taps) const {
    const bool across_window = std::ranges::count(taps, column_);
    const Indices order = Joined(Joined(others, taps), across_window ? Indices{} : Indices{column_});
    const bool fixed = IsFixedFormula(load);
    const bool adjacent = tiling_.lanes == 1 || Coefficient(PositionOf(load), column_) == Expr(1);
    const bool scattered = !fixed && adjacent && IsWorthPanels(node_, load, tiling_, target_);
    if (!WorthTabulating(load, order) || (adjacent && (across_window || !(fixed || scattered))))
      return std::nullopt;
    if (!fixed && !tiling_.transposes) return std::nullopt;
    // Groups cannot cut panels, and may want to cut any axis but the last.
    const bool long_rows =
        !across_window && column_ == outputs_.back() && column_.range().max >= kLeastPanels * tiling_.width();
    if (across_window || !(fixed || long_rows || scattered)) return Tabulate(load, order);
    const int64_t width =
        std::min<int64_t>(tiling_.packed_columns, RoundUp(column_.range().max + 1, tiling_.lanes));
    const Expr panel = Axis(kSpareAxes, CeilDiv(column_.operand(0), width));
    const Expr lane = Axis(kSpareAxes + 1, width);
    const Expr table = Tabulate(Substitute(load, {column_}, {panel * width + lane}),
                                Joined(Joined(others, {panel}), Joined(taps, {lane})));
    return Substitute(table, {panel, lane}, {column_ / width, column_ % width});
  }

  const Node& node_;
  const Target& target_;
  Tiling tiling_;
  ComputeOp op_;
  Indices outputs_;
  Indices window_;
  Expr column_;
  Expr row_;
};

Tiling ChooseTiling(const Node& reduction, const Target& target, TilingLimits limits,
                    const TilingChoice& choose) {
  const DotUse dots = SumsOverArrivingRows(reduction) ? DotUse::kNone : DotUseOf(reduction, target);
  std::vector<Tiling> ranked = RankTilings(reduction, target, limits, dots);
  // No choice may take more memory than the search for a budget allows.
  const int64_t most_bytes = std::max(limits.max_panel_bytes, ranked.front().panel_bytes);
  std::erase_if(ranked, [&](const Tiling& tiling) { return tiling.panel_bytes > most_bytes; });
  const Tiling chosen = choose ? choose(reduction, ranked) : ranked.front();
  return limits.streams_weights ? WithPanelsForStreaming(reduction, chosen) : chosen;
}

// A reduction that seldom runs gets a small tile of one row, whose vectors lie inside one block of the
// condition.
Tiling TilingForRare(const Node& reduction, const Target& target) {
  const Expr condition = RareCondition(reduction.As<ComputeOp>()->result);
  const Indices axes = AllAxes(reduction);
  const std::vector<Tiling> ranked =
      RankTilings(reduction, target, {.compact = true, .spare_memory = false}, DotUse::kNone);
  Tiling tiling = *std::ranges::find_if(ranked, [&](const Tiling& t) {
    return t.row_axis == kNoAxis && (t.vector_axis == kNoAxis || !Uses(condition, axes[t.vector_axis]));
  });
  tiling.rare = true;
  tiling.columns_outer = false;
  return tiling;
}

}  // namespace

Graph TileAndPack(const Graph& graph, const Target& target, Tilings& tilings, TilingLimits limits,
                  const TilingChoice& choose) {
  TiedWeights tied(graph);
  const auto tile = [&](const Node& node) {
    const auto [shape, wide] =
        WithWideColumns(node.value().shape(), *node.As<ComputeOp>(), target.units.front().lanes);
    const int rank = static_cast<int>(shape.size());
    const ComputeOp in_order = WithIntegerBlocks(WithOrderedWindow(wide, rank), rank);
    const Node& ordered = *Compute(shape, WithUnpackableWeights(in_order, rank, target)).node;
    const bool rare = tilings.Of(node) && tilings.Of(node)->rare;
    const Tiling tiling =
        rare ? TilingForRare(ordered, target) : ChooseTiling(ordered, target, limits, choose);
    const Value tiled = Compute(
        shape, tiling.dot ? PackForDot(ordered, tiling, target) : Packer(ordered, tiling, target).Pack(tied));
    tilings.Set(*tiled.node, tiling);
    return Values{Reshape(tiled, node.value().shape())};
  };
  const Graph packed = Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (!op || CapacityBytes(node.value()) == 0) return std::nullopt;
    return op->term.defined() ? tile(node) : WithOperandsForVectors(node, target, limits);
  });
  // Packing for a dot instruction may add sums of the data.
  return Rewrite(tied.Shared(packed), [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    const bool is_new = op && op->term.defined() && !tilings.Of(node) && !IsFixed(node.value());
    return is_new && CapacityBytes(node.value()) > 0 ? std::optional(tile(node)) : std::nullopt;
  });
}

}  // namespace onnxcc
