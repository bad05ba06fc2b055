#include "plan/tile_operands.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/tabulate.h"
#include "ir/polynomial.h"
#include "plan/relayout.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Each axis of the result inside the rows makes a tile walk memory out of order, and this much slower.
constexpr double kDisorder = 1.3;
// With fewer rows to share it, transposing an operand costs as much as gathering it.
constexpr int64_t kLeastRowsSharingTranspose = 4;

ComputeOp WithinBlocks(const Node& node) {
  ComputeOp op = *node.As<ComputeOp>();
  if (op.reducer != Reducer::kSum) return op;
  if (const std::optional<BlockSum> blocks = AsBlockSum(op.term, WindowAxes(node))) op.term = blocks->term;
  return op;
}

int DecodingOperations(const std::optional<Factors>& factors, const Target& target) {
  const bool decodes =
      factors && IsFloat(factors->weight.dtype()) && target.HasShuffles() && IsFixedFormula(factors->weight);
  return decodes ? ArithmeticCost(factors->weight) : 0;
}

// Each position along an outer axis that both factors use, such as a group of channels, has its own weights.
int64_t SeparateWeightSets(const Factors& factors, const Indices& outputs) {
  const Indices outer = Part(outputs, 0, std::max<int64_t>(std::ssize(outputs) - 1, 0));
  const Indices used_by_both = AxesUsed(factors.data, AxesUsed(factors.weight, outer));
  return std::max<int64_t>(1, Product(ExtentsOf(used_by_both)).range().max);
}

// In elements. It is 0 also where the distance is not a constant.
int64_t StrideAlong(const Expr& position, const Expr& axis) {
  return Coefficient(position, axis).value_or(0).AsInt().value_or(0);
}

class TileAxesAnalysis {
 public:
  TileAxesAnalysis(const TilingProblem& problem, int column, int row)
      : problem_(problem),
        target_(problem.target),
        column_(problem.AxisAt(column)),
        row_(problem.AxisAt(row)),
        tile_{{.vector_axis = column, .row_axis = row}} {}

  TileAxes Run() && {
    CountPoints();
    for (const Expr& load : Collect(problem_.op.term, Op::kLoad)) {
      if (!AxesUsed(load, problem_.window).empty()) AddOperand(load);
    }
    return std::move(tile_);
  }

 private:
  bool HasColumns() const { return tile_.tiling.vector_axis != kNoAxis; }
  bool HasRows() const { return tile_.tiling.row_axis != kNoAxis; }

  // The outermost of the axes that lowering will merge with that of the rows.
  int FirstRowAxis() const {
    int first = tile_.tiling.row_axis;
    for (int k = first - 1; k >= 0 && k != tile_.tiling.vector_axis; --k) {
      if (problem_.extents[k] == 1) continue;
      if (!CanMerge(problem_.addresses, problem_.axes[k], problem_.axes[first])) break;
      first = k;
    }
    return first;
  }

  void CountPoints() {
    const int column = tile_.tiling.vector_axis;
    const int row = tile_.tiling.row_axis;
    tile_.across_window = column >= problem_.rank;
    tile_.taps = problem_.extents.back();
    tile_.scattered = HasColumns() && !tile_.across_window && Coefficient(problem_.store, column_) != Expr(1);
    const int first_row = FirstRowAxis();
    for (int k = 0; k < std::ssize(problem_.axes); ++k) {
      const int64_t extent = problem_.extents[k];
      if (k == column) {
        tile_.columns = extent;
      } else if (k >= problem_.rank) {
        tile_.steps *= extent;
      } else if (first_row <= k && k <= row) {
        tile_.rows *= extent;
      } else {
        tile_.repeats *= extent;
        if (HasRows() && k > row && extent > 1 && !RereadsCachedData(k)) tile_.disorder *= kDisorder;
      }
    }
  }

  // An axis that only the weights use leaves the data in order.
  bool RereadsCachedData(int axis) const {
    return problem_.factors && !Uses(problem_.factors->data, problem_.axes[axis]) && target_.HasL2Cache();
  }

  void AddOperand(const Expr& load) {
    const Expr position = PositionOf(load);
    const bool fixed = IsFixed(load.tensor());
    TileOperand operand{.by_column = Uses(load, column_), .by_row = Uses(load, row_), .fixed = fixed};
    if (problem_.decoding > 0 && fixed && !tile_.across_window) operand.taps_served = TapsServed(load);

    if (operand.by_column && column_.Is(Op::kAxis) && StrideAlong(position, column_) != 1) {
      ServeStridedColumns(load, operand);
    } else if (operand.by_column && !fixed && problem_.limits.may_spend_memory) {
      tile_.tiling.transposes |= IsWorthPanels(problem_.node, load, tile_.tiling, target_);
    }

    const bool read_by_every_band = !fixed && operand.by_column && !operand.by_row && HasRows();
    if (read_by_every_band && target_.HasL2Cache() && StaticDims(ExtentsOf({row_}))) {
      const Indices used = AxesUsed(load, Joined(problem_.window, {column_}));
      tile_.shared_bytes = ByteSize(load.dtype(), MostElements(ExtentsOf(used)));
    }
    // Weights that differ by row are not packed.
    operand.misses_cache = fixed && operand.by_row && MissesCacheUnpacked(load, position);

    const int64_t tap_stride = StrideAlong(position, problem_.axes.back());
    if (operand.by_row) operand.row_shift = RowShift(position, tap_stride);
    tile_.tiling.slides |= operand.row_shift > 0;

    const bool is_data = !fixed && !(problem_.dots && Uses(problem_.factors->weight, load));
    if (is_data) {
      tile_.adjacent_taps = tap_stride == 1;
      tile_.data_in_place = tile_.adjacent_taps && Proven(InBounds(load.operands(), load.tensor().shape()));
    }
    tile_.operands.push_back(operand);
  }

  double TapsServed(const Expr& load) const {
    const Expr& tap = problem_.window.back();
    const WithoutRepeats own(load, {tap});
    return Uses(load, tap) ? Real(tile_.taps) / Real(own.axes[0].range().max + 1) : Real(tile_.taps);
  }

  // Decides how vectors get an operand whose columns are not adjacent. Weights are packed for free. Another
  // operand is copied in each run, or else gathered.
  void ServeStridedColumns(const Expr& load, TileOperand& operand) {
    const TilingLimits& limits = problem_.limits;
    const WithoutRepeats table(load, Without(problem_.axes, tile_.tiling.vector_axis));
    const bool packed = (operand.fixed || limits.may_transpose) && !operand.by_row &&
                        WorthTabulating(table.formula, Joined(table.axes, {column_}));
    const bool relaid = limits.may_spend_memory && !packed &&
                        IsWorthRelayout(load, column_, ReadsOf(problem_.node, load), target_);
    const bool packing_pays = packed && (operand.fixed || tile_.rows >= kLeastRowsSharingTranspose);
    operand.gathered = !relaid && !packing_pays;
    const std::optional<Expr> stride = Coefficient(PositionOf(load), column_);
    if (!packed && IsPermutedStride(stride, load.dtype(), target_))
      operand.permuted_from = std::abs(stride->payload());
    tile_.tiling.transposes |= (packed || relaid) && !operand.fixed;
    if (operand.gathered || operand.fixed) return;

    // The loads of one tensor share its copy.
    const int64_t sharing =
        std::ranges::count(Collect(problem_.op.term, Op::kLoad), load.tensor(), &Expr::tensor);
    tile_.transposing +=
        target_.costs.transposed_element * Real(MostElements(load.tensor().shape())) / Real(sharing);
  }

  // Whether the weights are large, and a long axis of the window jumps from cache line to cache line.
  bool MissesCacheUnpacked(const Expr& load, const Expr& position) const {
    if (!target_.HasL2Cache() || problem_.weight_bytes <= target_.l2_bytes / 4) return false;
    return std::ranges::any_of(problem_.window, [&](const Expr& tap) {
      return tap.range().max >= kLongestUnrolled &&
             ByteSize(load.dtype(), StrideAlong(position, tap)) > kCacheLineBytes;
    });
  }

  // See TileOperand::row_shift. Rows share loads only across taps that are unrolled.
  int64_t RowShift(const Expr& position, int64_t tap_stride) const {
    if (tap_stride <= 0 || tile_.across_window || tile_.taps > kLongestUnrolled) return 0;
    const int64_t row_stride = StrideAlong(position, row_);
    const bool overlaps =
        row_stride > 0 && row_stride % tap_stride == 0 && row_stride / tap_stride < tile_.taps;
    return overlaps ? row_stride / tap_stride : 0;
  }

  const TilingProblem& problem_;
  const Target& target_;
  Expr column_;
  Expr row_;
  TileAxes tile_;
};

}  // namespace

TilingProblem::TilingProblem(const Node& reduction, const Target& for_target, const TilingLimits& with_limits,
                             std::optional<DotInputs> with_dots)
    : node(reduction),
      target(for_target),
      limits(with_limits),
      dots(with_dots),
      op(WithinBlocks(node)),
      in_blocks(op.term != node.As<ComputeOp>()->term),
      factors(FactorsOf(op)),
      rank(node.value().rank()),
      outputs(Axes(node.value().shape())),
      window(WindowAxes(node)),
      axes(AllAxes(node)),
      extents(Capacities(Joined(node.value().shape(), op.window))),
      store(Flatten(outputs, node.value().shape())),
      addresses{store},
      decoding(DecodingOperations(factors, target)) {
  for (const Expr& load : LoadsOf(op)) {
    addresses.push_back(PositionOf(load));
    addresses.push_back(InBounds(load.operands(), load.tensor().shape()));
  }
  for (const Value input : node.inputs) (IsFixed(input) ? weight_bytes : data_bytes) += CapacityBytes(input);
  weight_bytes_per_band = factors ? weight_bytes / SeparateWeightSets(*factors, outputs) : weight_bytes;
}

TileAxes AnalyzeTileAxes(const TilingProblem& problem, int column, int row) {
  return TileAxesAnalysis(problem, column, row).Run();
}

}  // namespace onnxcc
