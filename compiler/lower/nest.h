// A formula over flat memory, and the tools that turn its axes into loops.
#pragma once

#include <functional>
#include <string>

#include "ir/plan.h"
#include "lower/statements.h"
#include "support/text.h"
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

  // These change the formulas, and leave the lists of axes as they are.
  void Replace(const Exprs& from, const Exprs& to);
  void Assume(const Exprs& conditions) { Replace(conditions, Exprs(conditions.size(), Bool(true))); }
};

// How many elements may be read through a pointer, or 0 if that is unknown. Those of weights always know.
inline int64_t ReadableElements(const Expr& pointer) { return pointer.payload(); }

// The state of lowering one kernel: the planner's decisions for it, and the source of fresh axes and names.
class KernelContext {
 public:
  KernelContext(const Target& target, const KernelStep& step);
  const Target& target() const { return target_; }
  // Whether small code matters more than fast code here.
  bool compact() const { return step_.compact; }
  // Whether the kernel writes over one of its inputs.
  bool overwrites() const { return overwrites_; }
  // Whether every position in its inputs fits a lane of 32 bits, with room to spare.
  bool positions_fit_lanes() const { return positions_fit_lanes_; }

  Expr NewAxis(const Expr& extent) { return Axis(next_axis_++, extent); }
  std::string NewName(const std::string& stem) { return stem + std::to_string(next_name_++); }

  // The room that the plan has for an im2col buffer or for decoded weights. The kernel has one at most.
  Expr Scratch(DType type, int64_t elements);
  const Expr& scratch() const { return scratch_; }

  // Threads divide the loop along a parallel axis. An axis that takes the place of one inherits the mark.
  void MarkParallel(const Expr& axis) { parallel_axes_.push_back(axis); }
  void InheritMark(const Expr& from, const Expr& to);
  bool IsParallel(const Expr& axis) const;
  int parts() const { return step_.parallel ? step_.parallel->parts : 1; }
  Expr Part() const { return PartVariable(parts()); }
  // The condition under which to do work along `axes` that cannot be divided: the first thread takes it.
  Expr InFirstPart(const Indices& axes) const;

  // The pointers into the buffers that the plan wants prefetched.
  void MarkPrefetched(const Expr& pointer) { prefetched_.push_back(pointer); }
  bool IsPrefetched(const Expr& pointer) const;

  // Tells the user why the kernel is slower than it might be.
  void Remark(const std::string& text) { AddNew(remarks_, {text}); }
  const Strings& remarks() const { return remarks_; }

 private:
  const Target& target_;
  const KernelStep& step_;
  bool overwrites_;
  bool positions_fit_lanes_ = true;
  int next_axis_ = 100;  // Above the axes of any formula.
  int next_name_ = 0;
  Expr scratch_;
  Indices parallel_axes_;
  Exprs prefetched_;
  Strings remarks_;
};

// The axes that a merge treats specially.
struct MergeOptions {
  Expr keep;                // It is merged with no other.
  Expr* tracked = nullptr;  // If it is merged, it is updated to the axis that absorbed it.
};

// Coalesces loops: joins neighbours in `axes`, which belong to `nest`, wherever every access runs on from one
// to the next. `out[i * 8 + j]` over `i < 4` and `j < 8` becomes `out[k]` over `k < 32`.
void MergeAxes(KernelContext& context, Nest& nest, Indices& axes, const MergeOptions& options = {});

// Whether `e` is `a < b` or `a <= b` of indices that the data does not decide.
bool IsIndexComparison(const Expr& e);
// All such comparisons in `roots`. Most are the edges of padding.
Exprs Comparisons(const Exprs& roots);

// An index that is not negative exactly where such a comparison holds.
Expr SlackOf(const Expr& comparison);

}  // namespace onnxcc
