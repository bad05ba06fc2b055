#include "plan/tile_search.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "plan/tile_costs.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int kMostVectors = 8;
constexpr int kMostRows = 16;
// A tile that decodes its weights once packs them for this many vectors, which is what one row wants.
constexpr int kVectorsOfOneRow = 4;
constexpr double kMaxSlowdownForSmallerScratch = 1.4;

class TileSearch {
 public:
  explicit TileSearch(const TilingProblem& problem)
      : problem_(problem), target_(problem.target), costs_(problem) {}

  std::vector<Tiling> Rank() && {
    const std::vector<int> row_axes = RowAxes();
    for (const int column : ColumnAxes()) {
      const bool vectorizes = column != kNoAxis && CanVectorize(Formula().term, problem_.axes[column]);
      for (const int row : row_axes) {
        if (row != kNoAxis && row == column) continue;
        const TileAxes axes = AnalyzeTileAxes(problem_, column, row);
        if (vectorizes) TryVectors(axes);
        if (!axes.across_window) TrySizes(Candidate(axes, target_.ScalarUnit(problem_.op.term.dtype())));
        TryDots(axes);
      }
    }
    if (MayDecodeOnce()) TryDecodingOnce();
    std::ranges::stable_sort(tilings_, {}, &Tiling::cost);
    PreferSmallScratch();
    return std::move(tilings_);
  }

 private:
  // Unlike TilingProblem::op, it has the scales of its blocks.
  const ComputeOp& Formula() const { return *problem_.node.As<ComputeOp>(); }

  bool CanVectorize(const Expr& e, const Expr& axis) const {
    return !VectorObstacle(e, axis, target_).defined();
  }

  // Of tilings that cost the same, the first to be tried wins, so the order of these two lists matters.
  std::vector<int> ColumnAxes() const {
    std::vector<int> axes = {kNoAxis};
    for (int k = 0; k < std::ssize(problem_.axes); ++k) {
      const bool is_innermost_tap = k + 1 == std::ssize(problem_.axes) && !problem_.in_blocks;
      if (problem_.extents[k] > 1 && (k < problem_.rank || is_innermost_tap)) axes.push_back(k);
    }
    return axes;
  }

  std::vector<int> RowAxes() const {
    std::vector<int> axes;
    for (int k = problem_.rank; k-- > 0;) {
      if (problem_.extents[k] > 1) axes.push_back(k);
    }
    axes.push_back(kNoAxis);
    return axes;
  }

  void TryVectors(const TileAxes& axes) {
    for (VectorUnit unit : target_.units) {
      if (unit.lanes == 1) continue;
      // A vector of 64-bit lanes takes two registers.
      if (HasWideLanes(problem_.op.term.dtype()))
        unit = {unit.lanes, unit.registers / 2, 2 * unit.arithmetic_cost, 2 * unit.load_cost};
      TrySizes(Candidate(axes, unit));
    }
  }

  void TryDots(const TileAxes& axes) {
    for (const Dot& dot : target_.dots) {
      if (OperandsSuit(dot) && AxesSuitDots(axes))
        TrySizes(Candidate(axes, dot.lanes == 1 ? target_.integers : target_.WidestUnit(), &dot));
    }
  }

  bool OperandsSuit(const Dot& dot) const {
    if (!problem_.dots) return false;
    const bool weights_suit = (Bits(dot.weight) == 4) == problem_.HasNibbles();
    const bool data_suits = problem_.HasWideData() ? dot.activation == DType::kI16 : !dot.wide_data_only;
    // Weights that come from the run need a packed copy in the arena.
    const bool may_pack = problem_.limits.may_spend_memory || IsFixedFormula(problem_.factors->weight);
    return weights_suit && data_suits && may_pack;
  }

  // The weights must be the same in every row, and the data in every column.
  bool AxesSuitDots(const TileAxes& axes) const {
    const auto& [data, weight] = *problem_.factors;
    const int column = axes.tiling.vector_axis;
    if (axes.across_window || (column == kNoAxis && !AxesUsed(weight, problem_.outputs).empty()))
      return false;
    return !Uses(data, problem_.AxisAt(column)) && !Uses(weight, problem_.AxisAt(axes.tiling.row_axis));
  }

  // Fills in all of a tiling that does not depend on its size.
  TileCandidate Candidate(const TileAxes& axes, const VectorUnit& unit, const Dot* dot = nullptr) const {
    TileCandidate tile{axes, unit};
    Tiling& tiling = tile.tiling;
    tiling.lanes = unit.lanes;
    tiling.dot = dot;
    if (dot) {
      tiling.slides = false;
      tiling.transposes = !IsFixedFormula(problem_.factors->weight);
      tiling.wide_data = problem_.HasWideData();
      const bool unpacks_words = Bits(dot->activation) == 8 || (axes.adjacent_taps && axes.taps % 4 == 0);
      tiling.interleaved = dot->dual_mac && !tiling.wide_data && unpacks_words;
    } else if (unit.lanes == 1) {
      tiling.transposes = false;
    }
    const bool read_columns_once = WeightsOutweighData() || axes.shared_bytes > target_.l2_bytes / 2;
    tiling.columns_outer = read_columns_once && !axes.across_window && !costs_.NeedsIm2col(tile);
    return tile;
  }

  // Whether it is the data that should stay in the cache while the weights go by once.
  bool WeightsOutweighData() const {
    const int64_t weight_bytes = problem_.weight_bytes_per_band;
    const bool data_fits = problem_.data_bytes <= target_.l2_bytes / 2 && weight_bytes > 2 * target_.l1_bytes;
    // Data that goes by only once needs little of the cache, so weights may take somewhat more than half.
    const bool weights_fit = weight_bytes <= target_.l2_bytes * 5 / 8;
    return target_.HasL2Cache() && (data_fits || !weights_fit);
  }

  // Whether each tile has whole pairs of columns. With a bounded number of them, one may start at an odd one.
  bool HasColumnPairs(const Tiling& tiling) const {
    return tiling.vectors % 2 == 0 && problem_.axes[tiling.vector_axis].operand(0).AsInt();
  }

  WeightWord WeightWordFor(const TileCandidate& tile) const {
    if (!tile.UsesDualMacs() || problem_.HasNibbles() || !HasColumnPairs(tile.tiling))
      return WeightWord::kFourTaps;
    return problem_.dots->weights == DotInputs::kFoldableBytes ? WeightWord::kFoldedColumns
                                                               : WeightWord::kTwoColumns;
  }

  void TrySizes(TileCandidate tile) {
    Tiling& tiling = tile.tiling;
    const double copy_cycles = costs_.CopyCycles(tile);
    const bool im2col = costs_.NeedsIm2col(tile);
    const int64_t most_vectors = std::min<int64_t>(kMostVectors, CeilDiv(tile.columns, tile.unit.lanes));
    const int64_t most_rows = std::min<int64_t>(kMostRows, tile.rows);
    for (int vectors = 1; vectors <= most_vectors; ++vectors) {
      tiling.vectors = vectors;
      // A dual MAC finds the nibbles of two columns in one byte.
      if (tile.UsesDualMacs() && problem_.HasNibbles() && !HasColumnPairs(tiling)) continue;
      tiling.packed_columns = tiling.width();
      tiling.weight_word = WeightWordFor(tile);
      for (int rows = 1; rows <= most_rows && costs_.FitsRegisters(tile, rows, vectors); ++rows) {
        tiling.rows = rows;
        if (im2col) tiling.scratch_bytes = Im2colBytes(*tile.dot(), rows, tile.steps);
        tilings_.push_back(costs_.Priced(tile, copy_cycles));
      }
    }
  }

  // See Tiling::decodes_once.
  bool MayDecodeOnce() const {
    if (problem_.decoding <= 0 || !target_.HasL2Cache() || problem_.limits.compact) return false;
    if (!StaticDims(problem_.op.window) || problem_.op.term.dtype() != DType::kF32) return false;
    // 16-bit floats are chosen to save memory, unless the model is so large that a scratch buffer is nothing.
    const auto is_code = [](const Expr& load) { return !IsFloat(load.dtype()) || Bits(load.dtype()) < 16; };
    return problem_.limits.streams_weights ||
           std::ranges::any_of(Collect(FactorsOf(Formula()).value().weight, Op::kLoad), is_code);
  }

  // The product then runs as if its weights were plain floats, so those are priced, and the decoding on top.
  void TryDecodingOnce() {
    const auto [data, weight] = FactorsOf(Formula()).value();
    const Indices used = AxesUsed(weight, problem_.axes);
    const double weights = Real(MostElements(ExtentsOf(used)));
    const GraphBuilder trial;
    ComputeOp plain = Formula();
    plain.term = data * FixedParameter({DType::kF32, ExtentsOf(used)}, "decoded")(used);
    const Node& product = *Compute(problem_.node.value().shape(), plain).node;

    for (Tiling tiling : RankTilings(product, target_, {}, std::nullopt)) {
      const bool has_vectors_and_rows =
          tiling.lanes > 1 && tiling.vector_axis < problem_.rank && tiling.row_axis != kNoAxis;
      if (!has_vectors_and_rows || tiling.transposes) continue;
      const Expr& column = problem_.axes[tiling.vector_axis];
      if (Uses(data, column) || Uses(weight, problem_.axes[tiling.row_axis])) continue;
      tiling.decodes_once = tiling.columns_outer = true;
      tiling.packed_columns = kVectorsOfOneRow * tiling.lanes;
      tiling.scratch_bytes = ByteSize(DType::kF32, MostElements(plain.window) * tiling.width());
      const int lanes = CanVectorize(weight, column) ? tiling.lanes : 1;
      const int operations = ArithmeticCost(weight) + 2;  // With the load and the store.
      const double decoding = weights / lanes * operations * target_.WidestUnit().arithmetic_cost;
      tiling.term_cycles *= 1 + decoding / tiling.cost;
      tiling.cost += decoding;
      if (tiling.scratch_bytes <= target_.l2_bytes / 2) tilings_.push_back(tiling);
    }
  }

  // Puts first the cheapest tiling whose scratch is within the limit, or else the one nearest to the limit.
  // Unless the limit is strict, only those count that are not much slower than the best.
  void PreferSmallScratch() {
    const TilingLimits& limits = problem_.limits;
    auto too_slow = tilings_.end();
    if (!limits.scratch_limit_is_strict) {
      // A tile of one row also fetches about a byte of weights from flash for each cycle.
      const double slowdown = kMaxSlowdownForSmallerScratch * (1 + target_.costs.flash.cycles_per_byte());
      too_slow = std::ranges::upper_bound(tilings_, tilings_[0].cost * slowdown, {}, &Tiling::cost);
    }
    const auto chosen = std::ranges::min_element(tilings_.begin(), too_slow, {}, [&](const Tiling& tiling) {
      return std::max(tiling.scratch_bytes, limits.max_scratch_bytes);
    });
    std::rotate(tilings_.begin(), chosen, chosen + 1);
  }

  const TilingProblem& problem_;
  const Target& target_;
  TileCostModel costs_;
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, const TilingLimits& limits,
                                std::optional<DotInputs> dots) {
  const TilingProblem problem(reduction, target, limits, dots);
  return TileSearch(problem).Rank();
}

}  // namespace onnxcc
