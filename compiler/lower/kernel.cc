#include "lower/kernel.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/storage.h"
#include "ir/shape.h"
#include "lower/loops.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Whether a table holds shift counts, so that its users need no test for larger ones.
Interval ElementRange(Value tensor) {
  constexpr Interval kCounts{0, 31};
  const Tensor* table = ConstantOf(tensor);
  if (!table || table->dtype() != DType::kI8 || table->rank() != 1) return {};
  return std::ranges::all_of(table->ToInts(),
                             [&](int64_t x) {
                               return kCounts.Contains({x, x});
                             })
             ? kCounts
             : Interval{};
}

bool MayOverwrite(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  return op && !op->term.defined() && !OnlyCopies(node.value().shape(), *op) &&
         std::ranges::any_of(node.inputs, [&](Value input) { return CanOverwrite(node, input); });
}

class KernelLowering {
 public:
  KernelLowering(const Node& node, const std::vector<View>& inputs, const View& out, const Target& target,
                 bool compact)
      : node_(node),
        inputs_(inputs),
        out_(out),
        context_(target, compact, MayOverwrite(node)),
        output_(Pointer("out", node.value().dtype())) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Value input = node.inputs[k];
      const bool weights = IsFixed(input);
      pointers_.push_back(Pointer(Cat(weights ? "w" : "x", k), input.dtype(),
                                  weights ? ElementCount(Capacities(input.shape())) : 0,
                                  ElementRange(input)));
    }
  }

  LoweredKernel Lower() {
    const auto* compute = node_.As<ComputeOp>();
    LoweredKernel lowered;
    Kernel& kernel = lowered.kernel;
    kernel.body =
        WithoutUnreadVariables(compute ? LowerCompute(*compute) : LowerUpdate(*node_.As<UpdateOp>()));
    kernel.body = NameTemporaries(context_, PlaceCursors(context_, std::move(kernel.body)));
    Exprs roots;
    ForEachStatement(kernel.body, [&](const Statement& statement) {
      roots.insert(roots.end(), statement.operands.begin(), statement.operands.end());
    });
    const Exprs used = Subexpressions(roots);
    const auto take = [&](const Expr& pointer, int role) {
      if (!std::ranges::count(used, pointer)) return;
      kernel.parameters.push_back(pointer);
      lowered.pointers.push_back(role);
      if (role < 0) kernel.written.push_back(pointer);
    };
    take(output_, LoweredKernel::kOutput);
    for (int k = 0; k < std::ssize(pointers_); ++k) take(pointers_[k], k);
    take(context_.scratch(), LoweredKernel::kScratch);
    std::ranges::copy_if(used, std::back_inserter(kernel.parameters),
                         [](const Expr& e) { return e.Is(Op::kSymbol); });
    return lowered;
  }

 private:
  static Expr At(const Expr& pointer, const View& view, const Indices& indices) {
    // A pointer cannot point into a byte.
    Expr offset = (Bits(pointer.dtype()) < 8 ? view.offset : 0) - view.skipped;
    for (size_t axis = 0; axis < indices.size(); ++axis) offset = offset + indices[axis] * view.strides[axis];
    return Element(pointer, offset);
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
      result = Guarded(inside, state ? At(output_, out_, operands) : At(pointers_[k], inputs_[k], operands),
                       ConstBits(e.dtype(), 0));
    } else {
      result = WithOperands(e, operands);
    }
    return flattened_[e] = result;
  }

  Statements LowerCompute(const ComputeOp& op) {
    const Indices axes = Axes(node_.value().shape());
    Nest nest{axes,      At(output_, out_, axes), Flattened(op.result), WindowAxes(node_), Flattened(op.term),
              op.reducer};
    if (!op.term.defined()) return LowerMap(context_, std::move(nest));
    const Tiling tiling = op.tiling ? *op.tiling : Tiling{};
    const Indices all = Joined(axes, nest.window);
    const auto axis = [&](int number) { return number < 0 ? 0 : all[number]; };
    return LowerReduction(context_, std::move(nest), tiling, axis(tiling.vector_axis), axis(tiling.row_axis));
  }

  Statements LowerUpdate(const UpdateOp& op) {
    Indices indices;
    for (const Expr& index : op.indices) indices.push_back(Flattened(index));
    const Expr store = At(output_, out_, indices);
    const Expr writes = Flattened(op.guard && InBounds(op.indices, node_.value().shape()));
    const Indices axes = Axes(op.domain);
    // The innermost axes along which the writes are a plain map of distinct elements.
    int64_t first = std::ssize(axes);
    const auto independent = [&](const Expr& axis) {
      const auto moves = [&](const Expr& index) { return Uses(index, axis); };
      const auto found = std::ranges::find_if(op.indices, moves);
      return axis.Is(Op::kConst) ||
             (!Uses(writes, axis) && std::ranges::count_if(op.indices, moves) == 1 &&
              !Uses(*found - axis, axis) && AxesUsed(*found, Part(axes, first)).empty());
    };
    const bool reads_state =
        op.value.Contains(Op::kState) || op.guard.Contains(Op::kState) ||
        std::ranges::any_of(op.indices, [](const Expr& index) { return index.Contains(Op::kState); });
    while (!reads_state && first > 0 && independent(axes[first - 1])) --first;
    Statements body = When(writes, LowerMap(context_, {Part(axes, first), store, Flattened(op.value)}));
    while (first-- > 0) body = For(axes[first], std::move(body));
    return body;
  }

  const Node& node_;
  const std::vector<View>& inputs_;
  const View& out_;
  KernelContext context_;
  Expr output_;
  Exprs pointers_;
  absl::flat_hash_map<Expr, Expr> flattened_;
};

}  // namespace

LoweredKernel LowerKernel(const Node& node, const std::vector<View>& inputs, const View& out,
                          const Target& target, bool compact) {
  return KernelLowering(node, inputs, out, target, compact).Lower();
}

}  // namespace onnxcc
