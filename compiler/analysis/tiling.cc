// The cost model. It tries each pair of axes for the columns and rows of a tile, with each vector unit or dot
// instruction, at each size that fits the registers. One step of a tile costs its loads and its arithmetic:
// the larger of the two on a core that overlaps them, else their sum. Partial tiles, epilogues, copies of
// operands and code size are charged too.
#include "analysis/tiling.h"

#include <algorithm>
#include <cmath>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr int kMostVectors = 8;
constexpr int kMostRows = 16;

// In the target's cycles or instructions.
constexpr double kTileCost = 6;         // Of entering and leaving a tile.
constexpr double kHorizontalCost = 10;  // Of combining the lanes of a vector.
constexpr double kLaneCost = 2;         // Of gathering or scattering one lane.
constexpr double kTransposeCost = 1.3;  // Of one element of an operand that is transposed first.
constexpr double kCodeCost = 1.5;       // Of each accumulator in each variant of the tile, once.

// Factors.
constexpr double kUncachedLoad = 2;  // For weights from beyond the first cache.
constexpr double kImperfectOverlap =
    0.15;                           // The part of the cheaper of loads and arithmetic that still shows.
constexpr double kDisorder = 1.3;   // For each axis inside the rows: memory is then walked out of order.
constexpr double kVariant = 0.004;  // For each variant of the tile, to settle ties.
constexpr double kDearestSmallPanel = 1.4;

double Real(int64_t count) { return static_cast<double>(count); }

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
  double transposing = 0;
  double disorder = 1;
  std::vector<Operand> operands;
};

// An arrangement with the instructions that carry it out.
struct Candidate : Arrangement {
  const VectorUnit& unit;
  const Dot* dot;
};

class CostModel {
 public:
  CostModel(const Node& node, const Target& target, Economy economy)
      : target_(target),
        economy_(economy),
        op_(*node.As<ComputeOp>()),
        factors_(FactorsOf(op_)),
        rank_(node.value().rank()),
        outputs_(Axes(node.value().shape())),
        window_(WindowAxes(node)),
        axes_(AllAxes(node)),
        extents_(Capacities(Joined(node.value().shape(), op_.window))),
        store_(Flatten(outputs_, node.value().shape())),
        arithmetic_(std::max(1, ArithmeticCost(op_.term) + (factors_ ? 0 : 1))),
        epilogue_(ArithmeticCost(op_.result) + 1),
        epilogue_loads_(std::ssize(Collect(op_.result, Op::kLoad))) {
    addresses_ = {store_};
    for (const Expr& load : Collect(op_.term, Op::kLoad))
      narrow_ |= target.superscalar && Bits(load.dtype()) < 32;
    for (const Expr& load : LoadsOf(op_)) {
      addresses_.push_back(PositionOf(load));
      addresses_.push_back(InBounds(load.operands(), load.tensor().shape()));
    }
    for (Value input : node.inputs) (IsFixed(input) ? weight_bytes_ : data_bytes_) += CapacityBytes(input);
    // Each position along an axis that the data uses too has weights of its own.
    if (factors_)
      weight_bytes_ /= std::max<int64_t>(
          1, Product(ExtentsOf(AxesUsed(factors_->data, AxesUsed(factors_->weight,
                                                                 Part(outputs_, 0, std::max(rank_ - 1, 0))))))
                 .range()
                 .max);
  }

  std::vector<Tiling> Rank(bool dots) {
    for (int column = -1; column < std::ssize(axes_); ++column) {
      const bool inside_window = column >= rank_ && column + 1 < std::ssize(axes_);
      if (column >= 0 && (extents_[column] <= 1 || inside_window)) continue;
      const bool vectorizes = column >= 0 && Vectorizes(axes_[column]);
      for (int row = rank_ - 1; row >= -1; --row) {
        if (row >= 0 && (row == column || extents_[row] <= 1)) continue;
        const Arrangement a = Arrange(column, row);
        for (const VectorUnit& unit : target_.units) {
          if (unit.lanes == 1 ? !a.across_window : vectorizes) TrySizes({a, unit, nullptr});
        }
        for (const Dot& dot : target_.dots) {
          if (dots && SuitsDot(column, row))
            TrySizes({a, dot.lanes == 1 ? target_.units.back() : target_.units.front(), &dot});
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
      return std::max(t.panel_bytes, economy_.panel_limit);
    });
    std::rotate(ranked_.begin(), chosen, chosen + 1);
  }

  Expr AxisOrNone(int number) const { return number < 0 ? 0 : axes_[number]; }

  bool Vectorizes(const Expr& axis) const {
    const DType type = op_.term.dtype();
    const bool fits_lane =
        type == DType::kF32 || (IsInteger(type) && RangeOf(DType::kI32).Contains(RangeOf(type)));
    return fits_lane && std::ranges::all_of(Subexpressions({op_.term}), [&](const Expr& e) {
             return e.dtype() == DType::kIndex || HasVectorForm(e) || !Uses(e, axis);
           });
  }

  // The weights are the same in every row, and the data in every column.
  bool SuitsDot(int column, int row) const {
    return column < rank_ && (column >= 0 || AxesUsed(factors_->weight, outputs_).empty()) &&
           !Uses(factors_->data, AxisOrNone(column)) && !Uses(factors_->weight, AxisOrNone(row));
  }

  // The outermost of the axes that lowering will merge with `row`.
  int FirstRowAxis(int column, int row) const {
    int first = row;
    for (int k = row - 1; k >= 0 && k != column; --k) {
      if (extents_[k] == 1) continue;
      if (!CanMerge(addresses_, axes_[k], axes_[first])) break;
      first = k;
    }
    return first;
  }

  Arrangement Arrange(int column, int row) const {
    Arrangement a{{.vector_axis = column, .row_axis = row}};
    a.across_window = column >= rank_;
    a.columns = column < 0 ? 1 : extents_[column];
    a.taps = extents_.back();
    a.scattered = column >= 0 && !a.across_window && Coefficient(store_, axes_[column]) != Expr(1);
    const int first_row = FirstRowAxis(column, row);
    for (int k = 0; k < std::ssize(axes_); ++k) {
      if (k == column) continue;
      (k >= rank_ ? a.steps : k >= first_row && k <= row ? a.rows : a.repeats) *= extents_[k];
      if (row >= 0 && k > row && k < rank_ && extents_[k] > 1) a.disorder *= kDisorder;
    }
    for (const Expr& load : Collect(op_.term, Op::kLoad)) {
      if (!AxesUsed(load, window_).empty()) AddOperand(a, load);
    }
    return a;
  }

  void AddOperand(Arrangement& a, const Expr& load) const {
    const Expr column = AxisOrNone(a.tiling.vector_axis);
    const Expr row = AxisOrNone(a.tiling.row_axis);
    const Expr position = PositionOf(load);
    const auto stride = [&](const Expr& axis) {
      return Coefficient(position, axis).value_or(0).AsInt().value_or(0);
    };
    const bool fixed = IsFixed(load.tensor());
    Operand operand{Uses(load, column), Uses(load, row)};
    if (operand.by_column && stride(column) != 1) {
      // Weights are packed for free. Another operand that enough rows share is transposed first.
      operand.gathered = operand.by_row || !WorthTabulating(load, axes_) || (!fixed && a.rows < 4);
      if (!operand.gathered && !fixed)
        a.transposing += kTransposeCost * Real(Product(load.tensor().shape()).range().max);
    }
    const int64_t per_tap = stride(axes_.back());
    if (operand.by_row && per_tap > 0 && !a.across_window && a.taps <= kLongestUnrolled &&
        stride(row) % per_tap == 0 && stride(row) / per_tap < a.taps) {
      operand.row_shift = std::max<int64_t>(stride(row) / per_tap, 0);
      a.tiling.slides |= operand.row_shift > 0;
    }
    if (!fixed) a.in_place = per_tap == 1 && Proven(InBounds(load.operands(), load.tensor().shape()));
    a.operands.push_back(operand);
  }

  // Whether the data of each row is first copied into a panel.
  bool NeedsPanel(const Candidate& c) const {
    return c.dot && !(c.in_place && c.taps % c.dot->depth == 0 &&
                      Collect(factors_->data, Op::kLoad)[0].dtype() == c.dot->activation);
  }

  // Whether it is the data that should stay in the cache while the weights go by once.
  bool WeightsOutweighData() const {
    const bool data_fits = data_bytes_ <= target_.l2_bytes / 2 && weight_bytes_ > 2 * target_.l1_bytes;
    return target_.l2_bytes > 0 && (data_fits || weight_bytes_ > target_.l2_bytes / 2);
  }

  double PanelCost(const Candidate& c) const {
    const bool by_words = Bits(c.dot->activation) == 8 && c.taps % 4 == 0;
    return Real(c.repeats * c.rows * c.steps) * (by_words ? 0.75 : 2.5) / target_.units.front().lanes;
  }

  double LoadCost(const Candidate& c, double rows, double vectors) const {
    const double distance = target_.l1_bytes && weight_bytes_ > target_.l1_bytes ? kUncachedLoad : 1;
    if (c.dot) {
      // Rows that one pointer cannot reach take more pointers, and registers are short.
      const double span = (rows - 1) * Real(ByteSize(c.dot->activation, c.steps));
      const double pointers = target_.microcontroller
                                  ? std::min(rows - 1, std::floor(span / (Real(target_.displacements.max) -
                                                                          Real(target_.displacements.min))))
                                  : 0;
      return rows * c.dot->activation_cost + vectors * c.dot->weight_cost * distance + pointers / 2;
    }
    double cost = 0;
    for (const Operand& operand : c.operands) {
      double count = (operand.by_column ? vectors : 1) * (operand.by_row ? rows : 1);
      if (operand.row_shift > 0) count *= ((rows - 1) * Real(operand.row_shift) / Real(c.taps) + 1) / rows;
      if (!operand.by_column) {
        cost += count * target_.units.back().load_cost;
      } else if (operand.gathered && c.unit.lanes > 1) {
        cost += count * kLaneCost * c.unit.lanes;
      } else {
        cost += count * c.unit.load_cost * (operand.by_row ? 1 : distance);
      }
    }
    return cost;
  }

  double StepCost(const Candidate& c, double rows, double vectors) const {
    const double loads = LoadCost(c, rows, vectors);
    const double arithmetic = rows * vectors * (c.dot ? c.dot->cost : arithmetic_ * c.unit.arithmetic_cost);
    if (!target_.superscalar) return loads + arithmetic + (c.dot || c.tiling.slides ? 1.5 : 1);
    return std::max({loads, arithmetic, Real(target_.latency)}) +
           kImperfectOverlap * (std::min(loads, arithmetic) + 2);
  }

  double TileCost(const Candidate& c, int64_t rows, int64_t columns) const {
    if (rows == 0 || columns == 0) return 0;
    const double vectors = Real(CeilDiv(columns, c.unit.lanes));
    const double sums =
        Real(c.dot ? CeilDiv(c.steps, c.dot->depth) : c.steps) * StepCost(c, Real(rows), vectors);
    // Few instruction sets can load part of a vector of narrow elements.
    if (c.across_window)
      return sums + (narrow_ ? Real(c.steps * rows * (columns % c.unit.lanes)) * kLaneCost : 0);
    const double epilogue = epilogue_ * c.unit.arithmetic_cost;
    const double finish = c.scattered ? c.unit.lanes * (epilogue + kLaneCost / 2) : epilogue;
    return sums + vectors * (Real(rows) * finish + Real(epilogue_loads_)) + kTileCost;
  }

  // All the columns, for some rows.
  double BandCost(const Candidate& c, int64_t rows, int vectors) const {
    const int64_t width = int64_t{vectors} * c.unit.lanes;
    const double ends = c.across_window ? Real(rows) * (kHorizontalCost + vectors + epilogue_) : 0;
    return Real(c.columns / width) * TileCost(c, rows, width) + TileCost(c, rows, c.columns % width) + ends;
  }

  bool Fits(const Candidate& c, int rows, int vectors) const {
    const bool scalar_integer = c.unit.lanes == 1 && !IsFloat(op_.term.dtype());
    const int registers = scalar_integer ? target_.integer_registers : c.unit.registers;
    const int sums = rows * vectors;
    if (c.dot && c.dot->registers) return sums <= c.dot->registers;
    if (c.dot)
      return sums + ((rows > 1 ? vectors : 1) + 1) * c.dot->operand_registers + target_.superscalar <=
             registers;
    const int64_t weights = rows == 1 || !factors_ ? 1 : vectors * (c.tiling.slides ? c.taps : 1);
    // Compilers for larger cores group the taps by sum, and then hold the data of each.
    const int64_t data = c.tiling.slides && target_.superscalar ? std::min<int64_t>(c.taps, 3) + 1
                         : arithmetic_ > 1 || c.tiling.slides   ? 2
                                                                : 1;
    return sums == 1 || sums + weights + data <= registers;
  }

  void TrySizes(const Candidate& c) {
    const bool panel = NeedsPanel(c);
    const double setup = c.transposing + (panel ? PanelCost(c) : 0);
    Tiling tiling = c.tiling;
    tiling.lanes = c.unit.lanes;
    tiling.dot = c.dot;
    tiling.slides &= !c.dot;
    tiling.columns_outer = !panel && !c.across_window && WeightsOutweighData();
    for (int vectors = 1; vectors <= std::min<int64_t>(kMostVectors, CeilDiv(c.columns, c.unit.lanes));
         ++vectors) {
      for (int rows = 1; rows <= std::min<int64_t>(kMostRows, c.rows) && Fits(c, rows, vectors); ++rows) {
        tiling.vectors = vectors;
        tiling.rows = rows;
        tiling.panel_bytes = panel ? ByteSize(c.dot->activation, rows * RoundUp(c.steps, c.dot->depth)) : 0;
        const double bands =
            Real(c.rows / rows) * BandCost(c, rows, vectors) + BandCost(c, c.rows % rows, vectors);
        const double time = (setup + Real(c.repeats) * bands) * c.disorder;
        const int variants = (c.rows % rows ? 2 : 1) * (c.columns % tiling.width() ? 2 : 1);
        tiling.cost = time * (1 + kVariant * variants) +
                      (economy_.compact ? time / 2 : kCodeCost) * variants * rows * vectors;
        ranked_.push_back(tiling);
      }
    }
  }

  const Target& target_;
  Economy economy_;
  const ComputeOp& op_;
  std::optional<Factors> factors_;
  int rank_;
  Indices outputs_;
  Indices window_;
  Indices axes_;
  Ints extents_;
  Expr store_;
  Exprs addresses_;
  int arithmetic_;
  int epilogue_;
  int64_t epilogue_loads_;
  int64_t weight_bytes_ = 0;  // That one band of rows goes through.
  int64_t data_bytes_ = 0;
  bool narrow_ = false;
  std::vector<Tiling> ranked_;
};

}  // namespace

std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, Economy economy, bool dots) {
  return CostModel(reduction, target, economy).Rank(dots);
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

}  // namespace onnxcc
