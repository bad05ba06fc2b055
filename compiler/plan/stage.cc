#include "plan/stage.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "plan/row_reads.h"
#include "plan/tiling.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Less is not worth a call.
constexpr int64_t kLeastBandBytes = 128;
// In bands up to this tall, an index that is not affine is evaluated row by row.
constexpr int64_t kTallestEnumerated = 8;

bool HasRows(Value tensor) { return Bits(tensor.dtype()) >= 8 && CapacityBytes(tensor) > 0; }

Exprs WithoutWeights(Exprs loads) {
  std::erase_if(loads, [](const Expr& load) { return IsFixed(load.tensor()); });
  return loads;
}

// A rare reduction runs as the map that it mostly is.
bool Reduces(const ComputeOp& op, const Tiling* tiling) {
  return op.term.defined() && !(tiling && tiling->rare);
}

// The rows of the result, unless they all need the whole of an input that is better taken as it comes.
Expr AxisToDivide(const Node& node, const Tiling* tiling, bool whole) {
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
  int64_t held = whole ? 0 : CapacityBytes(result);
  if (along[0].payload() >= result.rank()) {
    // A dot instruction takes the taps in groups that ignore the ends of rows.
    if ((tiling && tiling->dot) || op.term.dtype() == DType::kIndex) return own;
    held += ByteSize(op.term.dtype(), MostElements(result.shape()));
  }
  const bool saves = held + 2 * RowBytes(main.tensor()) <= CapacityBytes(main.tensor());
  return saves || ComesFromRows(main.tensor()) ? along[0] : own;
}

// The rows that the indices `rows` reach while the stage's axis goes through `count` positions from `first`.
Interval Span(const Stage& stage, const Exprs& rows, int64_t first, int64_t count) {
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

Reach ReachOf(const Stage& stage, Value tensor, const Exprs& rows) {
  const auto slope = [&](const Expr& row) {
    return Coefficient(row, stage.axis).value_or(-1).AsInt().value_or(-1);
  };
  const Interval top = Span(stage, rows, 0, 1);
  Reach reach{.tensor = tensor, .offset = top.min};
  if (top.min > -kIndexLimit && top.max < kIndexLimit && slope(rows[0]) >= 0 &&
      std::ranges::count(rows, slope(rows[0]), slope) == std::ssize(rows)) {
    reach.slope = slope(rows[0]);
  }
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

}  // namespace

std::optional<int> RowAxis(Value tensor) {
  const auto found = std::ranges::find_if(tensor.shape(), [](const Expr& dim) { return dim != 1; });
  if (found == tensor.shape().end()) return std::nullopt;
  return static_cast<int>(found - tensor.shape().begin());
}

int64_t RowCount(Value tensor) { return RowAxis(tensor) ? tensor.dim(*RowAxis(tensor)).range().max : 1; }
int64_t RowBytes(Value tensor) { return CapacityBytes(tensor) / RowCount(tensor); }
Expr RowOf(const Expr& load) { return RowAxis(load.tensor()) ? load.operand(*RowAxis(load.tensor())) : 0; }

std::optional<Stage> StageOf(const Node& node, const Tiling* tiling, int64_t height, bool whole) {
  const auto* op = node.As<ComputeOp>();
  if (!op || !HasRows(node.value()) || IsFixed(node.value()) ||
      !std::ranges::all_of(node.inputs, [](Value input) { return IsFixed(input) || HasRows(input); })) {
    return std::nullopt;
  }
  const Value result = node.value();
  const Expr axis = AxisToDivide(node, tiling, whole);
  if (!axis.Is(Op::kAxis) || (tiling && HasPanelsAlong(node, *tiling, axis))) return std::nullopt;
  Stage stage{.node = &node, .axis = axis, .kind = Stage::kReduces, .extent = axis.operand(0).range().max};
  if (axis.payload() < result.rank())
    stage.kind = axis.payload() == RowAxis(result) ? Stage::kStreams : Stage::kScatters;
  if (tiling) stage.tiling = *tiling;
  if (stage.extent <= 0) return std::nullopt;
  const Exprs loads =
      WithoutWeights(stage.kind == Stage::kReduces ? Collect(op->term, Op::kLoad) : LoadsOf(*op));
  int64_t largest = CapacityBytes(result);
  for (const Expr& load : loads) largest = std::max(largest, CapacityBytes(load.tensor()));
  const int64_t most_bands = std::clamp<int64_t>(largest / kLeastBandBytes, 1, kMostBands);
  const int64_t cases = Reduces(*op, tiling) ? 1 : CasesAlong(op->result, axis);
  stage.period = cases < stage.extent ? cases : 1;
  const int64_t periods = CeilDiv(stage.extent, stage.period);
  const int64_t wanted = std::min(periods, height * CeilDiv(periods, most_bands));
  // Equal bands need only one kernel, so a divisor is worth a somewhat lower band.
  stage.height = std::min(stage.extent, stage.period * NearDivisor(periods, wanted));
  if (RowsPerRead(node) > 0) stage.height = RowsPerRead(node);
  stage.bands = CeilDiv(stage.extent, stage.height);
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
