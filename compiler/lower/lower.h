// Graph to Program.
#pragma once

#include <map>

#include "ir/program.h"
#include "lower/stage.h"
#include "memory/pools.h"
#include "target/target.h"

namespace onnxcc {

// Consecutive nodes that run depth-first.
struct ChainChoice {
  std::vector<Stage> stages;
  bool roomy = false;  // A larger workspace, in which rows are moved less.
};
using ChainChoices = std::map<const Node*, ChainChoice>;  // By the first node.

struct LowerOptions {
  bool io_in_arena = false;
  bool in_place = true;  // Results may take over the buffers of inputs that die.
  ChainChoices chains;
  int64_t compact_below = 0;  // Kernels with fewer MACs are neither unrolled nor peeled.
  bool sketch = false;        // Kernels get no bodies. That is enough to plan memory, and much quicker.
};

Program Lower(const Graph& graph, const Target& target, const LowerOptions& options);

// Finds when each buffer of the arena is live, and gives it an offset in one of the pools, if there are any.
void PlanMemory(Program& program, const Target& target, const std::vector<Pool>& pools);

int64_t EstimateCodeBytes(const Program& program, const Target& target);

}  // namespace onnxcc
