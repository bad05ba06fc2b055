// The steps of a Plan that run a chain.
#pragma once

#include <functional>

#include "plan/builder.h"
#include "plan/chain.h"
#include "plan/groups.h"

namespace onnxcc {

struct ChainPlacement {
  RowPacking packing;
  Chain::Overlaps overlaps;
  std::function<View(Value)> view_of;  // Places an input, or a result that leaves the chain.
  bool check;                          // See CheckChain.
};

// One ChainStep, between the kernels that start and finish its running sums.
PlanSteps ChainStepsOf(Chain chain, const ChainPlacement& placement, PlanBuilder& builder);

}  // namespace onnxcc
