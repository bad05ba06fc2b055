// The invariants of a Plan, checked on the Plan alone and with none of the planner's reasoning.
#pragma once

#include <optional>
#include <string>

#include "ir/plan.h"

namespace onnxcc {

// Describes the first step that reads what nothing has written, writes what it must not, reaches past its
// buffer, finds its operand overwritten by another buffer of the arena, or has a schedule that does not fit
// its formula.
std::optional<std::string> FindPlanFault(const Plan& plan);

// Such a fault is an internal error.
void VerifyPlan(const Plan& plan);

}  // namespace onnxcc
