// Graph to Plan: chooses among the ways to run a model, by the goal and within the budgets. To read this
// folder, start with plan/candidate.cc, which calls the planner's steps in their order.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "ir/plan.h"
#include "memory/pools.h"
#include "passes/runner.h"
#include "plan/tiling.h"

namespace onnxcc {

enum class Goal : uint8_t { kSpeed, kSize, kRam };

struct ModelPlan {
  Plan run;
  Plan preparation;  // It shares the arenas of `run`, which are large enough for both.
  // If no plan meets the budgets, this is the nearest, and the text says what can be reached.
  std::optional<std::string> over_budget;
};

// The bytes that a plan takes in flash.
struct FlashUse {
  int64_t weights;
  int64_t code;
  int64_t total() const { return weights + code; }
};

struct PlanOptions {
  Goal goal = Goal::kSpeed;
  std::optional<int64_t> max_ram;    // It counts the bytes of the arenas.
  std::optional<int64_t> max_flash;  // It counts the weights and the estimated code.
  std::vector<Pool> pools;
  int threads = 1;
  bool io_in_arena = false;
  std::vector<Feedback> states;
  // The user chose 16-bit floats to save memory, which rules out Winograd's weights and widened copies.
  bool keeps_narrow = false;
  TilingChoice choose_tiling;  // Without it, the cost model chooses.
  // Needed with `max_flash`. Only the finished loops tell how much code a plan takes.
  std::function<FlashUse(const ModelPlan&)> measure_flash;

  bool HasRamBudget() const { return max_ram || !pools.empty(); }
};

// The planner's steps that can be disabled like passes, in their order.
inline constexpr std::array<std::string_view, 5> kPlannerPasses = {"winograd", "schedule", "order", "chains",
                                                                   "staging"};

// A caller that moves the graph in lets each weight be freed once it has been packed.
ModelPlan PlanModel(Graph graph, const Target& target, const PlanOptions& options,
                    const PassRunner& runner = {});

}  // namespace onnxcc
