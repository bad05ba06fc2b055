// The cost model. One step of a tile costs its loads and its arithmetic: the larger of the two on a core
// that overlaps them, else their sum. Partial tiles, epilogues and code size are charged too.
#include "passes/tiling.h"

#include <algorithm>

#include "ir/polynomial.h"
#include "passes/fixed.h"
#include "passes/formula.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr int kMostVectors = 8;
constexpr int kMostRows = 16;
constexpr double kHorizontalCost = 10;  // Of combining the lanes of a vector.
constexpr double kDearestSmallPanel = 1.4;
constexpr double kCodeCost = 1.5;  // Of each accumulator in each variant of the tile, once.

// How one load of the term varies across the tile.
struct Operand {
  bool by_column;
  bool by_row;
  bool gathered = false;
  int64_t row_shift = 0;  // Taps of the innermost window axis that one row is from the next.
};

// A choice of axes, before the tile has a size.
struct Arrangement {
  Tiling tiling;
  int64_t columns = 1;
  int64_t rows = 1;
  int64_t repeats = 1;  // Points along the other axes.
  int64_t steps = 1;
  int64_t taps = 1;  // Along the innermost axis of the window.
  bool across_window = false;
  bool scattered = false;  // Results of one vector are not adjacent.
  bool in_place = false;   // A dot instruction can read the data where it is.
  double setup = 0;
  double disorder = 1;
  std::vector<Operand> operands;
};

class CostModel {
 public:
  CostModel(const Node& node, const Target& target)
      : target_(target),
        op_(*node.As<ComputeOp>()),
        factors_(FactorsOf(op_)),
        outputs_(Axes(node.value().shape())),
        axes_(Joined(outputs_, WindowAxes(node))),
        extents_(Capacities(Joined(node.value().shape(), op_.window))),
        store_(Flatten(outputs_, node.value().shape())),
        arithmetic_(std::max(1, ArithmeticCost(op_.term) + (factors_ ? 0 : 1))),
        epilogue_(ArithmeticCost(op_.result) + 1) {
    addresses_ = {store_};
    for (const Expr& load : LoadsOf(op_)) {
      addresses_.push_back(PositionOf(load));
      addresses_.push_back(InBounds(load.operands(), load.tensor().shape()));
    }
    for (Value input : node.inputs) weight_bytes_ += IsFixed(input) ? CapacityBytes(input) : 0;
  }

  std::vector<Tiling> Rank(bool dots) {
    const int rank = static_cast<int>(outputs_.size());
    for (int column = -1; column < std::ssize(axes_); ++column) {
      if (column >= 0 && (extents_[column] <= 1 || (column >= rank && column + 1 < std::ssize(axes_))))
        continue;
      for (int row = rank - 1; row >= -1; --row) {
        if (row >= 0 && (row == column || extents_[row] <= 1)) continue;
        const Arrangement arrangement = Arrange(column, row);
        for (const VectorUnit& unit : target_.units) {
          if (unit.lanes == 1 ? !arrangement.across_window : column >= 0 && Vectorizes(axes_[column]))
            TrySizes(arrangement, unit, nullptr);
        }
        for (const Dot& dot : target_.dots) {
          if (dots && SuitsDot(column, row))
            TrySizes(arrangement, target_.units[dot.lanes == 1 ? target_.units.size() - 1 : 0], &dot);
        }
      }
    }
    std::ranges::stable_sort(ranked_, {}, &Tiling::cost);
    PreferSmallPanel();
    return ranked_;
  }

 private:
  // Puts first the cheapest tiling within the panel limit, or the nearest to it that is not much slower.
  void PreferSmallPanel() {
    const auto slow =
        std::ranges::upper_bound(ranked_, ranked_[0].cost * kDearestSmallPanel, {}, &Tiling::cost);
    const auto chosen = std::ranges::min_element(ranked_.begin(), slow, {}, [&](const Tiling& t) {
      return std::max(t.panel_bytes, target_.panel_limit);
    });
    std::rotate(ranked_.begin(), chosen, chosen + 1);
  }

  Expr AxisOrNone(int number) const { return number < 0 ? 0 : axes_[number]; }

  bool Vectorizes(const Expr& axis) const {
    return std::ranges::all_of(Subexpressions({op_.term}),
                               [&](const Expr& e) {
                                 return e.dtype() == DType::kIndex || HasVectorForm(e) || !Uses(e, axis);
                               }) &&
           (op_.term.dtype() == DType::kF32 ||
            (IsInteger(op_.term.dtype()) && RangeOf(DType::kI32).Contains(RangeOf(op_.term.dtype()))));
  }

  // The weights are the same in every row, and the data in every column.
  bool SuitsDot(int column, int row) const {
    return column < std::ssize(outputs_) && (column >= 0 || AxesUsed(factors_->weight, outputs_).empty()) &&
           !Uses(factors_->data, AxisOrNone(column)) && !Uses(factors_->weight, AxisOrNone(row));
  }

  Arrangement Arrange(int column, int row) const {
    const int rank = static_cast<int>(outputs_.size());
    Arrangement a{{.vector_axis = column, .row_axis = row}};
    a.across_window = column >= rank;
    a.columns = column < 0 ? 1 : extents_[column];
    a.taps = extents_.back();
    int first_row = row;
    for (int k = row - 1;
         k >= 0 && k != column && (extents_[k] == 1 || CanMerge(addresses_, axes_[k], axes_[first_row]));
         --k) {
      if (extents_[k] != 1) first_row = k;
    }
    for (int k = 0; k < std::ssize(axes_); ++k) {
      if (k != column) (k >= rank ? a.steps : k >= first_row && k <= row ? a.rows : a.repeats) *= extents_[k];
    }
    // A tile that is not along the innermost free axis reads and writes memory out of order.
    for (int k = row + 1; k < rank && row >= 0; ++k) a.disorder *= k != column && extents_[k] > 1 ? 1.3 : 1;
    a.scattered = column >= 0 && !a.across_window && Coefficient(store_, axes_[column]) != Expr(1);
    for (const Expr& load : Collect(op_.term, Op::kLoad)) {
      if (AxesUsed(load, Part(axes_, rank)).empty()) continue;
      const Expr position = PositionOf(load);
      Operand operand{Uses(load, AxisOrNone(column)), Uses(load, AxisOrNone(row))};
      if (operand.by_column && Coefficient(position, axes_[column]) != Expr(1)) {
        // Weights are packed for free. Another shared operand is transposed first.
        operand.gathered = operand.by_row || (!IsFixed(load.tensor()) && a.rows < 4);
        if (!operand.gathered && !IsFixed(load.tensor()))
          a.setup += static_cast<double>(CapacityBytes(load.tensor())) / 3;
      }
      const auto per_tap = Coefficient(position, axes_.back()).value_or(0).AsInt().value_or(0);
      if (operand.by_row && per_tap > 0 && !a.across_window && a.taps <= kLongestUnrolled) {
        const auto per_row = Coefficient(position, axes_[row]).value_or(0).AsInt().value_or(0);
        operand.row_shift = per_row % per_tap == 0 && per_row / per_tap < a.taps ? per_row / per_tap : 0;
        a.tiling.slides |= operand.row_shift > 0 && operand.by_column;
      }
      if (!IsFixed(load.tensor()))
        a.in_place = per_tap == 1 && Proven(InBounds(load.operands(), load.tensor().shape()));
      a.operands.push_back(operand);
    }
    return a;
  }

  double StepCost(const Arrangement& a, const VectorUnit& unit, const Dot* dot, double rows,
                  double vectors) const {
    double loads = 0;
    double arithmetic = rows * vectors * (dot ? dot->cost : arithmetic_ * unit.arithmetic_cost);
    // A weight that comes from beyond the first cache takes longer.
    const double distance = target_.l1_bytes && weight_bytes_ > target_.l1_bytes ? 2 : 1;
    if (dot) loads = rows * dot->activation_cost + vectors * dot->weight_cost * distance;
    for (const Operand& operand : dot ? std::vector<Operand>{} : a.operands) {
      double count = (operand.by_column ? vectors : 1) * (operand.by_row ? rows : 1);
      if (a.tiling.slides && operand.row_shift)
        count *=
            ((rows - 1) * static_cast<double>(operand.row_shift) / static_cast<double>(a.taps) + 1) / rows;
      loads += count * (operand.gathered && unit.lanes > 1 ? 2.0 * unit.lanes
                        : !operand.by_column               ? target_.units.back().load_cost
                                             : unit.load_cost * (operand.by_row ? 1 : distance));
    }
    if (!target_.superscalar) return loads + arithmetic + (dot || a.tiling.slides ? 1.5 : 1);
    return std::max({loads, arithmetic, static_cast<double>(target_.latency)}) +
           0.15 * std::min(loads, arithmetic) + 0.3;
  }

  double TileCost(const Arrangement& a, const VectorUnit& unit, const Dot* dot, int64_t rows,
                  int64_t columns) const {
    if (rows == 0 || columns == 0) return 0;
    const auto height = static_cast<double>(rows);
    const auto vectors = static_cast<double>(CeilDiv(columns, unit.lanes));
    const double cost = static_cast<double>(dot ? CeilDiv(a.steps, dot->depth) : a.steps) *
                        StepCost(a, unit, dot, height, vectors);
    if (a.across_window) return cost;
    const double finish = epilogue_ * unit.arithmetic_cost * (a.scattered ? unit.lanes : 1) +
                          (a.scattered ? unit.lanes * 0.5 : 0);
    return cost + height * vectors * finish +
           vectors * static_cast<double>(Collect(op_.result, Op::kLoad).size()) + 6;
  }

  bool Fits(const Arrangement& a, const VectorUnit& unit, const Dot* dot, int rows, int vectors) const {
    const bool scalar_integer = unit.lanes == 1 && !IsFloat(op_.term.dtype());
    const int registers = scalar_integer ? target_.integer_registers : unit.registers;
    if (dot && dot->registers) return rows * vectors <= dot->registers;
    if (dot) return rows * vectors + ((rows > 1 ? vectors : 1) + 1) * dot->operand_registers <= registers;
    const int held = rows == 1 || !factors_ ? 1 : vectors * static_cast<int>(a.tiling.slides ? a.taps : 1);
    return rows * vectors + held + (arithmetic_ > 1 || a.tiling.slides ? 2 : 1) <= registers ||
           rows * vectors == 1;
  }

  void TrySizes(const Arrangement& a, const VectorUnit& unit, const Dot* dot) {
    double setup = a.setup;
    // Otherwise the data of each row is first copied into a panel.
    const bool panel = dot && !(a.in_place && a.taps % dot->depth == 0 &&
                                Collect(factors_->data, Op::kLoad)[0].dtype() == dot->activation);
    if (panel)
      setup += static_cast<double>(a.repeats * a.rows * a.steps) *
               (Bits(dot->activation) > 8 ? 2.5
                : a.taps % 4              ? 3
                                          : 0.75) /
               target_.units[0].lanes;
    for (int vectors = 1; vectors <= std::min<int64_t>(kMostVectors, CeilDiv(a.columns, unit.lanes));
         ++vectors) {
      for (int rows = 1; rows <= std::min<int64_t>(kMostRows, a.rows) && Fits(a, unit, dot, rows, vectors);
           ++rows) {
        Tiling tiling = a.tiling;
        tiling.lanes = unit.lanes;
        tiling.vectors = vectors;
        tiling.rows = rows;
        tiling.dot = dot;
        tiling.panel_bytes = panel ? ByteSize(dot->activation, rows * RoundUp(a.steps, dot->depth)) : 0;
        tiling.slides &= !dot;
        tiling.columns_outer =
            !panel && !a.across_window && target_.l2_bytes && weight_bytes_ > target_.l2_bytes / 2;
        const int64_t width = tiling.width();
        const auto band = [&](int64_t height) {
          const double ends =
              a.across_window ? static_cast<double>(height) * (kHorizontalCost + vectors + epilogue_) : 0;
          return static_cast<double>(a.columns / width) * TileCost(a, unit, dot, height, width) +
                 TileCost(a, unit, dot, height, a.columns % width) + ends;
        };
        const int variants = (a.rows % rows ? 2 : 1) * (a.columns % width ? 2 : 1);
        tiling.cost = setup + static_cast<double>(a.repeats) *
                                  (static_cast<double>(a.rows / rows) * band(rows) + band(a.rows % rows));
        tiling.cost = tiling.cost * a.disorder * (1 + 0.004 * variants) +
                      (target_.compact ? tiling.cost / 2 : kCodeCost) * variants * rows * vectors;
        ranked_.push_back(tiling);
      }
    }
  }

  const Target& target_;
  const ComputeOp& op_;
  std::optional<Factors> factors_;
  Indices outputs_;
  Indices axes_;
  Ints extents_;
  Expr store_;
  Exprs addresses_;
  int arithmetic_;
  int epilogue_;
  int64_t weight_bytes_ = 0;
  std::vector<Tiling> ranked_;
};

}  // namespace

std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, bool dots) {
  return CostModel(reduction, target).Rank(dots);
}

std::string Describe(const Tiling& tiling) {
  return Cat(tiling.rows, "x", tiling.width(), " tile",
             tiling.dot         ? Cat(", ", tiling.dot->name)
             : tiling.lanes > 1 ? Cat(", ", tiling.lanes, " lanes")
                                : "",
             tiling.slides ? ", sliding" : "", tiling.columns_outer ? ", columns outermost" : "");
}

int64_t PanelBytes(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  return op && op->tiling ? op->tiling->panel_bytes : 0;
}

bool HasVectorForm(const Expr& e) {
  const auto in_lanes = [](const Expr& value) {
    if (IsFloat(value.dtype())) return value.dtype() == DType::kF32;
    return Bits(value.dtype()) >= 8 &&
           RangeOf(DType::kI32)
               .Contains(value.dtype() == DType::kIndex ? value.range() : RangeOf(value.dtype()));
  };
  const auto half = [](const Expr& value) {
    return value.dtype() == DType::kF16 || value.dtype() == DType::kBF16;
  };
  // A 16-bit float is carried as its encoding.
  if (e.Is(Op::kLoad) || e.Is(Op::kElement) || e.Is(Op::kGuarded) || e.Is(Op::kSelect))
    return in_lanes(e) || half(e);
  if (e.Is(Op::kCast) && half(e.operand(0))) return e.dtype() == DType::kF32;
  if (!in_lanes(e) || !std::ranges::all_of(e.operands(), in_lanes)) return false;
  const bool real = IsFloat(e.dtype());
  switch (e.op()) {
    case Op::kDiv:
      return real;
    case Op::kCast:
      return real || !IsFloat(e.operand(0).dtype()) || Bits(e.dtype()) < 32;
    case Op::kQuantize:
      return Bits(e.dtype()) < 32;
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return Interval{0, 31}.Contains(e.operand(1).range());
    case Op::kMod:
    case Op::kPow:
    case Op::kExpm1:
    case Op::kLog:
    case Op::kLog1p:
    case Op::kState:
    case Op::kRuntime:
      return false;
    default:
      return e.op() < Op::kSin || e.op() > Op::kAtanh;
  }
}

int ArithmeticCost(const Expr& e) {
  int cost = 0;
  for (const Expr& part : Subexpressions({e})) {
    if (part.op() < Op::kAdd || part.op() > Op::kDequantize || part.dtype() == DType::kIndex ||
        part.operand(0).dtype() == DType::kIndex)
      continue;
    if (part.Is(Op::kPow) || (part.op() >= Op::kExp && part.op() <= Op::kAtanh)) {
      cost += 16;
    } else if (part.Is(Op::kDiv) || part.Is(Op::kSqrt) || part.Is(Op::kQuantize)) {
      cost += 6;
    } else if (!(part.Is(Op::kCast) && IsInteger(part.dtype())) &&
               !(part.Is(Op::kSelect) && !part.operand(0).Contains(Op::kLoad))) {
      ++cost;
    }
  }
  return cost;
}

bool CanMerge(const Exprs& roots, const Expr& outer, const Expr& inner) {
  const Expr extent = inner.operand(0);
  const Expr both = Axis(-1, outer.operand(0) * extent);
  return std::ranges::all_of(roots, [&](const Expr& root) {
    return Divisions({Substitute(root, {outer, inner}, {both / extent, both % extent})}).size() <=
           Divisions({root}).size();
  });
}

}  // namespace onnxcc
