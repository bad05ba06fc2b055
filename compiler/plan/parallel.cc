// Every element of a Compute is independent of the others, so any axis of its result will do. The best is the
// one whose tiles divide most evenly, and of equally good ones the outermost, since each thread then writes
// one stretch of memory.
#include "plan/parallel.h"

#include <algorithm>

#include "analysis/formula.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// A smaller speed-up is not worth starting the threads.
constexpr double kLeastSpeedUp = 1.3;

// An axis is scored by its speed-up, times each of these factors that applies.
constexpr double kInnerLoopFactor = 0.95;    // It applies once for each loop outside the divided one.
constexpr double kBoundedAxisFactor = 0.9;   // The axis may be much shorter than its bound.
constexpr double kSingleRowFactor = 0.5;     // The axis has rows of which a run may have only one.
constexpr double kRepeatedWorkFactor = 0.8;  // See RepeatsWork().

bool IsColumnAxis(const KernelStep& step, int axis) {
  return step.tiling && !step.tiling->rare && axis == step.tiling->vector_axis;
}

// Whether threads that divide this axis would each fill the same scratch, or write the same cache lines.
bool RepeatsWork(const KernelStep& step, int axis, bool innermost) {
  if (!step.tiling) return innermost;
  const bool has_im2col = step.tiling->dot && step.tiling->scratch_bytes > 0;
  return IsColumnAxis(step, axis) ? has_im2col : step.tiling->decodes_once;
}

// The positions along an axis that go to one thread together.
int64_t Granule(const KernelStep& step, const Expr& axis, bool innermost, const Target& target) {
  if (!step.tiling || step.tiling->rare) {
    return innermost ? target.WidestUnit().lanes : CasesAlong(step.node->As<ComputeOp>()->result, axis);
  }
  if (axis.payload() == step.tiling->vector_axis) return step.tiling->width();
  return axis.payload() == step.tiling->row_axis ? step.tiling->rows : 1;
}

}  // namespace

std::optional<Parallel> ChooseParallel(const KernelStep& step, double cycles, int threads,
                                       const Target& target) {
  const Value result = step.node->value();
  const auto most_parts = static_cast<int64_t>(std::min<double>(threads, cycles / target.costs.thread_part));
  // Two threads must not write one byte.
  if (most_parts < 2 || Bits(result.dtype()) < 8) return std::nullopt;

  const Indices whole = Axes(result.shape());
  Indices axes = Part(RegionAxes(AllAxes(*step.node), step.region).axes, 0, result.rank());
  std::erase(axes, 0);  // An axis of extent 1 is the constant 0.
  std::optional<Parallel> best;
  double best_score = 0;
  double depth_factor = 1;
  for (const Expr& axis : axes) {
    const int number = static_cast<int>(axis.payload());
    const bool innermost = axis == axes.back();
    const int64_t tiles = CeilDiv(axis.range().max + 1, Granule(step, whole[number], innermost, target));
    const int64_t parts = std::min(most_parts, tiles);
    const double speed_up = Real(tiles) / Real(CeilDiv(tiles, parts));

    const bool columns = IsColumnAxis(step, number);
    const bool outermost = columns && step.tiling->columns_outer;
    double score = speed_up * (outermost ? 1 / kInnerLoopFactor : depth_factor);
    if (!axis.operand(0).AsInt()) score *= kBoundedAxisFactor;
    if (step.tiling && step.tiling->streaming_vectors > 0 && !columns) score *= kSingleRowFactor;
    if (axes.size() > 1 && RepeatsWork(step, number, innermost)) score *= kRepeatedWorkFactor;
    if (speed_up >= kLeastSpeedUp && score > best_score) {
      best = Parallel{number, static_cast<int>(parts)};
      best_score = score;
    }
    depth_factor *= kInnerLoopFactor;
  }
  return best;
}

}  // namespace onnxcc
