// A formula over flat memory, and the tools that turn its axes into loops.
#pragma once

#include <functional>
#include <string>

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

// For each point of `axes`: store = result. As in ComputeOp, `result` may use `term` reduced over `window`.
// Loads have become elements of pointers, guarded wherever they might fall outside.
struct Nest {
  Indices axes;
  Expr store;
  Expr result;
  Indices window;
  Expr term;
  Reducer reducer = Reducer::kSum;

  void Replace(const Exprs& from, const Exprs& to);
};

// What the pieces of one kernel share.
class KernelContext {
 public:
  KernelContext(const Target& target, bool compact, bool may_overwrite)
      : target_(target), compact_(compact), may_overwrite_(may_overwrite) {}
  const Target& target() const { return target_; }
  bool compact() const { return compact_; }
  bool may_overwrite() const {
    return may_overwrite_;
  }  // It is a map that may be given the place of an input.
  Expr NewAxis(const Expr& extent) { return Axis(next_axis_++, extent); }
  std::string NewName(const std::string& stem) { return stem + std::to_string(next_name_++); }

  // Room in the arena for the duration of the kernel. There is one piece.
  Expr Scratch(DType type, int64_t elements);
  const Expr& scratch() const { return scratch_; }

 private:
  const Target& target_;
  bool compact_;
  bool may_overwrite_;
  int next_axis_ = 100;  // Above the axes of any formula.
  int next_name_ = 0;
  Expr scratch_;
};

// Joins neighbours in `axes`, which belong to `nest`, wherever all accesses run on from one to the next.
// `keep` is left alone, and `follow` is updated to the axis that absorbed it.
void MergeAxes(KernelContext& context, Nest& nest, Indices& axes, const Expr& keep, Expr& follow);

// The number of cases, up to 8, among which a formula chooses by `axis` or by a remainder of it, or else 1.
int64_t CasesAlong(const Expr& e, const Expr& axis);

// The comparisons of indices in `roots`: the edges of padding, mostly.
Exprs Comparisons(const Exprs& roots);

// Covers `axis` with tiles of `size`. Those at the edges, where `comparisons` come out differently, get code
// of their own, so that the interior has none. A remainder known only at run time goes in steps of `fine`.
using TileBody = std::function<Statements(const Expr& start, const Expr& count)>;
Statements ForTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t fine,
                    const Exprs& comparisons, const TileBody& body);

// Rewrites each run of statements without control flow, nested ones too. A loop or a branch is a run alone.
using RunRewriter = std::function<void(Statements run, Statements& out)>;
Statements ForEachRun(Statements statements, const RunRewriter& rewrite);

}  // namespace onnxcc
