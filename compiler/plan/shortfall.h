// What the user is told when no plan meets a budget: what can be reached, and what takes the room.
#pragma once

#include <string>

#include "plan/planner.h"

namespace onnxcc {

// `plan` is the one that comes nearest, and is `excess` bytes over.
std::string DescribeRamShortfall(const ModelPlan& plan, int64_t excess, const PlanOptions& options);

// `least` is the smallest that was found. The options have a `max_flash`.
std::string DescribeFlashShortfall(const FlashUse& least, const PlanOptions& options);

}  // namespace onnxcc
