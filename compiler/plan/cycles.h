// What kernels and plans take in the target's cycles, at the bounds of their sizes. The figures for
// reductions come from their tilings; see plan/tile_costs.h.
#pragma once

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// What the scalar operations of `e` take beyond those of which ArithmeticCost() counts one each.
double SlowArithmeticCycles(const Expr& e, const Target& target);

// The cost by which the planner weighs a Compute against calls, threads and copies. `tiling` may be null.
double PlanningCost(const Node& compute, const Tiling* tiling, const Target& target);

// The bytes of weights that a step fetches from flash, if it computes this share of its node and stages none.
double FetchedBytes(const KernelStep& step, double share);

// For reports: what all the calls of a step take on a chip.
double EstimateCycles(const KernelStep& step, double share, const Target& target);

// The sum for a plan, with the dearer branch of each choice and the most trips of each loop.
double EstimateCycles(const PlanSteps& steps);

}  // namespace onnxcc
