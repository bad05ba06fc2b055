// Questions about formulas that several passes ask.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace onnxcc {

// Axis numbers from here on belong to no formula, so a rewrite can use them for temporary axes.
inline constexpr int kSpareAxes = 1000;

// For each value, how often it is an input of a node or a result of a graph. Regions are included.
using UseCounts = absl::flat_hash_map<Value, int>;
UseCounts CountUses(const Graph& graph);

// Applies `f` to the term and to the result.
ComputeOp MapFormula(ComputeOp op, const std::function<Expr(const Expr&)>& f);
// Replaces each load of `e` by `f(load)`. The loads inside indices are replaced first.
Expr MapEachLoad(const Expr& e, const std::function<Expr(const Expr& load)>& f);
// Replaces the loads of the `chosen` tensors by their formulas. See ElementOf().
Expr InlineLoadsOf(const Expr& e, const std::function<bool(Value)>& chosen);
// The formula of the tensor that `e` loads. Null, unless `e` is a load of a Compute without a reduction.
const ComputeOp* ElementwiseFormulaBehind(const Expr& e);
// The loads of the term, and then those of the result.
Exprs LoadsOf(const ComputeOp& op);
Indices WindowAxes(const Node& compute);
Indices AllAxes(const Node& compute);  // Those of the output, then those of the window.
// Finds `accumulator + bias` in an epilogue, for a bias that `is_known`. The answer is undefined if there is
// no such sum, or if the epilogue uses the accumulator in another way too.
Expr BiasedSum(const Expr& result, bool (*is_known)(const Expr&));
// Drops, inside each Select, the tests that its condition has already made.
Expr WithoutRepeatedGuards(const Expr& e);

// Zero padding is written `select(test, element, 0)`, perhaps nested, with tests of positions only. These
// give the element inside, which is `e` itself if it is not padded, and the tests from the outermost on.
Expr UnpaddedElement(const Expr& e);
Exprs PaddingTests(const Expr& e);
// Whether an index is the same at every point of its formula, and does not come from the data.
bool IsUniformIndex(const Expr& index);

// Where a load reads, counted in elements of its dense tensor.
Expr PositionOf(const Expr& load);
// Whether `load` reads, at each point of `shape`, the element with the same row-major position.
bool ReadsInOrder(const Expr& load, const Shape& shape);
// The divisions and remainders of indices: what keeps an address from being affine.
Exprs Divisions(const Exprs& roots);
// The factor by which `axis` can be split to remove one of them, or 1.
int64_t SplitFactor(const Exprs& roots, const Expr& axis);
// Whether `outer` and `inner` can be walked as one axis without dividing it again in `roots`.
bool CanMerge(const Exprs& roots, const Expr& outer, const Expr& inner);

inline bool IsBasicArithmetic(const Expr& e) {
  return e.Is(Op::kAdd) || e.Is(Op::kSub) || e.Is(Op::kMul) || e.Is(Op::kDiv);
}
// Whether the float arithmetic of `e` shares its parts so often that a matcher must not walk it as a tree.
// Forty rounds of `x = x + x` are forty operations, but a tree of 2^40.
bool IsTooLargeAsTree(const Expr& e);
// Whether `e` follows from constants and axes alone.
bool IsConstantFormula(const Expr& e);
// Those of `axes` that `e` uses.
Indices AxesUsed(const Expr& e, const Indices& axes);
// The extent of each axis. The constant 0 stands for an axis of extent 1.
Shape ExtentsOf(const Indices& axes);

// Whether the formula reads each element of one tensor at the position where it writes it.
bool OnlyCopies(const Shape& shape, const ComputeOp& op);

// Whether a Compute may write each element over the same element of `input`.
bool CanOverwrite(const Node& compute, Value input);
// The number of cases, up to 8, among which a formula chooses by `axis` or by a remainder of it, or else 1.
int64_t CasesAlong(const Expr& e, const Expr& axis);
// The condition of `select(condition, accumulator, ...)` in the result of a rare reduction. See Tiling::rare.
Expr RareCondition(const Expr& result);

// For a formula that samples an image at positions from the data, as GridSample does, this finds the
// channels: an axis along which the positions stay the same, and that is long enough to fill a vector. With
// that axis innermost, vectors need no gathers.
std::optional<int64_t> SampledChannels(const ComputeOp& op, const Shape& shape);

// The two factors of a contraction. Where one is fixed between runs, that is `weight`.
struct Factors {
  Expr data;
  Expr weight;
};
std::optional<Factors> FactorsOf(const ComputeOp& op);

// The multiply-accumulates of a contraction at its bounds, else 0; and their sum over a graph. Nested
// loops can ask for any number, so the count stops at kMostMacs.
inline constexpr int64_t kMostMacs = 1'000'000'000'000'000'000;
int64_t MacsOf(const Node& node);
int64_t MacsOf(const Graph& graph);

}  // namespace onnxcc
