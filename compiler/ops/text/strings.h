// Tensors of strings. Each is a u8 tensor with one more axis, along which a string is padded with zeros.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

bool IsStrings(const Datum& x);
Datum StringsOf(Value bytes);
Value BytesOf(const Datum& strings);  // Refuses anything else.
Datum ConstantStrings(const Strings& strings, const Ints& dims);

// These take the bytes of strings.
Shape ShapeOfStrings(Value bytes);  // Without the last axis.
Value LengthsOf(Value bytes);       // i32, without the last axis.
Value Terminated(Value bytes);      // With zeros in place of whatever follows a string's end.
int64_t WidthOf(Value bytes);       // The room for each string.
Value WithWidth(Value bytes, int64_t width);

// The strings at `positions`, an integer tensor of any shape. Outside the table they are empty.
Datum StringsAt(const Strings& table, Value positions);
// For each string, the i64 position of its first match in `table`, or -1.
Value PositionsIn(const Strings& table, const Datum& strings);
// The same for rows of any integers: the last axis of `keys` against the rows of a matrix. The shorter of
// the two counts as padded with zeros.
Value FindRows(const Tensor& table, Value keys);

}  // namespace onnxcc
