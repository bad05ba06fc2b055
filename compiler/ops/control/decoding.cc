#include "ops/control/decoding.h"

#include "ops/checks.h"
#include "ops/families.h"

namespace onnxcc {
namespace {

// The new value of a state. Input 0 is what a branch of the model gives for it, and input 1 is its old value.
// Exporters leave two cases to the caller. A branch that does not change the state gives an empty tensor, so
// the old value stays. The branch for the first step gives only the new rows of an empty cache.
Outputs WholeState(const OnnxNode& node) {
  const Value given = node[0];
  const Value before = node[1];
  if (Product(given.shape()) == 0) return before;
  for (int axis = 0; axis < std::min(given.rank(), before.rank()); ++axis) {
    const Expr length = before.dim(axis);
    if (length.Is(Op::kSymbol) && !Uses(given.dim(axis), length))
      return Concat({before, Checked(given, Eq(length, 0), RunError::kShape)}, axis);
  }
  return given;
}

}  // namespace

Value LastPosition(Value x, int64_t axis) {
  axis = NormalAxis(axis, x.rank());
  return Slice(Require(x, x.dim(axis) > 0, "an empty axis has no last position"), axis, x.dim(axis) - 1, 1);
}

Operators DecodingOperators() {
  return {
      {"onnxcc.Last", 1, [](const OnnxNode& node) { return LastPosition(node[0], node.Int("axis")); }},
      {"onnxcc.WholeState", 1, WholeState},
  };
}

}  // namespace onnxcc
