// What the generated code can do with an expression, and at what cost.
#pragma once

#include <string>

#include "ir/expr.h"

namespace onnxcc {

// Whether the runtime's vectors can do this one operation. The cost model and the vectoriser both ask here.
bool HasVectorForm(const Expr& e);
// For a report: what about `e` vectors lack, as in "sin of f32".
std::string DescribeOperation(const Expr& e);
// Roughly the instructions that evaluating `e` takes, loads and addresses aside.
int ArithmeticCost(const Expr& e);

}  // namespace onnxcc
