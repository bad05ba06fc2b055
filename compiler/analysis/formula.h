// Questions about formulas that several passes ask.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace onnxcc {

// Numbers above those of any formula, for axes in the making.
inline constexpr int kSpareAxes = 1000;

// For each value, the nodes that read it plus the graph results that it is.
using UseCounts = absl::flat_hash_map<Value, int>;
UseCounts CountUses(const Graph& graph);

// Applies `f` to the term and to the result.
ComputeOp MapFormula(ComputeOp op, const std::function<Expr(const Expr&)>& f);
Exprs LoadsOf(const ComputeOp& op);
Indices WindowAxes(const Node& compute);
Indices AllAxes(const Node& compute);  // Those of the output, then those of the window.
// The sum of the accumulator and a bias that `is_known`, if `result` uses the accumulator in no other way.
Expr BiasedSum(const Expr& result, bool (*is_known)(const Expr&));
// Drops, inside each Select, the tests that its condition has already made.
Expr WithoutRepeatedGuards(const Expr& e);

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
// Whether `e` follows from constants and axes alone.
bool IsConstantFormula(const Expr& e);
// Those of `axes` that `e` uses.
Indices AxesUsed(const Expr& e, const Indices& axes);
Shape ExtentsOf(const Indices& axes);

// Whether the formula reads each element of one tensor at the position where it writes it.
bool OnlyCopies(const Shape& shape, const ComputeOp& op);

// Whether a Compute may write each element over the same element of `input`.
bool CanOverwrite(const Node& compute, Value input);
// The number of cases, up to 8, among which a formula chooses by `axis` or by a remainder of it, or else 1.
int64_t CasesAlong(const Expr& e, const Expr& axis);
// The condition of `select(condition, accumulator, ...)` in the result of a rare reduction. See Tiling::rare.
Expr RareCondition(const Expr& result);

// If the formula blends pixels of an image at positions that come from the data, the axis along which they
// stay the same, provided that it fills a vector. With that axis innermost, vectors need no gathers.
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
