#include "lower/nest.h"

#include <algorithm>
#include <utility>

#include "analysis/formula.h"
#include "ir/shape.h"

namespace onnxcc {

void Nest::Replace(const Exprs& from, const Exprs& to) {
  for (Expr* e : {&store, &result, &term}) *e = Substitute(*e, from, to);
}

KernelContext::KernelContext(const Target& target, const KernelStep& step) : target_(target), step_(step) {
  const auto* op = step.node->As<ComputeOp>();
  const auto* update = step.node->As<UpdateOp>();
  overwrites_ = (update && update->value.Contains(Op::kState)) ||
                (op && std::ranges::any_of(step.inputs, [&](const View& input) {
                   return input.buffer == step.output.buffer && input.offset == step.output.offset;
                 }));
  for (size_t k = 0; k < step.inputs.size(); ++k) {
    const View whole{.strides = step.inputs[k].strides};
    positions_fit_lanes_ &=
        PositionIn(whole, Axes(step.node->inputs[k].shape())).range().max < kIndexLimit / 2;
  }
}

void KernelContext::InheritMark(const Expr& from, const Expr& to) {
  if (IsParallel(from) && to.Is(Op::kAxis)) MarkParallel(to);
}

bool KernelContext::IsParallel(const Expr& axis) const {
  return std::ranges::count(parallel_axes_, axis) > 0;
}

Expr KernelContext::InFirstPart(const Indices& axes) const {
  const bool divided = std::ranges::any_of(axes, [&](const Expr& axis) { return IsParallel(axis); });
  return divided ? Eq(Part(), 0) : Bool(true);
}

bool KernelContext::IsPrefetched(const Expr& pointer) const {
  return Bits(pointer.dtype()) >= 8 && std::ranges::count(prefetched_, pointer) > 0;
}

Expr KernelContext::Scratch(DType type, int64_t elements) {
  if (!scratch_.defined()) scratch_ = Pointer("panel", type, elements);
  return scratch_;
}

void MergeAxes(KernelContext& context, Nest& nest, Indices& axes, const MergeOptions& options) {
  std::erase_if(axes, [](const Expr& axis) { return axis.Is(Op::kConst); });
  for (int64_t k = std::ssize(axes) - 1; k > 0; --k) {
    const Expr outer = axes[k - 1];
    const Expr inner = axes[k];
    if (outer == options.keep || inner == options.keep ||
        !CanMerge({nest.store, nest.result, nest.term}, outer, inner))
      continue;
    const Expr extent = inner.operand(0);
    const Expr both = context.NewAxis(outer.operand(0) * extent);
    nest.Replace({outer, inner}, {both / extent, both % extent});
    axes = With(Without(axes, k), k - 1, both);
    for (const Expr& merged : {outer, inner}) context.InheritMark(merged, both);
    if (options.tracked && (*options.tracked == outer || *options.tracked == inner)) *options.tracked = both;
  }
}

bool IsIndexComparison(const Expr& e) {
  return (e.Is(Op::kLt) || e.Is(Op::kLe)) && e.operand(0).dtype() == DType::kIndex &&
         !e.Contains(Op::kElement);
}

Exprs Comparisons(const Exprs& roots) {
  Exprs found = Subexpressions(roots);
  std::erase_if(found, std::not_fn(IsIndexComparison));
  return found;
}

Expr SlackOf(const Expr& comparison) {
  return comparison.operand(1) - comparison.operand(0) - (comparison.Is(Op::kLt) ? 1 : 0);
}

}  // namespace onnxcc
