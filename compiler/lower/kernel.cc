#include "lower/kernel.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/shape.h"
#include "lower/cleanups.h"
#include "lower/loops.h"
#include "lower/walk.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The range of a table that could hold shift counts, so that its users need no test for larger ones. Other
// tensors get no range, since kernels that differ only in their weights should stay equal.
Interval ElementRange(Value tensor) {
  constexpr Interval kShiftCounts{0, 31};
  const Tensor* table = ConstantOf(tensor);
  if (!table || table->dtype() != DType::kI8 || table->rank() != 1) return {};
  const auto is_count = [&](int64_t x) { return kShiftCounts.min <= x && x <= kShiftCounts.max; };
  return std::ranges::all_of(table->ToInts(), is_count) ? kShiftCounts : Interval{};
}

// The writes of an Update are ordered, but along its innermost axes they often go to distinct elements and do
// not see each other. Returns the first such axis. From there on the writes are a map, which vectorises.
// `guard` is the whole condition of a write.
int64_t FirstIndependentAxis(const UpdateOp& op, const Expr& guard) {
  const Indices axes = Axes(op.domain);
  int64_t first = std::ssize(axes);
  const Exprs reads = Collect(op.value, Op::kState);
  const auto reads_state = [](const Expr& e) { return e.Contains(Op::kState); };
  const auto is_indirect = [&](const Expr& read) {
    return std::ranges::any_of(read.operands(), reads_state);
  };
  if (reads_state(op.guard) || std::ranges::any_of(op.indices, reads_state) ||
      std::ranges::any_of(reads, is_indirect)) {
    return first;
  }
  const auto is_independent = [&](const Expr& axis) {
    if (axis.Is(Op::kConst)) return true;
    const auto moves = [&](const Expr& index) { return Uses(index, axis); };
    if (Uses(guard, axis) || std::ranges::count_if(op.indices, moves) != 1) return false;
    const auto index = std::ranges::find_if(op.indices, moves);
    const bool steps_by_one = !Uses(*index - axis, axis) && AxesUsed(*index, Part(axes, first)).empty();
    // What has been written may be read, but only at the same place along this axis.
    const auto in_step = [&](const Expr& read) {
      return read.operand(index - op.indices.begin()) == *index &&
             std::ranges::count_if(read.operands(), moves) == 1;
    };
    return steps_by_one && std::ranges::all_of(reads, in_step);
  };
  while (first > 0 && is_independent(axes[first - 1])) --first;
  return first;
}

class KernelLowering {
 public:
  KernelLowering(const KernelStep& step, const Target& target)
      : step_(step),
        node_(*step.node),
        context_(target, step),
        output_(Pointer("out", node_.value().dtype())) {
    for (size_t k = 0; k < node_.inputs.size(); ++k) {
      const Value input = node_.inputs[k];
      const bool weights = IsFixed(input);
      pointers_.push_back(Pointer(Cat(weights ? "w" : "x", k), input.dtype(),
                                  weights ? ElementCount(Capacities(input.shape())) : 0,
                                  ElementRange(input)));
      if (std::ranges::count(step.prefetched, step.inputs[k].buffer)) context_.MarkPrefetched(pointers_[k]);
    }
    if (std::ranges::count(step.prefetched, step.output.buffer)) context_.MarkPrefetched(output_);
  }

  LoweredKernel Lower() {
    Statements body = RemoveDeadStores(LowerNode());
    for (const auto pass : {PlaceCursors, OrderLoads, SplitMultiplyAdds, NameTemporaries})
      body = pass(context_, std::move(body));
    return WithParameters(std::move(body));
  }

 private:
  // The kernel takes only the pointers and the sizes that its body uses.
  LoweredKernel WithParameters(Statements body) const {
    const Exprs used = Subexpressions(OperandsOf(body));
    LoweredKernel lowered{.kernel = {.body = std::move(body)}};
    Kernel& kernel = lowered.kernel;
    const auto take = [&](const Expr& pointer, const LoweredKernel::Operand& operand) {
      if (!std::ranges::count(used, pointer)) return;
      kernel.parameters.push_back(pointer);
      lowered.operands.push_back(operand);
      if (pointer == output_ || pointer == context_.scratch()) kernel.written.push_back(pointer);
    };
    take(output_, {step_.output, output_.dtype()});
    Views views = step_.inputs;
    for (const StagedInput& staged : step_.staged) views[staged.input] = staged.copy;
    for (size_t k = 0; k < pointers_.size(); ++k) take(pointers_[k], {views[k], pointers_[k].dtype()});
    if (step_.scratch) take(context_.scratch(), {*step_.scratch, DType::kU8});
    for (const StagedInput& staged : step_.staged) {
      if (std::ranges::count(used, pointers_[staged.input])) CopyFromFlash(staged.input, lowered);
    }
    if (std::ranges::count(used, context_.Part()) > 0) kernel.parts = context_.parts();
    lowered.remarks = context_.remarks();
    std::ranges::copy_if(used, std::back_inserter(kernel.parameters),
                         [](const Expr& e) { return e.Is(Op::kSymbol); });
    return lowered;
  }

  Statements LowerNode() {
    if (const auto* compute = node_.As<ComputeOp>()) return LowerCompute(*compute);
    if (const auto* update = node_.As<UpdateOp>())
      return update->walks_below != 0 ? LowerWalk(*update) : LowerUpdate(*update);
    return LowerSort();
  }

  Statements LowerSort() const {
    const Value keys = node_.inputs[0];
    const Expr row = Axis(0, keys.dim(0));
    const int lanes = context_.target().WidestUnit().lanes;
    const bool vectors = lanes > 1 && keys.dtype() == DType::kI32 && !context_.compact();
    const Exprs arguments = {Address(output_, PositionIn(step_.output, {row, 0, 0})),
                             Min(node_.value().dim(1), keys.dim(1)),
                             Address(pointers_[0], PositionIn(step_.inputs[0], {row, 0})), keys.dim(1)};
    const std::string function = Cat(keys.dtype(), vectors ? Cat("x", lanes) : "", "_sort_least");
    return For(row, {RuntimeCall(function, arguments)});
  }

  // Makes the kernel start by filling the staged copy of an input, which the rest of it reads.
  void CopyFromFlash(int input, LoweredKernel& lowered) const {
    const Expr& copy = pointers_[input];
    const Expr source = Pointer(copy.name() + "_in_flash", copy.dtype());
    Kernel& kernel = lowered.kernel;
    kernel.parameters.push_back(source);
    kernel.written.push_back(copy);
    lowered.operands.push_back({step_.inputs[input], source.dtype()});
    const Exprs arguments = {Address(copy, 0), Address(source, 0), CapacityBytes(node_.inputs[input])};
    kernel.body.insert(kernel.body.begin(), RuntimeCall("copy_words", arguments));
  }

  static Expr At(const Expr& pointer, const View& view, const Indices& indices) {
    // A pointer cannot point into a byte, so for narrower elements the caller has not added the offset.
    return Element(pointer, (Bits(pointer.dtype()) < 8 ? view.offset : 0) + PositionIn(view, indices));
  }

  // Turns loads into guarded reads of flat memory. A guard is decided from the indices as the graph has
  // them, where the ranges of constant tables are known.
  Expr Flattened(const Expr& e) {
    if (!e.Contains(Op::kLoad) && !e.Contains(Op::kState)) return e;
    if (const auto found = flattened_.find(e); found != flattened_.end()) return found->second;
    Exprs operands;
    for (const Expr& operand : e.operands()) operands.push_back(Flattened(operand));
    Expr result;
    if (e.Is(Op::kLoad) || e.Is(Op::kState)) {
      const bool state = e.Is(Op::kState);
      const size_t k = std::ranges::find(node_.inputs, e.tensor()) - node_.inputs.begin();
      const Expr inside = Flattened(InBounds(e.operands(), (state ? node_.value() : e.tensor()).shape()));
      result = Guarded(
          inside, state ? At(output_, step_.output, operands) : At(pointers_[k], step_.inputs[k], operands),
          ConstBits(e.dtype(), 0));
    } else {
      result = WithOperands(e, operands);
    }
    return flattened_[e] = result;
  }

  // The guards are decided for the whole node, where it is plain that an axis stays inside its tensors. Only
  // then is the nest narrowed to the step's region.
  Statements LowerCompute(const ComputeOp& op) {
    const int rank = node_.value().rank();
    const Indices whole = AllAxes(node_);
    const RegionAxes region(whole, step_.region);
    Nest nest{Part(region.axes, 0, rank), At(output_, step_.output, Part(whole, 0, rank)),
              Flattened(op.result),       Part(region.axes, rank),
              Flattened(op.term),         op.reducer};
    nest.Replace(whole, region.positions);
    if (step_.parallel) context_.MarkParallel(region.axes[step_.parallel->axis]);
    if (op.term.defined() && Product(ExtentsOf(nest.window)) == 1)
      nest = {nest.axes, nest.store, Substitute(nest.result, {Accumulator(op.term.dtype())}, {nest.term})};
    if (!nest.term.defined()) return LowerMap(context_, std::move(nest));

    const Tiling tiling = step_.tiling.value_or(Tiling{});
    const auto axis = [&](int number) { return number == kNoAxis ? 0 : region.axes[number]; };
    if (tiling.rare) return LowerRareReduction(context_, std::move(nest), tiling, axis(tiling.vector_axis));
    return LowerReduction(context_, std::move(nest), tiling, axis(tiling.vector_axis), axis(tiling.row_axis));
  }

  Statements LowerUpdate(const UpdateOp& op) {
    Indices indices;
    for (const Expr& index : op.indices) indices.push_back(Flattened(index));
    const Expr store = At(output_, step_.output, indices);
    const Expr writes = Flattened(op.guard && InBounds(op.indices, node_.value().shape()));
    const Indices axes = Axes(op.domain);
    const int64_t first = FirstIndependentAxis(op, writes);
    Statements map = LowerMap(context_, {Part(axes, first), store, Flattened(op.value)});
    return ForAll(Part(axes, 0, first), When(writes, std::move(map)));
  }

  Statements LowerWalk(const UpdateOp& op) {
    const DType type = node_.value().dtype();
    const auto next = [&](const Expr& node) {
      return Cast(DType::kIndex,
                  Flattened(Substitute(op.value, {State(type, op.indices)}, {Cast(type, node)})));
    };
    return LowerWalks(context_, op.indices, At(output_, step_.output, op.indices), op.walks_below, next);
  }

  const KernelStep& step_;
  const Node& node_;
  KernelContext context_;
  Expr output_;
  Exprs pointers_;
  absl::flat_hash_map<Expr, Expr> flattened_;
};

}  // namespace

LoweredKernel LowerKernel(const KernelStep& step, const Target& target) {
  return KernelLowering(step, target).Lower();
}

}  // namespace onnxcc
