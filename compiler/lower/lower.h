// Plan to Program: the loops of each kernel, and the function that calls them. Every buffer, tile and loop
// order was chosen by the planner.
#pragma once

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

Program Lower(const Plan& plan, const Target& target);

}  // namespace onnxcc
