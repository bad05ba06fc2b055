#include "plan/packing.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "plan/relayout.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// With fewer panels than this, filling up the last one costs an operand of the run more than panels gain.
constexpr int64_t kLeastPanels = 8;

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
    column_ = tiling.vector_axis == kNoAxis ? 0 : all[tiling.vector_axis];
    row_ = tiling.row_axis == kNoAxis ? 0 : all[tiling.row_axis];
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

  bool VectorsRunAlongWindow() const { return std::ranges::count(window_, column_) > 0; }

  Expr Packed(const Expr& load) const {
    if (AxesUsed(load, window_).empty() || !Uses(load, column_)) return load;
    if (!Uses(load, row_)) {
      const Indices others = OtherOutputs(load);
      // The words and scales of narrow weights each serve several taps, and are stored only once.
      const bool merges_taps = IsFixedFormula(load) && !VectorsRunAlongWindow();
      const WithoutRepeats own(load, merges_taps ? Joined(others, window_) : others);
      const int64_t count = std::ssize(others);
      const Indices taps = AxesUsed(own.formula, merges_taps ? Part(own.axes, count) : window_);
      if (const std::optional<Expr> table = InTileOrder(own.formula, Part(own.axes, 0, count), taps))
        return Substitute(*table, own.axes, own.quotients);
    }
    const bool relaid = tiling_.transposes && IsWorthRelayout(load, column_, ReadsOf(node_, load), target_);
    return relaid ? FromRelayout(load, column_) : load;
  }

  // A copy of an operand that all rows share, with the columns innermost, if one is worth making.
  std::optional<Expr> InTileOrder(const Expr& load, const Indices& others, const Indices& taps) const {
    const bool across_window = std::ranges::count(taps, column_) > 0;
    const Indices order = Joined(Joined(others, taps), across_window ? Indices{} : Indices{column_});
    const bool fixed = IsFixedFormula(load);
    if (!WorthTabulating(load, order) || (!fixed && !tiling_.transposes)) return std::nullopt;

    const bool adjacent = tiling_.lanes == 1 || Coefficient(PositionOf(load), column_) == Expr(1);
    if (across_window) return adjacent ? std::nullopt : std::optional(Tabulate(load, order));
    if (fixed) return InPanels(load, others, taps);
    if (adjacent) {
      if (!IsWorthPanels(node_, load, tiling_, target_)) return std::nullopt;
      return InPanels(load, others, taps);
    }
    // Groups cannot cut panels, and may want to cut any axis but the last.
    const bool long_rows =
        column_ == outputs_.back() && column_.range().max >= kLeastPanels * tiling_.width();
    return long_rows ? InPanels(load, others, taps) : Tabulate(load, order);
  }

  // The copy has the axes [others..., panel, taps..., column within the panel].
  Expr InPanels(const Expr& load, const Indices& others, const Indices& taps) const {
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

}  // namespace

ComputeOp PackOperands(const Node& reduction, const Tiling& tiling, const Target& target, TiedWeights& tied) {
  return Packer(reduction, tiling, target).Pack(tied);
}

}  // namespace onnxcc
