// The order of the Graph passes, and the names by which options refer to them. docs/passes.md describes each.
#pragma once

#include <string>
#include <vector>

#include "passes/precision.h"
#include "passes/runner.h"
#include "target/target.h"

namespace onnxcc {

// The passes, the planner's among them, in the order in which they first run.
std::vector<std::string> PassNames();
// Those, and the other steps after which `--print-after` can show the model.
std::vector<std::string> PrintableSteps();

// Runs the passes that come before the planner.
Graph Optimize(Graph graph, const Target& target, const Precision& precision, const PassRunner& runner,
               std::vector<std::string>& notes);

}  // namespace onnxcc
