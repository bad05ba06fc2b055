// Making tensors of formulas. New nodes go to the current builder.
#pragma once

#include "ir/builder.h"

namespace onnxcc {

// `value` as a Constant if its inputs are.
Value Folded(Value value);
// A load that gives `e` from a new tensor over `axes`, which must include all that it uses.
Expr Tabulate(const Expr& e, const Indices& axes);
// `e` over axes of its own for the quotients through which alone it uses others, so that a table of it
// repeats nothing. Grouped heads read their keys so. Substituting `quotients` for `axes` gives `e` back.
struct WithoutRepeats {
  WithoutRepeats(const Expr& e, const Indices& candidates);
  Expr formula;
  Indices axes;  // The candidates, with the new axes in their places.
  Indices quotients;
};
// Whether the table would be not much larger than those that `e` reads.
bool WorthTabulating(const Expr& e, const Indices& axes);
// Compute, but a formula that only copies a tensor is that tensor.
Value ComputeOrForward(const Shape& shape, const ComputeOp& op);

}  // namespace onnxcc
