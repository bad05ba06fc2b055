// The passes in order.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "passes/precision.h"
#include "passes/runner.h"
#include "target/target.h"

namespace onnxcc {

// The steps that are no passes, but after which `--print-after` can show the model.
inline constexpr std::string_view kImportStep = "import";
inline constexpr std::string_view kPlanStep = "plan";

// The passes, the planner's among them, in the order in which they first run.
std::vector<std::string> PassNames();

// Runs the passes that come before the planner.
Graph Optimize(Graph graph, const Target& target, const Precision& precision, const PassRunner& runner,
               std::vector<std::string>& notes);

}  // namespace onnxcc
