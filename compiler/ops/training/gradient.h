// Reverse-mode differentiation. It works on formulas, so an operator needs no rule of its own, and the
// backward pass is ordinary nodes that fuse and get fast kernels.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Marks `x` as something to differentiate by. Formulas that use the result neither inline nor fold it.
Value Variable(Value x);
bool IsVariable(Value x);
// Removes those marks, once all gradients are built.
Graph WithoutVariables(const Graph& graph);

// For each of `variables`, the gradient of the sum of the elements of `y`; zeros if `y` does not depend on
// it. The variables are independent: nothing flows through one of them into another. Each is a Parameter or a
// Variable. A node without a derivative is refused by its origin.
Values Gradients(Value y, const Values& variables);

// `values` as they would be if `from` were `to`.
Values Recomputed(const Values& values, const Values& from, const Values& to);

}  // namespace onnxcc
