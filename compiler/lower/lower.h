// Graph to Program.
#pragma once

#include <map>

#include "ir/program.h"
#include "lower/stage.h"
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
  Economy economy;
  int64_t compact_below = 0;  // Kernels with fewer MACs are compact in any case.
  bool sketch = false;        // Kernels get no bodies. That is enough to plan memory, and much quicker.
};

Program Lower(const Graph& graph, const Target& target, const LowerOptions& options);

}  // namespace onnxcc
