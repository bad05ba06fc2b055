#include "plan/tile_costs.h"

#include <algorithm>
#include <cmath>

#include "analysis/arithmetic.h"
#include "analysis/dual_mac.h"
#include "plan/cycles.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int kMostDualMacSums = 8;
// One register points to the data, and one to the weights.
constexpr int kOperandPointers = 2;
// Starting the sum of a block, converting it, and adding it with its scale.
constexpr double kOperationsPerBlock = 3;
// C compilers spill now and then in a loop that needs every register.
constexpr double kSpillsWithoutSlack = 0.2;
// Each variant of a tile adds this share to its cost, which settles ties in favour of less code.
constexpr double kPricePerVariant = 0.004;
// Rows share nothing of a term with more operations than this, and only repeat its code.
constexpr int kLongTerm = 16;
// The share of their trips to flash that is charged for weights which will probably be staged in RAM.
constexpr double kUnstagedRisk = 0.1;

// `e` away from the padding, where lowering leaves out the tests for it.
Expr WithoutEdges(const Expr& e) {
  return e.Is(Op::kSelect) && !e.operand(0).Contains(Op::kLoad) ? WithoutEdges(e.operand(1)) : e;
}

// A contraction accumulates for free, in a multiply-add. Another reduction takes one more operation.
int TermOperations(const TilingProblem& problem) {
  const int accumulating = problem.factors ? 0 : 1;
  return std::max(1, ArithmeticCost(problem.op.term) - problem.decoding + accumulating);
}

}  // namespace

TileCostModel::TileCostModel(const TilingProblem& problem)
    : problem_(problem),
      target_(problem.target),
      costs_(target_.costs),
      term_operations_(TermOperations(problem)),
      data_operations_(problem.factors ? ArithmeticCost(WithoutEdges(problem.factors->data)) : 0),
      epilogue_operations_(ArithmeticCost(problem.op.result) + 1),
      epilogue_extra_cycles_(SlowArithmeticCycles(problem.op.result, target_)),
      epilogue_loads_(std::ssize(Collect(problem.op.result, Op::kLoad))),
      has_narrow_loads_(std::ranges::any_of(Collect(problem.op.term, Op::kLoad),
                                            [](const Expr& load) { return Bits(load.dtype()) < 32; })),
      likely_staged_(!problem.limits.compact &&
                     problem.weight_bytes <= problem.data_bytes + CapacityBytes(problem.node.value())) {}

bool TileCostModel::FitsRegisters(const TileCandidate& tile, int rows, int vectors) const {
  // A block of integers keeps its total beside its sum. One of floats is long enough for the total to wait in
  // memory.
  const bool holds_totals = problem_.in_blocks && !IsFloat(problem_.op.term.dtype());
  const int sums = rows * vectors * (holds_totals ? 2 : 1);
  if (const Dot* dot = tile.dot()) {
    if (dot->dual_mac) return sums <= kMostDualMacSums;
    if (dot->sum_registers) return sums <= *dot->sum_registers;
    const int operands = (rows > 1 ? vectors : 1) + 1;
    return sums + operands + target_.style.spare_registers <= tile.unit.registers;
  }

  // Weights stay in registers only where several rows share them.
  int64_t weights = 1;
  if (rows > 1 && problem_.factors) weights = vectors * (tile.tiling.slides ? tile.taps : 1);
  const auto holds_words = [](const TileOperand& operand) { return operand.taps_served > 1; };
  if (std::ranges::any_of(tile.operands, holds_words)) weights += vectors;
  int64_t data = term_operations_ > 1 ? 2 : 1;
  if (tile.tiling.slides) data = std::min<int64_t>(tile.taps, target_.style.sliding_taps_held) + 1;
  // The smallest tile is allowed even if it spills, so that every reduction has one.
  return rows * vectors == 1 || sums + weights + data <= tile.unit.registers;
}

bool TileCostModel::NeedsIm2col(const TileCandidate& tile) const {
  const Dot* dot = tile.dot();
  if (!dot) return false;
  // The data of blocks is converted once for all columns, when it is packed.
  if (problem_.in_blocks && Bits(dot->activation) == 8) return false;
  const bool reads_in_place = tile.data_in_place && !dot->ReordersData() && tile.taps % dot->depth == 0 &&
                              Collect(problem_.factors->data, Op::kLoad)[0].dtype() == dot->activation;
  return !reads_in_place;
}

// Whether it is a scalar contraction whose order is fixed, so that the rows and columns of a tile are sure to
// share the work on each element of the data.
bool TileCostModel::MultipliesInOrder(const TileCandidate& tile) const {
  return problem_.factors && tile.unit.lanes == 1 && target_.style.load_order != LoadOrder::kAny;
}

double TileCostModel::WeightLoadFactor() const {
  const bool uncached = target_.l1_bytes > 0 && problem_.weight_bytes_per_band > target_.l1_bytes;
  return uncached ? costs_.uncached_load_factor : 1;
}

// What the loads of a step cost beyond one cycle each, on a core whose loads are put in order. `held`
// registers are full throughout, and `streamed` values pass through the others, a run of loads at a time.
double TileCostModel::RegisterPressureCycles(int64_t held, double streamed) const {
  if (target_.style.load_order == LoadOrder::kAny) return 0;
  const double free = Real(target_.style.loop_registers - kOperandPointers - held);
  const double spills = free > 1 ? 0 : 1 - free + kSpillsWithoutSlack;
  return costs_.load_run * std::ceil(streamed / std::max(free, 1.0)) + costs_.spill * spills;
}

// The same for a tile of integers without a dot instruction. It holds its sums and the operand that its rows
// share.
double TileCostModel::ScalarPressureCycles(const TileCandidate& tile, int rows, int vectors) const {
  if (IsFloat(problem_.op.term.dtype())) return 0;
  const int64_t sums = int64_t{rows} * vectors;
  if (tile.tiling.slides) {
    const int64_t shift = std::ranges::max(tile.operands, {}, &TileOperand::row_shift).row_shift;
    const double data = Real((rows - 1) * shift + tile.taps);
    return RegisterPressureCycles(sums + vectors * tile.taps, data) / Real(tile.taps);
  }
  return rows == 1 ? RegisterPressureCycles(sums + 1, vectors) : RegisterPressureCycles(sums + vectors, rows);
}

// The pointers beyond the first that the rows of a dot's data need, because one cannot reach them all.
double TileCostModel::ExtraPointers(const TileCandidate& tile, double rows) const {
  const double span = (rows - 1) * Real(ByteSize(tile.dot()->activation, tile.steps));
  const double reach = Real(target_.displacements.max) - Real(target_.displacements.min);
  return std::min(rows - 1, std::floor(span / reach));
}

double TileCostModel::OperandLoadCycles(const TileCandidate& tile, double rows, double vectors) const {
  const VectorUnit& unit = tile.unit;
  double cycles = 0;
  for (const TileOperand& operand : tile.operands) {
    const double across = operand.by_column ? vectors : 1;
    const double down = operand.by_row ? rows : 1;
    double loads = across * down / operand.taps_served;
    if (operand.row_shift > 0) loads *= ((rows - 1) * Real(operand.row_shift) / Real(tile.taps) + 1) / rows;

    if (MultipliesInOrder(tile) && !operand.fixed) cycles += loads * data_operations_;
    // Weights that differ by row are not packed, so each row needs a pointer and a cache line of its own.
    if (MultipliesInOrder(tile) && operand.fixed && operand.by_row) cycles += loads;
    if (operand.misses_cache) cycles += kCacheLineBytes * costs_.far_byte;

    if (!operand.by_column) {
      cycles += loads * target_.ScalarUnit(problem_.op.term.dtype()).load_cost;
    } else if (operand.permuted_from && unit.lanes > 1) {
      cycles += loads * Real(*operand.permuted_from) * (unit.load_cost + unit.arithmetic_cost);
    } else if (operand.gathered && unit.lanes > 1) {
      cycles += loads * costs_.lane * unit.lanes;
    } else {
      cycles += loads * unit.load_cost * (operand.by_row ? 1 : WeightLoadFactor());
    }
  }
  return cycles;
}

TileCostModel::StepWork TileCostModel::PlainStep(const TileCandidate& tile, int rows, int vectors) const {
  const int operations = MultipliesInOrder(tile) ? 1 : term_operations_;
  return {.loads = OperandLoadCycles(tile, rows, vectors) + ScalarPressureCycles(tile, rows, vectors),
          .arithmetic = vectors * (rows * operations + problem_.decoding) * tile.unit.arithmetic_cost};
}

TileCostModel::StepWork TileCostModel::DotStep(const TileCandidate& tile, int rows, int vectors) const {
  const Dot& dot = *tile.dot();
  const int instructions = dot.InstructionsPerGroup();
  const double operands = rows * dot.activation_cost + vectors * dot.weight_cost * WeightLoadFactor();
  // Where a word of weights serves several instructions, each first picks its part.
  const double unpacking = instructions > 1 ? tile.unit.arithmetic_cost : 0;
  return {.loads = operands * instructions + ExtraPointers(tile, rows) / 2,
          .arithmetic = vectors * (rows * dot.cost + unpacking) * instructions};
}

TileCostModel::StepWork TileCostModel::DualMacStep(const TileCandidate& tile, int rows, int vectors) const {
  const DualMacGroup group(tile.tiling, rows, vectors);
  const int64_t held = int64_t{rows} * vectors + group.held + std::lround(ExtraPointers(tile, rows));
  const double pressure = RegisterPressureCycles(held, group.streamed) * 2 / group.halves_at_once;
  return {.loads = group.loads * tile.unit.load_cost + pressure,
          .arithmetic = group.arithmetic * tile.unit.arithmetic_cost};
}

TileCostModel::StepWork TileCostModel::WorkOfStep(const TileCandidate& tile, int rows, int vectors) const {
  if (tile.UsesDualMacs()) return DualMacStep(tile, rows, vectors);
  return tile.dot() ? DotStep(tile, rows, vectors) : PlainStep(tile, rows, vectors);
}

// A step takes one point of the window, or with a dot instruction one group of taps.
double TileCostModel::StepCycles(const TileCandidate& tile, int rows, int vectors) const {
  const auto [loads, arithmetic] = WorkOfStep(tile, rows, vectors);
  const double loop = tile.dot() || tile.tiling.slides ? costs_.packed_loop_step : costs_.loop_step;
  const double latency = costs_.latency * (tile.dot() ? tile.dot()->InstructionsPerGroup() : 1);
  return std::max({loads, arithmetic, latency}) + costs_.exposed_share * (std::min(loads, arithmetic) + loop);
}

// One tile, whole or partial: its steps, and then its epilogue.
double TileCostModel::TileCycles(const TileCandidate& tile, int64_t rows, int64_t columns) const {
  if (rows == 0 || columns == 0) return 0;
  const VectorUnit& unit = tile.unit;
  const double vectors = Real(CeilDiv(columns, unit.lanes));
  const int64_t steps = tile.dot() ? CeilDiv(tile.steps, tile.dot()->depth) : tile.steps;
  const double summing = Real(steps) * StepCycles(tile, static_cast<int>(rows), static_cast<int>(vectors));
  if (tile.across_window) {
    // Few instruction sets can load part of a vector of narrow elements.
    const int64_t single_lanes = has_narrow_loads_ ? tile.steps * rows * (columns % unit.lanes) : 0;
    return summing + Real(single_lanes) * costs_.partial_narrow_lane;
  }
  // Folded columns take two operations for each pair to come apart.
  const double unfolding = tile.tiling.weight_word == WeightWord::kFoldedColumns ? 1 : 0;
  const double epilogue = (epilogue_operations_ + unfolding) * unit.arithmetic_cost + epilogue_extra_cycles_;
  const double finishing = tile.scattered ? unit.lanes * (epilogue + costs_.lane / 2) : epilogue;
  const int64_t blocks = problem_.in_blocks ? tile.steps / tile.taps : 0;
  const double scaling = Real(blocks) * kOperationsPerBlock * unit.arithmetic_cost;
  return summing + vectors * (Real(rows) * (finishing + scaling) + Real(epilogue_loads_)) + costs_.tile;
}

// All the columns, for some rows.
double TileCostModel::BandCycles(const TileCandidate& tile, int64_t rows) const {
  const int64_t width = tile.tiling.width();
  const double whole_tiles = Real(tile.columns / width) * TileCycles(tile, rows, width);
  const double partial_tile = TileCycles(tile, rows, tile.columns % width);
  const double combining =
      tile.across_window ? Real(rows) * (costs_.combine_lanes + tile.tiling.vectors + epilogue_operations_)
                         : 0;
  return whole_tiles + partial_tile + combining;
}

double TileCostModel::Im2colCycles(const TileCandidate& tile) const {
  const int bits = Bits(tile.dot()->activation);
  double element = costs_.im2col_element;
  if (bits == 8 && tile.taps % 4 == 0) element = costs_.im2col_word;
  if (bits == 16 && tile.tiling.interleaved) element = costs_.im2col_widened;
  const double row = Real(tile.steps) * element / target_.WidestUnit().lanes + costs_.im2col_row;
  return Real(tile.repeats * tile.rows) * row;
}

double TileCostModel::CopyCycles(const TileCandidate& tile) const {
  double cycles = tile.transposing;
  if (NeedsIm2col(tile)) cycles += Im2colCycles(tile);
  // Weights that come from the run are packed by it.
  if (tile.dot() && tile.tiling.transposes) {
    const Indices used = AxesUsed(problem_.factors->weight, problem_.axes);
    cycles += costs_.transposed_element * Real(MostElements(ExtentsOf(used)));
  }
  return cycles;
}

// How often all the weights are read: once for each tile along the axes on which they do not depend.
double TileCostModel::WeightPasses(const TileCandidate& tile) const {
  if (!problem_.factors || problem_.weight_bytes_per_band <= costs_.flash.cache_bytes()) return 1;
  const Expr& weight = problem_.factors->weight;
  double passes = 1;
  for (int k = 0; k < problem_.rank; ++k) {
    if (!Uses(weight, problem_.axes[k])) passes *= Real(problem_.extents[k]);
  }
  const auto shared_by = [&](int axis, int64_t extent, int64_t size) {
    const bool shared = !Uses(weight, problem_.AxisAt(axis)) && !tile.across_window;
    return shared ? Real(extent) / Real(CeilDiv(extent, size)) : 1;
  };
  return passes / shared_by(tile.tiling.row_axis, tile.rows, tile.tiling.rows) /
         shared_by(tile.tiling.vector_axis, tile.columns, tile.tiling.width());
}

// Adds what the flash is worth that the tile's code and the padding of its weights take. A remainder of rows
// or of columns needs another variant of the code.
double TileCostModel::WithPriceOfFlash(const TileCandidate& tile, double cycles) const {
  const Tiling& tiling = tile.tiling;
  const int row_variants = tile.rows % tiling.rows == 0 ? 1 : 2;
  const int column_variants = tile.columns % tiling.width() == 0 ? 1 : 2;
  const int variants = row_variants * column_variants;
  const bool long_term = term_operations_ > kLongTerm && target_.HasL2Cache();
  const int repeated_code = long_term ? kLongTerm * tiling.rows : 0;
  const double padding = Real(RoundUp(tile.columns, tiling.width())) / Real(tile.columns) - 1;
  const double per_accumulator = problem_.limits.compact ? cycles / 2 : costs_.accumulator_code;
  return cycles * (1 + kPricePerVariant * (variants + repeated_code)) +
         costs_.padding_byte * padding * Real(problem_.weight_bytes) +
         per_accumulator * variants * tiling.rows * tiling.vectors;
}

Tiling TileCostModel::Priced(const TileCandidate& tile, double copy_cycles) const {
  Tiling tiling = tile.tiling;
  const double bands = Real(tile.rows / tiling.rows) * BandCycles(tile, tiling.rows) +
                       BandCycles(tile, tile.rows % tiling.rows);
  const double core_cycles = copy_cycles + Real(tile.repeats) * bands;
  const double fetched_bytes = Real(problem_.weight_bytes) * WeightPasses(tile);
  const double terms =
      std::max(1.0, Real(tile.repeats) * Real(tile.rows) * Real(tile.columns) * Real(tile.steps));
  tiling.term_cycles = core_cycles / terms;
  tiling.term_flash_bytes = fetched_bytes / terms;

  const double fetching =
      fetched_bytes * costs_.flash.cycles_per_byte() * (likely_staged_ ? kUnstagedRisk : 1);
  tiling.cost = WithPriceOfFlash(tile, (core_cycles + fetching) * tile.disorder);
  return tiling;
}

}  // namespace onnxcc
