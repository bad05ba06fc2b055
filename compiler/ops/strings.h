// Tensors of strings. Each is a u8 tensor with one more axis, along which a string is padded with zeros.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

bool IsStrings(const Datum& x);
Datum StringsOf(Value bytes);
Value BytesOf(const Datum& strings);  // Refuses anything else.
Datum ConstantStrings(const Strings& strings, const Ints& dims);

// The strings at `positions`, an integer tensor of any shape. Outside the table they are empty.
Datum StringsAt(const Strings& table, Value positions);
// For each string, the i64 position of its first match in `table`, or -1.
Value PositionsIn(const Strings& table, const Datum& strings);

}  // namespace onnxcc
