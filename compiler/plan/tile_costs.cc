// The cost model. It tries each pair of axes for the columns and rows of a tile, with each vector unit or dot
// instruction, at each size that fits the registers. One step of a tile costs its loads and its arithmetic:
// the larger of the two on a core that overlaps them, else their sum. Partial tiles, epilogues, copies of
// operands, weights that are fetched from flash, and code size are charged too.
#include <algorithm>
#include <cmath>

#include "analysis/arithmetic.h"
#include "analysis/blocks.h"
#include "analysis/dual_mac.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "plan/cycles.h"
#include "plan/relayout.h"
#include "plan/tiling.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int kMostVectors = 8;
constexpr int kMostRows = 16;
constexpr int kMostDualMacSums = 8;
constexpr int kOperandPointers = 2;
// Starting the sum of a block, converting it, and adding it with its scale.
constexpr double kOperationsPerBlock = 3;
// A tile that decodes its weights once packs them for this many vectors, which is what one row wants.
constexpr int kVectorsOfOneRow = 4;
// C compilers spill now and then in a loop that needs every register.
constexpr double kSpillsWithoutSlack = 0.2;

// Factors that say which of two nearly equal tilings to prefer. They are the same on every target.
constexpr double kDisorder = 1.3;   // For each axis inside the rows: memory is then walked out of order.
constexpr double kVariant = 0.004;  // For each variant of the tile, to settle ties.
constexpr int kLongTerm = 16;  // Rows share nothing of a term with more operations, and only repeat its code.
constexpr double kMaxSlowdownForSmallerIm2colBuffer = 1.4;
// The share of their trips to flash that is charged for weights which will probably be staged in RAM.
constexpr double kUnstagedRisk = 0.1;

// `e` away from the padding, where lowering leaves out the tests for it.
Expr WithoutEdges(const Expr& e) {
  return e.Is(Op::kSelect) && !e.operand(0).Contains(Op::kLoad) ? WithoutEdges(e.operand(1)) : e;
}

// How one load of the term varies across the tile.
struct Operand {
  bool by_column;
  bool by_row;
  bool fixed;
  double taps_served = 1;  // By each element: a word or a scale of narrow weights serves several.
  int64_t permuted = 0;    // The vectors from which one is picked, where its elements lie close together.
  bool gathered = false;
  bool misses = false;    // Each step finds it in another line, beyond the second cache.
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
  bool scattered = false;      // Results of one vector are not adjacent.
  bool in_place = false;       // A dot instruction can read the data where it is.
  bool adjacent_taps = false;  // Those of the data, along the innermost axis of the window.
  int64_t shared_bytes =
      0;  // Of an operand of the run that every band of rows reads whole, as it would weights.
  double transposing = 0;
  double disorder = 1;
  std::vector<Operand> operands;
};

// An arrangement with the instructions that carry it out.
struct Implementation : Arrangement {
  VectorUnit unit;
  const Dot* dot;
};

// A reduction as the sum of its blocks sees it.
ComputeOp WithinBlocks(const Node& node) {
  ComputeOp op = *node.As<ComputeOp>();
  if (const auto blocks = op.reducer == Reducer::kSum ? AsBlockSum(op.term, WindowAxes(node)) : std::nullopt)
    op.term = blocks->term;
  return op;
}

// What decoding a narrow weight takes. It is done once for all the rows of a tile.
int DecodingCost(const std::optional<Factors>& factors, const Target& target) {
  const bool decodes = factors && IsFloat(factors->weight.dtype()) && target.shuffles != Shuffles::kNone &&
                       IsFixedFormula(factors->weight);
  return decodes ? ArithmeticCost(factors->weight) : 0;
}

class CostModel {
 public:
  CostModel(const Node& node, const Target& target, TilingLimits limits, DotUse dots)
      : node_(node),
        target_(target),
        costs_(target.costs),
        limits_(limits),
        dots_(dots),
        op_(WithinBlocks(node)),
        in_blocks_(op_.term != node.As<ComputeOp>()->term),
        factors_(FactorsOf(op_)),
        rank_(node.value().rank()),
        outputs_(Axes(node.value().shape())),
        window_(WindowAxes(node)),
        axes_(AllAxes(node)),
        extents_(Capacities(Joined(node.value().shape(), op_.window))),
        store_(Flatten(outputs_, node.value().shape())),
        decoding_(DecodingCost(factors_, target)),
        arithmetic_(std::max(1, ArithmeticCost(op_.term) - decoding_ + (factors_ ? 0 : 1))),
        data_arithmetic_(factors_ ? ArithmeticCost(WithoutEdges(factors_->data)) : 0),
        epilogue_(ArithmeticCost(op_.result) + 1),
        slow_arithmetic_(SlowArithmeticCycles(op_.result, target)),
        epilogue_loads_(std::ssize(Collect(op_.result, Op::kLoad))) {
    addresses_ = {store_};
    for (const Expr& load : Collect(op_.term, Op::kLoad)) narrow_ |= Bits(load.dtype()) < 32;
    for (const Expr& load : LoadsOf(op_)) {
      addresses_.push_back(PositionOf(load));
      addresses_.push_back(InBounds(load.operands(), load.tensor().shape()));
    }
    for (Value input : node.inputs) (IsFixed(input) ? weight_bytes_ : data_bytes_) += CapacityBytes(input);
    all_weight_bytes_ = weight_bytes_;
    may_stage_ = !limits.compact && weight_bytes_ <= data_bytes_ + CapacityBytes(node.value());
    // Each position along an axis that the data uses too has weights of its own.
    if (factors_)
      weight_bytes_ /= std::max<int64_t>(
          1, Product(ExtentsOf(AxesUsed(factors_->data, AxesUsed(factors_->weight,
                                                                 Part(outputs_, 0, std::max(rank_ - 1, 0))))))
                 .range()
                 .max);
  }

  std::vector<Tiling> Rank() {
    for (int column = kNoAxis; column < std::ssize(axes_); ++column) {
      const bool inside_window = column >= rank_ && (column + 1 < std::ssize(axes_) || in_blocks_);
      if (column >= 0 && (extents_[column] <= 1 || inside_window)) continue;
      const bool vectorizes =
          column != kNoAxis && !VectorObstacle(node_.As<ComputeOp>()->term, axes_[column], target_).defined();
      for (int row = rank_ - 1; row >= kNoAxis; --row) {
        if (row >= 0 && (row == column || extents_[row] <= 1)) continue;
        const Arrangement a = Arrange(column, row);
        for (const VectorUnit& unit : target_.units) {
          if (unit.lanes > 1 && vectorizes) TrySizes({a, ForTerm(unit), nullptr});
          if (unit.lanes == 1 && !a.across_window)
            TrySizes({a, target_.ScalarUnit(op_.term.dtype()), nullptr});
        }
        for (const Dot& dot : target_.dots) {
          if (Allows(dot) && SuitsDot(column, row))
            TrySizes({a, dot.lanes == 1 ? target_.integers : target_.units.front(), &dot});
        }
      }
    }
    if (decoding_ > 0 && target_.l2_bytes > 0 && !limits_.compact) TryDecodingOnce();
    std::ranges::stable_sort(ranked_, {}, &Tiling::cost);
    PreferSmallPanel();
    return ranked_;
  }

 private:
  // The product then runs as if its weights were plain floats, so those are what is priced.
  void TryDecodingOnce() {
    const Factors factors = FactorsOf(*node_.As<ComputeOp>()).value();
    const Indices used = AxesUsed(factors.weight, axes_);
    if (!StaticDims(op_.window) || op_.term.dtype() != DType::kF32) return;
    // 16-bit floats are chosen to save memory, unless the model is so large that a scratch buffer is nothing.
    const auto is_code = [](const Expr& load) { return !IsFloat(load.dtype()) || Bits(load.dtype()) < 16; };
    if (!limits_.streams_weights && std::ranges::none_of(Collect(factors.weight, Op::kLoad), is_code)) return;
    const GraphBuilder trial;
    ComputeOp plain = *node_.As<ComputeOp>();
    plain.term = factors.data * FixedParameter({DType::kF32, ExtentsOf(used)}, "decoded")(used);
    const double weights = Real(MostElements(ExtentsOf(used)));
    for (Tiling tiling :
         CostModel(*Compute(node_.value().shape(), plain).node, target_, {}, DotUse::kNone).Rank()) {
      if (tiling.lanes == 1 || tiling.vector_axis >= rank_ || tiling.row_axis == kNoAxis || tiling.transposes)
        continue;
      const Expr& column = axes_[tiling.vector_axis];
      if (Uses(factors.data, column) || Uses(factors.weight, axes_[tiling.row_axis])) continue;
      tiling.decodes_once = tiling.columns_outer = true;
      tiling.packed_columns = kVectorsOfOneRow * tiling.lanes;
      tiling.panel_bytes = ByteSize(DType::kF32, MostElements(op_.window) * tiling.width());
      const int lanes = VectorObstacle(factors.weight, column, target_).defined() ? 1 : tiling.lanes;
      const double decoding =
          weights / lanes * (ArithmeticCost(factors.weight) + 2) * target_.units.front().arithmetic_cost;
      tiling.term_cycles *= 1 + decoding / tiling.cost;
      tiling.cost += decoding;
      if (tiling.panel_bytes <= target_.l2_bytes / 2) ranked_.push_back(tiling);
    }
  }

  // Puts first the cheapest tiling within the panel limit, or the nearest to it that is not much slower.
  void PreferSmallPanel() {
    // A tile of one row also fetches about a byte of weights from flash for each cycle.
    const double slowdown = kMaxSlowdownForSmallerIm2colBuffer * (1 + costs_.flash.byte());
    const auto slow = limits_.panel_at_any_cost
                          ? ranked_.end()
                          : std::ranges::upper_bound(ranked_, ranked_[0].cost * slowdown, {}, &Tiling::cost);
    const auto chosen = std::ranges::min_element(ranked_.begin(), slow, {}, [&](const Tiling& t) {
      return std::max(t.panel_bytes, limits_.max_panel_bytes);
    });
    std::rotate(ranked_.begin(), chosen, chosen + 1);
  }

  Expr AxisOrNone(int number) const { return number < 0 ? 0 : axes_[number]; }

  VectorUnit ForTerm(const VectorUnit& unit) const {
    if (!HasWideLanes(op_.term.dtype())) return unit;
    return {unit.lanes, unit.registers / 2, 2 * unit.arithmetic_cost, 2 * unit.load_cost};
  }

  bool HasWideData() const { return dots_ == DotUse::kWideData || dots_ == DotUse::kWideDataAndNibbles; }
  bool HasNibbles() const { return dots_ == DotUse::kNibbles || dots_ == DotUse::kWideDataAndNibbles; }

  // Weights that come from the run are packed by it.
  bool Allows(const Dot& dot) const {
    return dots_ != DotUse::kNone && (Bits(dot.weight) == 4) == HasNibbles() &&
           (HasWideData() ? dot.activation == DType::kI16 : !dot.wide_data_only) &&
           (limits_.spare_memory || IsFixedFormula(factors_->weight));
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
      // An axis that only the weights use leaves the data in order.
      const bool rereads = factors_ && !Uses(factors_->data, axes_[k]) && target_.l2_bytes > 0;
      if (row >= 0 && k > row && k < rank_ && extents_[k] > 1 && !rereads) a.disorder *= kDisorder;
    }
    for (const Expr& load : Collect(op_.term, Op::kLoad)) {
      if (!AxesUsed(load, window_).empty()) AddOperand(a, load);
    }
    return a;
  }

  double TapsServed(const Expr& load) const {
    const WithoutRepeats own(load, {window_.back()});
    return Uses(load, window_.back()) ? Real(extents_.back()) / Real(own.axes[0].range().max + 1)
                                      : Real(extents_.back());
  }

  // For an operand that vectors do not find adjacent. Weights are packed for free. Another operand is
  // transposed first, which with few rows to share it costs as much as gathering it.
  void PlanCopy(Arrangement& a, const Expr& load, Operand& operand) const {
    const Expr column = axes_[a.tiling.vector_axis];
    const WithoutRepeats table(load, Without(axes_, a.tiling.vector_axis));
    const bool may_copy = operand.fixed || limits_.transposes;
    const bool packed =
        may_copy && !operand.by_row && WorthTabulating(table.formula, Joined(table.axes, {column}));
    const bool relaid =
        limits_.spare_memory && !packed && IsWorthRelayout(load, column, ReadsOf(node_, load), target_);
    operand.gathered = !relaid && (!packed || (!operand.fixed && a.rows < 4));
    if (const auto stride = Coefficient(PositionOf(load), column);
        !packed && IsPermutedStride(stride, load.dtype(), target_))
      operand.permuted = std::abs(stride->payload());
    a.tiling.transposes |= (packed || relaid) && !operand.fixed;
    if (operand.gathered || operand.fixed) return;
    // The loads of one tensor share its copy.
    const auto sharing = std::ranges::count(Collect(op_.term, Op::kLoad), load.tensor(), &Expr::tensor);
    a.transposing += costs_.transposed_element * Real(MostElements(load.tensor().shape())) / Real(sharing);
  }

  void AddOperand(Arrangement& a, const Expr& load) const {
    const Expr column = AxisOrNone(a.tiling.vector_axis);
    const Expr row = AxisOrNone(a.tiling.row_axis);
    const Expr position = PositionOf(load);
    const auto stride = [&](const Expr& axis) {
      return Coefficient(position, axis).value_or(0).AsInt().value_or(0);
    };
    const bool fixed = IsFixed(load.tensor());
    Operand operand{Uses(load, column), Uses(load, row), fixed};
    if (decoding_ > 0 && fixed && !a.across_window) operand.taps_served = TapsServed(load);
    if (operand.by_column && column.Is(Op::kAxis) && stride(column) != 1) {
      PlanCopy(a, load, operand);
    } else if (operand.by_column && !fixed && limits_.spare_memory) {
      a.tiling.transposes |= IsWorthPanels(node_, load, a.tiling, target_);
    }
    if (!fixed && operand.by_column && !operand.by_row && a.tiling.row_axis != kNoAxis &&
        target_.l2_bytes > 0 && StaticDims(ExtentsOf({row}))) {
      a.shared_bytes =
          ByteSize(load.dtype(), MostElements(ExtentsOf(AxesUsed(load, Joined(window_, {column})))));
    }
    // Weights that differ by row are not packed.
    if (fixed && operand.by_row && target_.l2_bytes > 0 && all_weight_bytes_ > target_.l2_bytes / 4) {
      operand.misses = std::ranges::any_of(window_, [&](const Expr& tap) {
        return tap.range().max >= kLongestUnrolled && ByteSize(load.dtype(), stride(tap)) > kCacheLineBytes;
      });
    }
    const int64_t per_tap = stride(axes_.back());
    if (operand.by_row && per_tap > 0 && !a.across_window && a.taps <= kLongestUnrolled &&
        stride(row) % per_tap == 0 && stride(row) / per_tap < a.taps) {
      operand.row_shift = std::max<int64_t>(stride(row) / per_tap, 0);
      a.tiling.slides |= operand.row_shift > 0;
    }
    if (!fixed && !(dots_ != DotUse::kNone && Uses(factors_->weight, load))) {
      a.adjacent_taps = per_tap == 1;
      a.in_place = a.adjacent_taps && Proven(InBounds(load.operands(), load.tensor().shape()));
    }
    a.operands.push_back(operand);
  }

  // Whether the data of each row is first copied into a panel.
  bool NeedsPanel(const Implementation& c) const {
    // The data of blocks is converted once for all columns, when it is packed.
    if (in_blocks_ && c.dot && Bits(c.dot->activation) == 8) return false;
    return c.dot && !(c.in_place && !c.dot->ReordersData() && c.taps % c.dot->depth == 0 &&
                      Collect(factors_->data, Op::kLoad)[0].dtype() == c.dot->activation);
  }

  // Whether it is the data that should stay in the cache while the weights go by once.
  bool WeightsOutweighData() const {
    const bool data_fits = data_bytes_ <= target_.l2_bytes / 2 && weight_bytes_ > 2 * target_.l1_bytes;
    // Data that goes by only once needs little of the cache, so weights may take somewhat more than half.
    const bool weights_fit = weight_bytes_ <= target_.l2_bytes * 5 / 8;
    return target_.l2_bytes > 0 && (data_fits || !weights_fit);
  }

  double PanelCost(const Implementation& c) const {
    double element = costs_.im2col_element;
    if (Bits(c.dot->activation) == 8 && c.taps % 4 == 0) element = costs_.im2col_word;
    if (Bits(c.dot->activation) == 16 && c.tiling.interleaved) element = costs_.im2col_widened;
    return Real(c.repeats * c.rows) *
           (Real(c.steps) * element / target_.units.front().lanes + costs_.im2col_row);
  }

  // Whether it is a scalar contraction whose order is fixed, so that the rows and columns of a tile are sure
  // to share the work on each element of the data.
  bool MultipliesInOrder(const Implementation& c) const {
    return factors_ && c.unit.lanes == 1 && target_.style.load_order != LoadOrder::kAny;
  }

  // What the loads of a step cost beyond one cycle each, on a core whose loads are put in order. `held`
  // registers are full throughout, and `streamed` values pass through the others, a run of loads at a time.
  double RunCost(int64_t held, double streamed) const {
    if (target_.style.load_order == LoadOrder::kAny) return 0;
    const double free = Real(target_.style.loop_registers - kOperandPointers - held);
    const double spills = free > 1 ? 0 : 1 - free + kSpillsWithoutSlack;
    return costs_.load_run * std::ceil(streamed / std::max(free, 1.0)) + costs_.spill * spills;
  }

  // The same for a scalar tile, which holds the operand that its rows share.
  double ScalarRunCost(const Implementation& c, int rows, int vectors) const {
    if (IsFloat(op_.term.dtype())) return 0;
    const int64_t sums = int64_t{rows} * vectors;
    if (!c.tiling.slides) return rows == 1 ? RunCost(sums + 1, vectors) : RunCost(sums + vectors, rows);
    const int64_t shift = std::ranges::max(c.operands, {}, &Operand::row_shift).row_shift;
    return RunCost(sums + vectors * c.taps, Real((rows - 1) * shift + c.taps)) / Real(c.taps);
  }

  // The pointers beyond the first that the rows of a dot's data need, because one cannot reach them all.
  double ExtraPointers(const Implementation& c, double rows) const {
    const double span = (rows - 1) * Real(ByteSize(c.dot->activation, c.steps));
    const double reach = Real(target_.displacements.max) - Real(target_.displacements.min);
    return std::min(rows - 1, std::floor(span / reach));
  }

  double LoadCost(const Implementation& c, double rows, double vectors) const {
    const double distance =
        target_.l1_bytes && weight_bytes_ > target_.l1_bytes ? costs_.uncached_load_factor : 1;
    if (c.dot)
      return (rows * c.dot->activation_cost + vectors * c.dot->weight_cost * distance) *
                 c.dot->InstructionsPerGroup() +
             ExtraPointers(c, rows) / 2;
    double cost = 0;
    for (const Operand& operand : c.operands) {
      double count = (operand.by_column ? vectors : 1) * (operand.by_row ? rows : 1) / operand.taps_served;
      if (operand.row_shift > 0) count *= ((rows - 1) * Real(operand.row_shift) / Real(c.taps) + 1) / rows;
      // Weights that differ by row are not packed, so each row needs a pointer and a cache line of its own.
      if (MultipliesInOrder(c)) cost += count * (operand.fixed ? operand.by_row : data_arithmetic_);
      if (operand.misses) cost += kCacheLineBytes * costs_.far_byte;
      if (!operand.by_column) {
        cost += count * target_.ScalarUnit(op_.term.dtype()).load_cost;
      } else if (operand.permuted > 0 && c.unit.lanes > 1) {
        cost += count * Real(operand.permuted) * (c.unit.load_cost + c.unit.arithmetic_cost);
      } else if (operand.gathered && c.unit.lanes > 1) {
        cost += count * costs_.lane * c.unit.lanes;
      } else {
        cost += count * c.unit.load_cost * (operand.by_row ? 1 : distance);
      }
    }
    return cost;
  }

  double StepCost(const Implementation& c, int rows, int vectors) const {
    double loads = LoadCost(c, rows, vectors) + (c.dot ? 0 : ScalarRunCost(c, rows, vectors));
    const int operations = MultipliesInOrder(c) ? 1 : arithmetic_;
    double arithmetic = vectors * (rows * operations + decoding_) * c.unit.arithmetic_cost;
    if (c.dot) {
      const double unpacking = c.dot->InstructionsPerGroup() > 1 ? c.unit.arithmetic_cost : 0;
      arithmetic = vectors * (rows * c.dot->cost + unpacking) * c.dot->InstructionsPerGroup();
    }
    if (c.dot && c.dot->dual_mac) {
      const DualMacGroup group(c.tiling, rows, vectors);
      const int64_t held = int64_t{rows} * vectors + group.held + std::lround(ExtraPointers(c, rows));
      loads = group.loads * c.unit.load_cost + RunCost(held, group.streamed) * 2 / group.halves_at_once;
      arithmetic = group.arithmetic * c.unit.arithmetic_cost;
    }
    const double loop = c.dot || c.tiling.slides ? costs_.packed_loop_step : costs_.loop_step;
    const double latency = costs_.latency * (c.dot ? c.dot->InstructionsPerGroup() : 1);
    return std::max({loads, arithmetic, latency}) +
           costs_.exposed_share * (std::min(loads, arithmetic) + loop);
  }

  double TileCost(const Implementation& c, int64_t rows, int64_t columns) const {
    if (rows == 0 || columns == 0) return 0;
    const double vectors = Real(CeilDiv(columns, c.unit.lanes));
    const double sums = Real(c.dot ? CeilDiv(c.steps, c.dot->depth) : c.steps) *
                        StepCost(c, static_cast<int>(rows), static_cast<int>(vectors));
    // Few instruction sets can load part of a vector of narrow elements.
    if (c.across_window)
      return sums +
             (narrow_ ? Real(c.steps * rows * (columns % c.unit.lanes)) * costs_.partial_narrow_lane : 0);
    // Folded columns take two operations for each pair to come apart.
    const double unfolding = c.tiling.weight_word == WeightWord::kFoldedColumns ? 1 : 0;
    const double epilogue = (epilogue_ + unfolding) * c.unit.arithmetic_cost + slow_arithmetic_;
    const double finish = c.scattered ? c.unit.lanes * (epilogue + costs_.lane / 2) : epilogue;
    const double scaling =
        in_blocks_ ? Real(c.steps / c.taps) * kOperationsPerBlock * c.unit.arithmetic_cost : 0;
    return sums + vectors * (Real(rows) * (finish + scaling) + Real(epilogue_loads_)) + costs_.tile;
  }

  // All the columns, for some rows.
  double BandCost(const Implementation& c, int64_t rows, int vectors) const {
    const int64_t width = int64_t{vectors} * c.unit.lanes;
    const double ends = c.across_window ? Real(rows) * (costs_.combine_lanes + vectors + epilogue_) : 0;
    return Real(c.columns / width) * TileCost(c, rows, width) + TileCost(c, rows, c.columns % width) + ends;
  }

  bool Fits(const Implementation& c, int rows, int vectors) const {
    const int registers = c.unit.registers;
    // A block of floats is long enough for the totals to wait in memory.
    const int sums = rows * vectors * (in_blocks_ && !IsFloat(op_.term.dtype()) ? 2 : 1);
    if (c.dot && c.dot->dual_mac) return sums <= kMostDualMacSums;
    if (c.dot && c.dot->registers) return sums <= c.dot->registers;
    if (c.dot) return sums + (rows > 1 ? vectors : 1) + 1 + target_.style.spare_registers <= registers;
    const bool holds_words =
        std::ranges::any_of(c.operands, [](const Operand& own) { return own.taps_served > 1; });
    const int64_t weights =
        (rows == 1 || !factors_ ? 1 : vectors * (c.tiling.slides ? c.taps : 1)) + (holds_words ? vectors : 0);
    int64_t data = arithmetic_ > 1 ? 2 : 1;
    if (c.tiling.slides) data = std::min<int64_t>(c.taps, target_.style.sliding_taps_held) + 1;
    return sums == 1 || sums + weights + data <= registers;
  }

  // How often all the weights are read: once for each tile along the axes on which they do not depend.
  double WeightPasses(const Implementation& c) const {
    if (!factors_ || weight_bytes_ <= costs_.flash.cache_bytes()) return 1;
    double passes = 1;
    for (int k = 0; k < rank_; ++k) passes *= Uses(factors_->weight, axes_[k]) ? 1 : Real(extents_[k]);
    const auto reuse = [&](int axis, int64_t extent, int64_t size) {
      return Uses(factors_->weight, AxisOrNone(axis)) || c.across_window
                 ? 1
                 : Real(extent) / Real(CeilDiv(extent, size));
    };
    return passes / reuse(c.tiling.row_axis, c.rows, c.tiling.rows) /
           reuse(c.tiling.vector_axis, c.columns, c.tiling.width());
  }

  // Tiles of a bounded number of columns may start at an odd one.
  WeightWord WeightWordFor(const Implementation& c) const {
    const bool pairs = c.dot && c.dot->dual_mac && !HasNibbles() && c.tiling.vectors % 2 == 0 &&
                       axes_[c.tiling.vector_axis].operand(0).AsInt();
    if (!pairs) return WeightWord::kFourTaps;
    return dots_ == DotUse::kFoldedWeights ? WeightWord::kFoldedColumns : WeightWord::kTwoColumns;
  }

  void Price(Implementation& c, double setup) const {
    Tiling& tiling = c.tiling;
    const int rows = tiling.rows;
    const double bands =
        Real(c.rows / rows) * BandCost(c, rows, tiling.vectors) + BandCost(c, c.rows % rows, tiling.vectors);
    const double core = setup + Real(c.repeats) * bands;
    const double fetched = Real(all_weight_bytes_) * WeightPasses(c);
    const double terms = std::max(1.0, Real(c.repeats) * Real(c.rows) * Real(c.columns) * Real(c.steps));
    tiling.term_cycles = core / terms;
    tiling.term_flash_bytes = fetched / terms;

    const double time =
        (core + fetched * costs_.flash.byte() * (may_stage_ ? kUnstagedRisk : 1)) * c.disorder;
    const int variants = (c.rows % rows ? 2 : 1) * (c.columns % tiling.width() ? 2 : 1);
    const double padding = Real(RoundUp(c.columns, int64_t{tiling.width()})) / Real(c.columns) - 1;
    const int repeats = arithmetic_ > kLongTerm && target_.l2_bytes > 0 ? kLongTerm * rows : 0;
    tiling.cost = time * (1 + kVariant * (variants + repeats)) +
                  costs_.padding_byte * padding * Real(all_weight_bytes_) +
                  (limits_.compact ? time / 2 : costs_.accumulator_code) * variants * rows * tiling.vectors;
  }

  void TrySizes(Implementation c) {
    const bool panel = NeedsPanel(c);
    Tiling& tiling = c.tiling;
    tiling.lanes = c.unit.lanes;
    tiling.dot = c.dot;
    tiling.slides &= !c.dot;
    tiling.transposes = c.dot ? !IsFixedFormula(factors_->weight) : tiling.transposes && c.unit.lanes > 1;
    tiling.columns_outer =
        !panel && !c.across_window && (WeightsOutweighData() || c.shared_bytes > target_.l2_bytes / 2);
    tiling.wide_data = c.dot && HasWideData();
    tiling.interleaved = c.dot && c.dot->dual_mac && !HasWideData() &&
                         (Bits(c.dot->activation) == 8 || (c.adjacent_taps && c.taps % 4 == 0));
    double setup = c.transposing + (panel ? PanelCost(c) : 0);
    if (c.dot && tiling.transposes)
      setup += costs_.transposed_element * Real(MostElements(ExtentsOf(AxesUsed(factors_->weight, axes_))));
    for (int vectors = 1; vectors <= std::min<int64_t>(kMostVectors, CeilDiv(c.columns, c.unit.lanes));
         ++vectors) {
      // A byte holds two columns, and tiles of a bounded number of them may start at an odd one.
      const bool pairs_columns = c.dot && c.dot->dual_mac && HasNibbles();
      if (pairs_columns && (vectors % 2 != 0 || !axes_[tiling.vector_axis].operand(0).AsInt())) continue;
      tiling.vectors = vectors;
      tiling.packed_columns = tiling.width();
      tiling.weight_word = WeightWordFor(c);
      for (int rows = 1; rows <= std::min<int64_t>(kMostRows, c.rows) && Fits(c, rows, vectors); ++rows) {
        tiling.rows = rows;
        tiling.panel_bytes = panel ? ByteSize(c.dot->activation, rows * RoundUp(c.steps, c.dot->depth)) : 0;
        Price(c, setup);
        ranked_.push_back(tiling);
      }
    }
  }

  const Node& node_;
  const Target& target_;
  const Costs& costs_;
  TilingLimits limits_;
  DotUse dots_;
  ComputeOp op_;
  bool in_blocks_;  // See analysis/blocks.h.
  std::optional<Factors> factors_;
  int rank_;
  Indices outputs_;
  Indices window_;
  Indices axes_;
  Ints extents_;
  Expr store_;
  Exprs addresses_;
  int decoding_;
  int arithmetic_;
  int data_arithmetic_;  // The part of it that is done once for each element of a contraction's data.
  int epilogue_;
  double slow_arithmetic_;  // Of the epilogue.
  int64_t epilogue_loads_;
  int64_t weight_bytes_ = 0;  // That one band of rows goes through.
  int64_t all_weight_bytes_ = 0;
  int64_t data_bytes_ = 0;
  bool may_stage_ = false;
  bool narrow_ = false;
  std::vector<Tiling> ranked_;
};

}  // namespace

std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, TilingLimits limits,
                                DotUse dots) {
  return CostModel(reduction, target, limits, dots).Rank();
}

}  // namespace onnxcc
