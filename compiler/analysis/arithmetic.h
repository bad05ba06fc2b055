// What the generated code can do with an expression, and at what cost.
#pragma once

#include <string>

#include "ir/expr.h"

namespace onnxcc {

// Whether the runtime's vectors can do this one operation. The cost model and the vectoriser both ask here.
bool HasVectorForm(const Expr& e);
// The first part of a reduction's term that keeps vectors from running along `axis`, or undefined if none
// does. Indices do not count, since packing and peeling make most of them affine.
Expr VectorObstacle(const Expr& term, const Expr& axis);
// For a report: what about `e` vectors lack, as in "sin of f32".
std::string DescribeOperation(const Expr& e);
// Roughly the instructions that evaluating `e` takes, loads and addresses aside.
int ArithmeticCost(const Expr& e);

}  // namespace onnxcc
