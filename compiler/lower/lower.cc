// Each step of the Plan becomes a few statements of the run function: a call, a test, or loops around calls.
#include "lower/lower.h"

#include <set>

#include "lower/assembler.h"

namespace onnxcc {
namespace {

Statements FailUnless(const Expr& condition, RunError error) {
  return When(!condition, {{.kind = Statement::kFail, .number = static_cast<int>(error)}});
}

class StepLowering {
 public:
  StepLowering(const Plan& plan, Assembler& assembler) : plan_(plan), assembler_(assembler) {}

  Statements Lower(const PlanSteps& steps) {
    Statements out;
    // Many nodes may check one condition. The first check settles it, until its buffer is written again.
    std::set<int> checked;
    for (const PlanStep& step : steps) {
      const auto* check = std::get_if<CheckStep>(&step);
      const bool has_own_buffer = check && plan_.buffers[check->condition.buffer].bytes == 1;
      if (has_own_buffer && !checked.insert(check->condition.buffer).second) continue;
      if (const auto* kernel = std::get_if<KernelStep>(&step)) {
        checked.erase(kernel->output.buffer);
      } else if (!check && !std::holds_alternative<TileStep>(step)) {
        checked.clear();
      }
      Append(out, VisitStep(step, *this));
    }
    return out;
  }

  Statements operator()(const KernelStep& step) { return {assembler_.CallKernel(step)}; }
  Statements operator()(const CallStep& step) { return {assembler_.CallOutside(step)}; }
  Statements operator()(const ChainStep& step) { return LowerChain(assembler_, step); }

  Statements operator()(const SizeStep& step) {
    const Expr size = assembler_.ScalarAt(step.value);
    const Interval range = step.symbol.range();
    Statements out = FailUnless(size >= range.min && size <= range.max, RunError::kSize);
    out.push_back({Statement::kDefine, {step.symbol, size}});
    return out;
  }

  Statements operator()(const CheckStep& step) {
    return FailUnless(assembler_.ScalarAt(step.condition), step.error);
  }

  Statements operator()(const TileStep& step) {
    Statements out;
    for (const KernelStep& stage : step.stages) out.push_back(assembler_.CallKernel(stage));
    for (size_t k = step.loops.size(); k-- > 0;)
      out = {{Statement::kFor, {step.loops[k].counter, step.loops[k].tiles}, std::move(out)}};
    return out;
  }

  Statements operator()(const IfStep& step) {
    Statements first = Lower(step.then_steps);
    return When(assembler_.ScalarAt(step.condition), std::move(first), Lower(step.else_steps));
  }

  Statements operator()(const LoopStep& step) {
    Exprs header = {step.counter, step.trips};
    if (step.condition) header.push_back(assembler_.ScalarAt(*step.condition));
    return {{Statement::kFor, header, Lower(step.body)}};
  }

 private:
  const Plan& plan_;
  Assembler& assembler_;
};

}  // namespace

Program Lower(const Plan& plan, const Target& target) {
  Assembler assembler(plan, target);
  Statements body = StepLowering(plan, assembler).Lower(plan.steps);
  return std::move(assembler).Finish(std::move(body));
}

}  // namespace onnxcc
