// What the generated code can do with an expression, and at what cost.
#pragma once

#include <optional>
#include <string>

#include "ir/expr.h"
#include "target/target.h"

namespace onnxcc {

// A vector of these takes two registers. All other types have lanes of 32 bits.
inline bool HasWideLanes(DType type) { return type == DType::kF64 || type == DType::kI64; }

// Whether the runtime's vectors can do this one operation. The cost model and the vectoriser both ask here.
bool HasVectorForm(const Expr& e, const Target& target);
// The first part of a reduction's term that keeps vectors from running along `axis`, or undefined if none
// does. Indices do not count, since packing and peeling make most of them affine.
Expr VectorObstacle(const Expr& term, const Expr& axis, const Target& target);
// Whether a vector of elements this far apart is picked from a few whole vectors, and not lane by lane.
bool IsPermutedStride(const std::optional<Expr>& stride, DType type, const Target& target);
// For a report: what about `e` vectors lack, as in "pow of f32".
std::string DescribeOperation(const Expr& e);
// Roughly the instructions that evaluating `e` takes, loads and addresses aside.
int ArithmeticCost(const Expr& e);

}  // namespace onnxcc
