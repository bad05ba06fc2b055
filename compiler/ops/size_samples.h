// Reasoning about run-time sizes by trying them. Algebra cannot tell that int(H * (64 / max(H, W))) is at
// most 64, or that H / 2 * 8 / H is 4 once a Reshape has demanded an even H. But sizes are few and bounded,
// so such an expression can be evaluated at all of them, or at a sample that favours the ends and round
// numbers.
//
// What a sample suggests is not proven. Whoever relies on it must also have the run check it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "ir/graph.h"

namespace onnxcc {

// The i64 expression that defines a run-time size of the graph being built, unless it comes from outside.
std::optional<Expr> DefinitionOf(const Expr& symbol);
// The conditions on sizes alone that `node` checks.
Exprs CheckedConditions(const Node& node);
// `e` with each symbol at the end of its range that `end` names. The symbol `except` stays.
Expr AtEnd(const Expr& e, int64_t Interval::*end, const Expr& except = {});
// Whether `e` never falls as a size rises. Then its range() is exact, and there is nothing to try.
bool IsMonotonic(const Expr& e);
bool HasFloats(const Expr& e);

// Points, each of which gives a value to every symbol of some expressions. The expressions load nothing.
class SizeSamples {
 public:
  // Takes all combinations if there are at most `most_points`.
  explicit SizeSamples(const Exprs& expressions, int64_t most_points = 1 << 16);

  // Drops the points where `condition` fails. One that has other symbols is ignored.
  void Keep(const Expr& condition);
  // Drops the points at which a check stops the run before it has computed `x`.
  void KeepReaching(Value x);

  bool is_exhaustive() const { return is_exhaustive_; }
  // Whether enough points are left to conclude anything from them.
  bool IsTelling() const;
  Ints ValuesOf(const Expr& e) const;
  // The range of `e`, with a margin unless all points were tried or it is constant. Needs IsTelling().
  Interval RangeOf(const Expr& e) const;
  // The shortest product of a constant and up to three of `factors` that equals `e` at every point.
  std::optional<Expr> AsProduct(const Expr& e, const Exprs& factors) const;

 private:
  void AddSymbols(const Expr& e, Exprs& free, Exprs& derived) const;
  void Enumerate(const Exprs& symbols);
  void Draw(const Exprs& symbols);

  absl::flat_hash_map<Expr, Ints> columns_;  // The value of each symbol at each point.
  size_t count_ = 1;
  bool is_exhaustive_ = true;
};

}  // namespace onnxcc
