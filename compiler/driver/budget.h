// Chooses among the ways to compile a model, by the goal and within the budgets.
#pragma once

#include "driver/compile.h"
#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

struct Build {
  Program run;
  Program preparation;  // It shares the arenas of `run`, which are large enough for both.
  std::vector<std::string> notes;
};

int64_t EstimateCodeBytes(const Build& build, const Target& target);

// Optimises, lowers and plans memory. Fails with kOverBudget, saying what can be reached.
Build BuildPrograms(Graph graph, const std::vector<Feedback>& states, const CompileOptions& options,
                    const Target& target);

}  // namespace onnxcc
