// Making tensors of formulas. New nodes go to the current builder.
#pragma once

#include "ir/builder.h"

namespace onnxcc {

// `value` as a Constant if its inputs are, whatever that costs. Otherwise it is returned as it is.
Value Folded(Value value);
// A load that gives `e` from a new tensor over `axes`, which must include all that it uses.
Expr Tabulate(const Expr& e, const Indices& axes);
// The constant formula `e` at each position of `axes`. It adds no node.
Tensor TableOver(const Expr& e, const Indices& axes);

// Where `e` uses an axis only through a quotient, a table over that axis would repeat its elements. Grouped
// heads read their keys so. This gives each such quotient an axis of its own:
//
//   keys[head / 4, k]      becomes      keys[group, k], where `group` stands for `head / 4`
//
// Substituting `quotients` for `axes` in `formula` gives `e` back.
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
