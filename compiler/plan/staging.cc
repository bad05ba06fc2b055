// A tile of three pixels reads all the weights of its layer, so a layer reads them hundreds of times, and the
// cache in front of a microcontroller's flash is too small to help. Most kernels run while the arena has room
// to spare, so a copy that lives only as long as its kernel is often free. The kernels of a group are left
// alone: each call does little, and all their buffers are live together.
#include "plan/staging.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "ir/shape.h"
#include "plan/builder.h"
#include "plan/cycles.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// A copy must save this share of its kernel's time, and more than its own code is worth.
constexpr double kLeastStagingGain = 0.01;

class Stager {
 public:
  Stager(Plan& plan, const Target& target, int64_t max_bytes)
      : plan_(plan), costs_(target.costs), max_bytes_(max_bytes), live_(plan, target.alignment) {}

  void Walk(PlanSteps& steps) {
    for (PlanStep& step : steps) {
      if (auto* kernel = std::get_if<KernelStep>(&step)) {
        StageInputs(*kernel, max_bytes_ - live_.At(next_step_++));
      } else if (auto* branches = std::get_if<IfStep>(&step)) {
        Walk(branches->then_steps);
        Walk(branches->else_steps);
      } else if (auto* loop = std::get_if<LoopStep>(&step)) {
        Walk(loop->body);
      } else if (std::holds_alternative<CallStep>(step)) {
        ++next_step_;
      } else {
        ForEachKernel(step, [&](const KernelStep&) { ++next_step_; });
      }
    }
  }

 private:
  bool IsWholeConstant(const KernelStep& step, int input) const {
    const Buffer& buffer = plan_.buffers[step.inputs[input].buffer];
    return buffer.place == Buffer::kWeights && Bits(buffer.pointer.dtype()) >= 8 &&
           step.inputs[input].offset == 0 && buffer.bytes == CapacityBytes(step.node->inputs[input]);
  }

  // The tables of the epilogue are read as often as the weights, so each input is judged by the same count.
  void StageInputs(KernelStep& step, int64_t room) {
    const int64_t weight_bytes = WeightBytes(*step.node);
    if (!step.tiling || step.compact || step.parallel || weight_bytes == 0) return;
    // The copy takes the same time at every size of a bounded model, so it has to pay at the least.
    const Interval results = Product(step.node->value().shape()).range();
    const double passes = FetchedBytes(step, Real(results.min) / Real(results.max)) / Real(weight_bytes);
    const double gain_per_byte = (passes - 1) * costs_.flash.cycles_per_byte() - costs_.staged_byte;
    const double least_gain = kLeastStagingGain * step.summary.cycles + costs_.call;
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      const Value weights = step.node->inputs[input];
      const int64_t bytes = CapacityBytes(weights);
      const double gain = gain_per_byte * Real(bytes);
      if (!IsWholeConstant(step, input) || bytes > room || gain < least_gain) continue;
      const int copy = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back(
          {Buffer::kArena, Pointer(Cat("buffer", copy), weights.dtype()), "staged weights", bytes});
      step.staged.push_back({input, {copy, 0, step.inputs[input].strides}});
      step.summary.cycles -= gain;
      room -= bytes;
    }
    if (!step.staged.empty()) Mention(step.summary, "weights staged");
  }

  Plan& plan_;
  const Costs& costs_;
  int64_t max_bytes_;
  LiveBytes live_;
  size_t next_step_ = 0;  // It counts calls, as LiveBytes does.
};

}  // namespace

bool StageWeights(Plan& plan, const Target& target, int64_t max_bytes) {
  const size_t before = plan.buffers.size();
  Stager(plan, target, max_bytes).Walk(plan.steps);
  return plan.buffers.size() > before;
}

}  // namespace onnxcc
