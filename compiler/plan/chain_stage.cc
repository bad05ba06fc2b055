#include "plan/chain_stage.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "plan/row_reads.h"
#include "plan/tiling.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// A band of fewer bytes is not worth a call.
constexpr int64_t kLeastBandBytes = 128;
// In bands up to this tall, an index that is not affine is evaluated row by row.
constexpr int64_t kTallestEnumerated = 8;

bool HasRows(Value tensor) { return Bits(tensor.dtype()) >= 8 && CapacityBytes(tensor) > 0; }

Exprs WithoutWeights(Exprs loads) {
  std::erase_if(loads, [](const Expr& load) { return IsFixed(load.tensor()); });
  return loads;
}

// A rare reduction runs as the map that it mostly is.
bool Reduces(const ComputeOp& op, const std::optional<Tiling>& tiling) {
  return op.term.defined() && !(tiling && tiling->rare);
}

// Bands mostly divide the rows of the result. If each of those needs all the rows of the largest input, as in
// a global pooling, they follow the rows of that input instead, provided that this saves memory.
Expr AxisToDivide(const Node& node, const std::optional<Tiling>& tiling, bool needed_whole) {
  const ComputeOp& op = *node.As<ComputeOp>();
  const Value result = node.value();
  const Indices outputs = Axes(result.shape());
  Expr own = RowAxis(result) ? outputs[*RowAxis(result)] : 0;
  Exprs loads = WithoutWeights(Collect(Reduces(op, tiling) ? op.term : op.result, Op::kLoad));
  std::erase_if(loads, [](const Expr& load) { return load.tensor().node->As<ParameterOp>(); });
  if (loads.empty()) return own;
  const Expr main = std::ranges::max(loads, {}, [](const Expr& e) { return CapacityBytes(e.tensor()); });
  const Indices along = AxesUsed(RowOf(main), Joined(outputs, WindowAxes(node)));
  if (along.empty() || std::ranges::count(along, own)) return own;
  int64_t held = needed_whole ? 0 : CapacityBytes(result);
  if (along[0].payload() >= result.rank()) {
    // A dot instruction takes the taps in groups that ignore the ends of rows.
    if ((tiling && tiling->dot) || op.term.dtype() == DType::kIndex) return own;
    held += ByteSize(op.term.dtype(), MostElements(result.shape()));
  }
  const bool saves = held + 2 * RowBytes(main.tensor()) <= CapacityBytes(main.tensor());
  return saves || ComesFromRows(main.tensor()) ? along[0] : own;
}

// The rows that the indices `rows` reach while the stage's axis goes through `count` positions from `first`.
Interval Span(const ChainStage& stage, const Exprs& rows, int64_t first, int64_t count) {
  const int64_t step = count <= kTallestEnumerated ? 1 : count;
  const Expr within = Axis(static_cast<int>(stage.axis.payload()), step);
  Interval all{kIndexLimit, -kIndexLimit};
  for (const Expr& row : rows) {
    for (int64_t at = first; at < first + count; at += step) {
      const Interval own = Substitute(row, {stage.axis}, {within + at}).range();
      all = {std::min(all.min, std::max(own.min, -kIndexLimit)),
             std::max(all.max, std::min(own.max, kIndexLimit))};
    }
  }
  return all;
}

// The rows by which all the indices move on with each position along `axis`, if they agree and do not go
// back.
std::optional<int64_t> CommonSlope(const Exprs& rows, const Expr& axis) {
  const auto slope_of = [&](const Expr& row) {
    const std::optional<Expr> coefficient = Coefficient(row, axis);
    return coefficient ? coefficient->AsInt() : std::nullopt;
  };
  const std::optional<int64_t> slope = slope_of(rows[0]);
  const bool common = std::ranges::all_of(rows, [&](const Expr& row) { return slope_of(row) == slope; });
  return slope && *slope >= 0 && common ? slope : std::nullopt;
}

Reach ReachOf(const ChainStage& stage, Value tensor, const Exprs& rows) {
  const Interval top = Span(stage, rows, 0, 1);
  Reach reach{.tensor = tensor, .offset = top.min};
  if (top.min > -kIndexLimit && top.max < kIndexLimit) reach.slope = CommonSlope(rows, stage.axis);
  const int64_t count = RowCount(tensor);
  for (int64_t first = 0; first < stage.extent; first += stage.height) {
    const int64_t height = std::min(stage.height, stage.extent - first);
    const Interval read =
        reach.slope ? Interval{top.min + *reach.slope * first, top.max + *reach.slope * (first + height - 1)}
                    : Span(stage, rows, first, height);
    reach.rows.push_back(
        {std::clamp<int64_t>(read.min, 0, count), std::clamp<int64_t>(read.max + 1, 0, count)});
  }
  return reach;
}

// Sets the period, the height and the number of the bands. `height` is as for ChainStageOf().
void CutIntoBands(ChainStage& stage, const Exprs& loads, int64_t height) {
  const Node& node = *stage.node;
  const ComputeOp& op = *node.As<ComputeOp>();
  int64_t largest = CapacityBytes(node.value());
  for (const Expr& load : loads) largest = std::max(largest, CapacityBytes(load.tensor()));
  const int64_t most_bands = std::clamp<int64_t>(largest / kLeastBandBytes, 1, kMostBands);
  const int64_t cases = Reduces(op, stage.tiling) ? 1 : CasesAlong(op.result, stage.axis);
  stage.period = cases < stage.extent ? cases : 1;
  const int64_t periods = CeilDiv(stage.extent, stage.period);
  const int64_t wanted = std::min(periods, height * CeilDiv(periods, most_bands));
  // Equal bands need only one kernel, so a divisor is worth a somewhat lower band.
  stage.height = std::min(stage.extent, stage.period * NearDivisor(periods, wanted));
  if (RowsPerRead(node) > 0) stage.height = RowsPerRead(node);
  stage.bands = CeilDiv(stage.extent, stage.height);
}

}  // namespace

std::optional<int> RowAxis(Value tensor) {
  const auto found = std::ranges::find_if(tensor.shape(), [](const Expr& dim) { return dim != 1; });
  if (found == tensor.shape().end()) return std::nullopt;
  return static_cast<int>(found - tensor.shape().begin());
}

int64_t RowCount(Value tensor) { return RowAxis(tensor) ? tensor.dim(*RowAxis(tensor)).range().max : 1; }
int64_t RowBytes(Value tensor) { return CapacityBytes(tensor) / RowCount(tensor); }
Expr RowOf(const Expr& load) { return RowAxis(load.tensor()) ? load.operand(*RowAxis(load.tensor())) : 0; }

std::optional<ChainStage> ChainStageOf(const Node& node, const Tiling* tiling, int64_t height,
                                       bool needed_whole) {
  const auto* op = node.As<ComputeOp>();
  if (!op || !HasRows(node.value()) || IsFixed(node.value()) ||
      !std::ranges::all_of(node.inputs, [](Value input) { return IsFixed(input) || HasRows(input); })) {
    return std::nullopt;
  }
  const Value result = node.value();
  ChainStage stage{.node = &node};
  if (tiling) stage.tiling = *tiling;
  const Expr axis = stage.axis = AxisToDivide(node, stage.tiling, needed_whole);
  if (!axis.Is(Op::kAxis) || (tiling && HasPanelsAlong(node, *tiling, axis))) return std::nullopt;
  if (axis.payload() >= result.rank()) {
    stage.kind = ChainStage::kReduces;
  } else {
    stage.kind = axis.payload() == RowAxis(result) ? ChainStage::kStreams : ChainStage::kScatters;
  }
  stage.extent = axis.operand(0).range().max;
  if (stage.extent <= 0) return std::nullopt;
  const Exprs loads =
      WithoutWeights(stage.kind == ChainStage::kReduces ? Collect(op->term, Op::kLoad) : LoadsOf(*op));
  CutIntoBands(stage, loads, height);
  for (Value input : node.inputs) {
    Exprs rows;
    for (const Expr& load : loads) {
      if (load.tensor() == input) rows.push_back(RowOf(load));
    }
    if (!rows.empty()) stage.reaches.push_back(ReachOf(stage, input, rows));
  }
  return stage;
}

}  // namespace onnxcc
