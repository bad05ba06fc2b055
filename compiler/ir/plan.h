// The Plan says when and where each node of a Graph is computed: the buffers, the order, the register tiles,
// the groups of kernels that share loops, and the loops that threads divide. plan/ makes every one of these
// choices. lower/ turns them into loops and makes none.
//
// plan/print.h describes the text of a Plan.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/buffers.h"
#include "ir/graph.h"
#include "ir/program.h"

namespace onnxcc {

struct Dot;  // An instruction of the target. See target/target.h.

// Where a tensor's elements are. Element [i...] is at `offset + sum(i * strides) - skipped` in the buffer.
// A kernel gets a pointer to `offset`, so kernels that differ only in their offsets share one function.
struct View {
  int buffer = 0;
  Expr offset = 0;
  Exprs strides;
  // The elements that would come before the pointer, where the buffer holds only a tile or a few rows.
  Expr skipped = 0;
  bool operator==(const View&) const = default;
};
using Views = std::vector<View>;

// The axes of a formula are numbered as in ComputeOp: first those of the result, then those of the window.
inline constexpr int kNoAxis = -1;

// The longest axis of a window that is unrolled.
inline constexpr int64_t kLongestUnrolled = 7;

// What one word of the weights of a dual-MAC dot holds. See analysis/dual_mac.h.
enum class WeightWord : uint8_t {
  kFourTaps,       // Of one column.
  kTwoColumns,     // Two taps of each.
  kFoldedColumns,  // The same, as two 16-bit numbers of the form `even + 256 * odd`.
};

// How a reduction runs: a tile of accumulators stays in registers while the window goes by. The tile has
// `rows` positions along `row_axis`, times `vectors` vectors along `vector_axis`. That may be the innermost
// axis of the window, whose lanes are combined at the end.
struct Tiling {
  int vector_axis = kNoAxis;
  int lanes = 1;
  int vectors = 1;
  int row_axis = kNoAxis;
  int rows = 1;
  // The columns in one panel of the packed weights. It is a multiple of `lanes`.
  int packed_columns = 1;
  // The innermost axis of the window is unrolled, so that neighbouring rows of the tile share their loads.
  bool slides = false;
  // The loop over columns encloses the loop over rows, so weights too large for the cache are read only once.
  bool columns_outer = false;
  // An operand that is no weight is first copied into a layout in which vectors find its elements adjacent.
  bool transposes = false;
  // Narrow weights are decoded once for each tile of columns, into a scratch buffer that all rows then read.
  bool decodes_once = false;
  // The result is `select(condition, accumulator, shortcut)`, and the condition seldom holds. So the kernel
  // is the elementwise shortcut, and the reduction runs only where it is needed.
  bool rare = false;
  // If this is positive, a run with a single row takes tiles of so many vectors, across several panels, and
  // prefetches the weights. See plan/streaming.h.
  int streaming_vectors = 0;
  const Dot* dot = nullptr;  // The dot-product instruction that the tile uses, if any.
  bool wide_data = false;    // The dot's data has 16 bits, and is not only widened to them.
  WeightWord weight_word = WeightWord::kFourTaps;
  // A dual MAC finds each four taps in the order 0, 2, 1, 3, which is how the bytes of a word unpack.
  bool interleaved = false;
  // The size of the scratch buffer, which holds im2col patches or decoded weights. In a KernelStep it is
  // exact.
  int64_t scratch_bytes = 0;

  double cost = 0;  // What tilings are ranked by: the target's cycles, with a price on the size of the code.
  // The average for one term of the reduction: the core's cycles, and the bytes that are fetched from flash.
  double term_cycles = 0;
  double term_flash_bytes = 0;

  int width() const { return lanes * vectors; }
};

// The positions [start, start + count) of one axis.
struct AxisRange {
  int axis;
  Expr start;
  Expr count;
};
// The part of a formula's domain that one call computes. An axis that is not listed is whole.
using Region = std::vector<AxisRange>;

// Threads divide the tiles along one axis of the result, each taking a stretch of them.
struct Parallel {
  int axis;
  int parts;
};

// An input that the kernel first copies from flash to the arena, and then reads there.
struct StagedInput {
  int input;
  View copy;
};

// One call of the kernel of a Compute, a Sort or an Update. An Update finds its initial tensor in `output`.
struct KernelStep {
  const Node* node;
  Views inputs;  // One for each input of the node.
  View output;
  Region region;
  std::optional<Tiling> tiling;  // Without one, a reduction is a plain scalar loop.
  std::optional<View>
      scratch;  // See Tiling::scratch_bytes. It counts bytes, and each thread has its own part.
  std::vector<Tiling> variant_tilings;  // For each of Target::variants but the first, which has `tiling`.
  std::vector<StagedInput> staged;
  std::optional<Parallel> parallel;
  bool compact = false;         // Small code: fewer unrolled steps, no peeled reductions, no prefetches.
  std::vector<int> prefetched;  // The buffers that are unlikely to be in the cache.
  KernelSummary summary;
};

// A call of outside code, on dense tensors.
struct CallStep {
  const Node* node;
  Views inputs;
  Views outputs;
  std::optional<View> scratch;
  KernelSummary summary;
};

// Defines a run-time size. See SizeOp.
struct SizeStep {
  Expr symbol;
  View value;
};

// Stops the run unless a condition holds.
struct CheckStep {
  View condition;
  RunError error;
};

// A group of kernels that run a tile of independent rows at a time, each taking the tile from those before
// it. Attention is such a group, with one loop over its heads and one over its queries.
struct TileStep {
  struct Loop {
    Expr counter;  // It counts tiles. The regions and the views of the stages depend on it.
    Expr tiles;
  };

  std::vector<Loop> loops;  // The outermost is first.
  std::vector<KernelStep> stages;
  std::vector<int> tile_buffers;  // These hold one tile each, so nothing in them outlives a trip.
};

// A group of kernels that take turns, each computing a band of rows, while the rows that are still needed
// slide through one workspace. The order and the addresses are a table, worked out when compiling.
struct ChainStep {
  // The kernel for those bands of one stage that have the same height.
  struct Band {
    KernelStep kernel;
    Exprs variables;  // The symbols of its region and its views that change from turn to turn.
    Expr guard;       // False in the turns whose rows lie past a run-time size.
    // Where the stage's result leaves the chain: how many of these turns it needs at the run's sizes.
    std::optional<Expr> turns_needed;
  };
  // Bytes of the workspace that are moved to make room.
  struct Move {
    int64_t to;
    int64_t from;
    int64_t bytes;
  };
  struct Turn {
    std::vector<Move> moves;  // They come before the kernel.
    int band;                 // An index into `bands`.
    Ints values;              // The value of each of the band's variables.
  };

  int workspace;
  std::vector<Band> bands;
  std::vector<Turn> turns;
};

struct PlanStep;
using PlanSteps = std::vector<PlanStep>;

struct IfStep {
  View condition;
  PlanSteps then_steps;
  PlanSteps else_steps;
};

// See LoopOp. The body ends with the copies, if any, that put its results in the places of the carried
// tensors.
struct LoopStep {
  Expr counter;
  Expr trips;
  std::optional<View> condition;
  PlanSteps body;
};

struct PlanStep
    : std::variant<KernelStep, CallStep, SizeStep, CheckStep, TileStep, ChainStep, IfStep, LoopStep> {
  using variant::variant;
};

struct Plan : BufferLayout {
  PlanSteps steps;
  std::vector<Graph> graphs;  // They own the nodes that the steps point to.
};

// Calls the overload of `visitor` that takes this kind of step.
template <typename Visitor>
decltype(auto) VisitStep(const PlanStep& step, Visitor&& visitor) {
  return std::visit(std::forward<Visitor>(visitor), static_cast<const PlanStep::variant&>(step));
}

// Visits the kernels in the order of the code, those inside groups, branches and loops too.
void ForEachKernel(const PlanStep& step, const std::function<void(const KernelStep&)>& visit);
void ForEachKernel(const PlanSteps& steps, const std::function<void(const KernelStep&)>& visit);

// Whether the elements lie as they would in a row-major array of this shape.
bool IsDense(const View& view, const Shape& shape);
// Where the element at `indices` lies, counted from the view's offset.
Expr PositionIn(const View& view, const Indices& indices);

// The axes of a node's formula within a region, and the positions in the whole that they stand for.
struct RegionAxes {
  RegionAxes(const Indices& whole, const Region& region);
  Indices axes;
  Indices positions;
};

}  // namespace onnxcc
