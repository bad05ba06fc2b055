// Sorting. Everything sorts by integer keys, and ties keep their order.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Positions and counts are kept in 32 bits while sorting.
inline Expr I32(const Expr& e) { return Cast(DType::kI32, e); }

// An i32 or i64 that rises with `x`, which has any type. The two zeros are equal, and NaN comes last. `!key`
// gives the opposite order.
Expr SortKey(const Expr& x);

// For each row of `keys`, [rows, n], the i32 positions of its `count` least keys in ascending order.
Value ArgSort(Value keys, const Expr& count);

}  // namespace onnxcc
