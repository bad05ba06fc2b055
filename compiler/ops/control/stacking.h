// Sequences as tensors, and back. The tensors may hold numbers or strings.
#pragma once

#include <functional>

#include "ops/composite.h"

namespace onnxcc {

// The elements joined along an axis that they have, or along a new one.
Datum Concatenated(const Datum& sequence, int64_t axis);
Datum Stacked(const Datum& sequence, int64_t axis);

// The sequence of the slices of a tensor along `axis`, which is dropped.
Datum Unstacked(const Datum& tensor, int64_t axis);
Datum Reversed(const Datum& sequence);

// Slicing and joining treat strings as bytes with one more axis. Stored() undoes Storage().
Value Storage(const Datum& x);
Datum Stored(Value storage, const Form& form);

// Given the parts of a packed sequence, those of one with `length` elements, whose element k is source(k).
Values WithRows(const Values& parts, const Expr& length, const std::function<Expr(const Expr&)>& source);

}  // namespace onnxcc
