// For each reduction: make the window affine and walk it in memory order, ask the cost model for a tile,
// then lay the weights out in the order in which that tile reads them. Packing is a formula like any other,
// so it folds where the weights are constant.
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "plan/graph_passes.h"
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
std::optional<Values> WithSpreadOperands(const Node& map) {
  constexpr int64_t kLeastReuse = 16;
  const Shape& shape = map.value().shape();
  const Indices axes = Axes(shape);
  ComputeOp op = *map.As<ComputeOp>();
  for (const Expr& load : Collect(op.result, Op::kLoad)) {
    const Indices used = AxesUsed(load, axes);
    const auto divides_last = [&](const Expr& division) { return Uses(division, axes.back()); };
    if (Proven(Product(ExtentsOf(used)) * kLeastReuse <= Product(shape)) &&
        std::ranges::any_of(Divisions(load.operands()), divides_last))
      op.result = Substitute(op.result, {load}, {Tabulate(load, used)});
  }
  if (op.result == map.As<ComputeOp>()->result) return std::nullopt;
  return Values{Compute(shape, op)};
}

// The data of an integer contraction as `Select(inside, bytes - zero, 0)`.
struct IntegerData {
  Expr inside;
  Expr bytes;
  Expr zero;
};

std::optional<IntegerData> AsIntegerData(const ComputeOp& op) {
  const auto factors = FactorsOf(op);
  if (!factors || op.term.dtype() != DType::kI32 || !IsFixedFormula(factors->weight) ||
      !RangeOf(DType::kI8).Contains(factors->weight.range())) {
    return std::nullopt;
  }
  IntegerData data{Bool(true), factors->data, Const(DType::kI32, 0)};
  if (data.bytes.Is(Op::kSelect) && data.bytes.operand(2) == data.zero)
    data = {data.bytes.operand(0), data.bytes.operand(1), data.zero};
  if (data.bytes.Is(Op::kSub) && !data.bytes.operand(1).Contains(Op::kAxis))
    data = {data.inside, data.bytes.operand(0), data.bytes.operand(1)};
  const auto holds = [&](DType type) {
    return RangeOf(type).Contains(data.bytes.range()) && RangeOf(type).Contains(data.zero.range());
  };
  return holds(DType::kI8) || holds(DType::kU8) ? std::optional(data) : std::nullopt;
}

// The same operand, read from a copy that includes the padding. Rows of a window are then plain runs of
// bytes.
Expr FromPaddedCopy(const Expr& operand, const Expr& inside) {
  const Exprs loads = Collect(operand, Op::kLoad);
  if (loads.size() != 1 || inside != InBounds(loads[0].operands(), loads[0].tensor().shape())) return operand;
  const Expr& load = loads[0];
  Indices axes;
  Indices source;
  Indices shifted;
  for (const Expr& index : load.operands()) {
    const Interval range = index.range();
    if (range.min <= -kIndexLimit || range.max >= kIndexLimit) return operand;
    axes.push_back(Axis(kSpareAxes + static_cast<int>(axes.size()), range.max - range.min + 1));
    source.push_back(axes.back() + range.min);
    shifted.push_back(index - range.min);
  }
  const Expr element =
      Substitute(operand, {inside, load}, {InBounds(source, load.tensor().shape()), load.tensor()(source)});
  const bool small = Product(ExtentsOf(axes)).range().max <= 2 * Product(load.tensor().shape()).range().max;
  if (!small || AxesUsed(element, axes).size() != Collect(element, Op::kAxis).size()) return operand;
  return Substitute(Tabulate(element, axes), axes, shifted);
}

class Packer {
 public:
  Packer(const Node& node, const Tiling& tiling, const Target& target)
      : tiling_(tiling),
        target_(target),
        op_(*node.As<ComputeOp>()),
        outputs_(Axes(node.value().shape())),
        window_(WindowAxes(node)) {
    const Indices all = AllAxes(node);
    column_ = tiling.vector_axis < 0 ? 0 : all[tiling.vector_axis];
    row_ = tiling.row_axis < 0 ? 0 : all[tiling.row_axis];
  }

  ComputeOp Pack() {
    if (tiling_.dot) {
      PackForDot(*AsIntegerData(op_));
    } else {
      for (const Expr& load : Collect(op_.term, Op::kLoad))
        op_.term = Substitute(op_.term, {load}, {Packed(load)});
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
    if (AxesUsed(load, window_).empty() || !Uses(load, column_) || Uses(load, row_)) return load;
    const WithoutRepeats others(load, OtherOutputs(load));
    const std::optional<Expr> table = InTileOrder(others.formula, others.axes);
    return table ? Substitute(*table, others.axes, others.quotients) : load;
  }

  // A copy of the operand as [others..., panel of columns, taps..., column], if it is worth making.
  std::optional<Expr> InTileOrder(const Expr& load, const Indices& others) const {
    const Indices taps = AxesUsed(load, window_);
    const bool across_window = std::ranges::count(taps, column_);
    const Indices order = Joined(Joined(others, taps), across_window ? Indices{} : Indices{column_});
    const bool fixed = IsFixedFormula(load);
    const bool adjacent = tiling_.lanes == 1 || Coefficient(PositionOf(load), column_) == Expr(1);
    if (!WorthTabulating(load, order) || (adjacent && (across_window || !fixed))) return std::nullopt;
    if (!fixed && !tiling_.transposes) return std::nullopt;
    // Groups cannot cut panels, and may want to cut any axis but the last.
    const bool long_rows =
        !across_window && column_ == outputs_.back() && column_.range().max >= kLeastPanels * tiling_.width();
    if (across_window || (!fixed && !long_rows)) return Tabulate(load, order);

    const int64_t width = std::min<int64_t>(tiling_.width(), RoundUp(column_.range().max + 1, tiling_.lanes));
    const Expr panel = Axis(kSpareAxes, CeilDiv(column_.operand(0), width));
    const Expr lane = Axis(kSpareAxes + 1, width);
    const Expr table = Tabulate(Substitute(load, {column_}, {panel * width + lane}),
                                Joined(Joined(others, {panel}), Joined(taps, {lane})));
    return Substitute(table, {panel, lane}, {column_ / width, column_ % width});
  }

  // sum((x - z) * w) is sum(x * w) - z * sum(w), where padding reads as z. The weights become
  // [..., panel of columns, group of taps, column, tap], with zeros past the ends.
  void PackForDot(const IntegerData& data) {
    const Dot& dot = *tiling_.dot;
    const Expr weight = FactorsOf(op_)->weight;
    const bool fits = RangeOf(dot.activation).Contains(data.bytes.range()) &&
                      RangeOf(dot.activation).Contains(data.zero.range());
    const int shift = fits ? 0 : IsSigned(dot.activation) ? -128 : 128;
    Expr operand = Select(data.inside, Cast(dot.activation, data.bytes + shift),
                          Cast(dot.activation, data.zero + shift));
    // Runs shorter than a vector are slow to pad and convert one by one, and RAM is not short here.
    const bool short_runs =
        !window_.empty() && Uses(data.inside, window_.back()) && op_.window.back().payload() < dot.lanes;
    if (short_runs && target_.l2_bytes > 0) operand = FromPaddedCopy(operand, data.inside);

    const Expr taps = Product(op_.window);
    const Expr columns = column_.Is(Op::kAxis) ? column_.operand(0) : 1;
    const int width = tiling_.width();
    const Indices parts =
        Axes({CeilDiv(columns, width), CeilDiv(taps, dot.depth), width, dot.depth}, kSpareAxes);
    const Expr column = parts[0] * width + parts[2];
    const Expr tap = parts[1] * dot.depth + Reordered(parts[3]);
    const Expr element =
        Substitute(weight, Joined(window_, {column_}), Joined(Unflatten(tap, op_.window), {column}));
    const Expr table = Tabulate(Select(tap < taps && column < columns, Cast(DType::kI8, element), 0),
                                Joined(OtherOutputs(weight), parts));
    const Expr k = Flatten(window_, op_.window);
    const Expr packed =
        Substitute(table, parts, {column_ / width, k / dot.depth, column_ % width, Reordered(k % dot.depth)});
    op_.term = Cast(DType::kI32, operand) * Cast(DType::kI32, packed);
    SubtractFromSum(data.zero + shift, weight);
  }

  // The order is its own inverse.
  Expr Reordered(const Expr& tap) const {
    Expr position = tap;
    for (int k = 0; k < std::ssize(tiling_.dot->weight_order); ++k)
      position = Select(Eq(tap, k), tiling_.dot->weight_order[k], position);
    return position;
  }

  void SubtractFromSum(const Expr& zero, const Expr& weight) {
    if (zero.AsInt() == 0) return;
    const Indices used = AxesUsed(weight, outputs_);
    const Value sums = Folded(Sum(ExtentsOf(used), op_.window, [&](const Indices& i, const Indices& r) {
      return Substitute(weight, Joined(used, window_), Joined(i, r));
    }));
    const Expr accumulator = Accumulator(DType::kI32);
    const Expr biased = BiasedSum(op_.result, IsFixedFormula);
    Expr offset = -zero * sums(used);
    if (biased.defined()) offset = offset + biased.operand(1);
    if (IsFixedFormula(offset)) offset = Tabulate(offset, AxesUsed(offset, outputs_));
    op_.result = Substitute(op_.result, {biased.defined() ? biased : accumulator}, {accumulator + offset});
  }

  Tiling tiling_;
  const Target& target_;
  ComputeOp op_;
  Indices outputs_;
  Indices window_;
  Expr column_;
  Expr row_;
};

Tiling ChooseTiling(const Node& reduction, const Target& target, TilingLimits limits, bool dots,
                    const TilingChoice& choose) {
  std::vector<Tiling> ranked = RankTilings(reduction, target, limits, dots);
  // No choice may take more memory than the search for a budget allows.
  const int64_t most_bytes = std::max(limits.max_panel_bytes, ranked.front().panel_bytes);
  std::erase_if(ranked, [&](const Tiling& tiling) { return tiling.panel_bytes > most_bytes; });
  return choose ? choose(reduction, ranked) : ranked.front();
}

// A reduction that seldom runs gets a small tile of one row, whose vectors lie inside one block of the
// condition.
Tiling TilingForRare(const Node& reduction, const Target& target) {
  const Expr condition = RareCondition(reduction.As<ComputeOp>()->result);
  const Indices axes = AllAxes(reduction);
  const std::vector<Tiling> ranked = RankTilings(reduction, target, {.compact = true}, false);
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
  return Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (!op || CapacityBytes(node.value()) == 0) return std::nullopt;
    if (!op->term.defined()) return target.units.front().lanes > 1 ? WithSpreadOperands(node) : std::nullopt;
    const auto [shape, wide] = WithWideColumns(node.value().shape(), *op, target.units.front().lanes);
    const Node& ordered = *Compute(shape, WithOrderedWindow(wide, static_cast<int>(shape.size()))).node;
    const bool dots = AsIntegerData(*ordered.As<ComputeOp>()) && StaticDims(op->window);
    const bool rare = tilings.Of(node) && tilings.Of(node)->rare;
    const Tiling tiling =
        rare ? TilingForRare(ordered, target) : ChooseTiling(ordered, target, limits, dots, choose);
    const Value tiled = Compute(shape, Packer(ordered, tiling, target).Pack());
    tilings.Set(*tiled.node, tiling);
    return Values{Reshape(tiled, node.value().shape())};
  });
}

}  // namespace onnxcc
