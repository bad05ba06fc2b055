// What the generated code can do with an expression, and at what cost.
#pragma once

#include "ir/expr.h"

namespace onnxcc {

// Whether the runtime's vectors can do this one operation.
bool HasVectorForm(const Expr& e);
// Roughly the instructions that evaluating `e` takes, loads and addresses aside.
int ArithmeticCost(const Expr& e);

}  // namespace onnxcc
