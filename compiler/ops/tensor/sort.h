// Sorting, built from loops and updates. Everything sorts by integer keys, and ties keep their order.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Positions and counts are kept in 32 bits while sorting.
inline Expr I32(const Expr& e) { return Cast(DType::kI32, e); }

// An integer that rises with `x`, which has any type. The two zeros are equal, and NaN comes last. `!key`
// gives the opposite order.
Expr SortKey(const Expr& x);

// For each row of `keys`, [rows, n], the i32 positions of its `count` least keys in ascending order.
Value ArgSort(Value keys, const Expr& count);

// For each row of `keys`, the i32 position of the first element for which `matches(row, position)` holds.
Value FirstPosition(Value keys, const std::function<Expr(const Expr& row, const Expr& position)>& matches);

}  // namespace onnxcc
