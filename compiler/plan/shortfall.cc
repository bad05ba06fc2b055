#include "plan/shortfall.h"

#include <algorithm>

#include "support/text.h"

namespace onnxcc {
namespace {

constexpr size_t kMostTensorsShown = 6;

std::string DescribePeak(const Plan& plan) {
  std::vector<const Buffer*> buffers;
  for (const int k : plan.peak_buffers) buffers.push_back(&plan.buffers[k]);
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  const size_t others = buffers.size() - std::min(buffers.size(), kMostTensorsShown);
  buffers.resize(buffers.size() - others);
  return Join(buffers, "", [](const Buffer* b) { return Cat("\n    ", b->bytes, " bytes: ", b->name); }) +
         (others > 0 ? Cat("\n    and ", others, " smaller ones") : "");
}

}  // namespace

std::string DescribeRamShortfall(const ModelPlan& plan, int64_t excess, const PlanOptions& options) {
  const bool over_max_ram = options.max_ram && plan.run.arena_bytes > *options.max_ram;
  const std::string limit = over_max_ram ? Cat("--max-ram ", *options.max_ram)
                                         : Cat("the pools, of which the slowest lacks ", excess, " bytes");
  std::string uncounted = "the stack";
  if (!options.states.empty()) uncounted += " or the state";
  if (!plan.preparation.inputs.empty()) uncounted += " or the prepared weights";
  return Cat("the model does not fit ", limit, "; the least that can be reached is ", plan.run.arena_bytes,
             " bytes\n  these are live at the peak:", DescribePeak(plan.run),
             "\n  the budget counts the arena, exactly, ", options.io_in_arena ? "with" : "without",
             " the inputs and outputs; it does not count ", uncounted);
}

std::string DescribeFlashShortfall(const FlashUse& least, const PlanOptions& options) {
  return Cat("the model does not fit --max-flash ", options.max_flash.value(),
             "; the least that can be reached", options.HasRamBudget() ? " within the RAM" : "", " is about ",
             least.total(), " bytes\n    ", least.weights, " bytes: weights and tables, exactly\n    ",
             least.code, " bytes: code, an estimate that leaves out the C library");
}

}  // namespace onnxcc
