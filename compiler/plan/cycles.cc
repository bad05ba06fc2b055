#include "plan/cycles.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/shape.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The store and the loop, for each vector or element of a map.
constexpr double kMapStep = 1;
// Looking at a key of a sort, and moving one through a level of its heap.
constexpr double kSortedKey = 3;
constexpr double kHeapLevel = 12;

double TermsOf(const Node& compute) {
  return Real(MostElements(compute.value().shape())) * Real(MostElements(compute.As<ComputeOp>()->window));
}

double MapCycles(const Node& compute, const Target& target) {
  const Expr& result = compute.As<ComputeOp>()->result;
  const Shape& shape = compute.value().shape();
  // The cases of a formula are computed together, and share its operations.
  double cases = 1;
  for (const Expr& axis : Axes(shape)) cases *= Real(CasesAlong(result, axis));
  const auto is_float = [](const Expr& e) { return IsFloat(e.dtype()); };
  const bool floats = std::ranges::any_of(Subexpressions({result}), is_float);
  const VectorUnit& unit = target.HasVectors() || floats ? target.WidestUnit() : target.integers;
  const double loads = Real(std::ssize(Collect(result, Op::kLoad)));
  const double element = ArithmeticCost(result) * unit.arithmetic_cost +
                         SlowArithmeticCycles(result, target) + loads * unit.load_cost;
  return Real(MostElements(shape)) / unit.lanes * (element / cases + kMapStep);
}

}  // namespace

double SlowArithmeticCycles(const Expr& e, const Target& target) {
  double cycles = 0;
  for (const Expr& part : Subexpressions({e})) {
    const bool divides =
        part.Is(Op::kQuantize) || part.Is(Op::kSqrt) || (part.Is(Op::kDiv) && IsFloat(part.dtype()));
    if (divides) cycles += target.costs.float_divide;
    if (part.Is(Op::kMulHigh)) cycles += target.costs.mul_high;
  }
  return cycles;
}

double PlanningCost(const Node& compute, const Tiling* tiling, const Target& target) {
  if (tiling && !tiling->rare) return tiling->cost;
  const Expr& term = compute.As<ComputeOp>()->term;
  if (term.defined() && !tiling) return TermsOf(compute) * (ArithmeticCost(term) + 2);
  return MapCycles(compute, target);
}

double FetchedBytes(const KernelStep& step, double share) {
  if (!step.tiling || step.tiling->rare) return Real(WeightBytes(*step.node)) * share;
  return step.tiling->term_flash_bytes * TermsOf(*step.node) * share;
}

double EstimateCycles(const KernelStep& step, double share, const Target& target) {
  const Node& node = *step.node;
  const Costs& costs = target.costs;
  double core = 0;
  if (const auto* update = node.As<UpdateOp>()) {
    const double element =
        ArithmeticCost(update->value) * target.ScalarUnit(update->value.dtype()).arithmetic_cost;
    core = Real(MostElements(update->domain)) * (element + costs.tile);
  } else if (node.As<SortOp>()) {
    const double levels = std::log2(Real(node.value().dim(1).range().max) + 1);
    core = Real(MostElements(node.inputs[0].shape())) * kSortedKey +
           Real(MostElements(node.value().shape())) * levels * kHeapLevel;
  } else if (step.tiling && !step.tiling->rare) {
    core = step.tiling->term_cycles * TermsOf(node);
  } else {
    core = PlanningCost(node, step.tiling ? &*step.tiling : nullptr, target);
  }
  return (core * share + Real(step.summary.calls) * costs.call) * costs.board_factor +
         FetchedBytes(step, share) * costs.flash.cycles_per_byte();
}

double EstimateCycles(const PlanSteps& steps) {
  double cycles = 0;
  for (const PlanStep& step : steps) {
    if (const auto* branches = std::get_if<IfStep>(&step)) {
      cycles += std::max(EstimateCycles(branches->then_steps), EstimateCycles(branches->else_steps));
    } else if (const auto* loop = std::get_if<LoopStep>(&step)) {
      cycles += Real(loop->trips.range().max) * EstimateCycles(loop->body);
    } else {
      ForEachKernel(step, [&](const KernelStep& kernel) { cycles += kernel.summary.cycles; });
    }
  }
  return cycles;
}

}  // namespace onnxcc
