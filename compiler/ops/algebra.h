// Whole-tensor operations, from which the operators are written. They refuse operands that do not fit.
#pragma once

#include <functional>

#include "ir/builder.h"
#include "support/error.h"

namespace onnxcc {

// Takes an axis that counts from the end where it is negative into [0, rank).
int64_t NormalAxis(int64_t axis, int64_t rank);
Ints NormalAxes(Ints axes, int64_t rank);  // Refuses repeats.

Value Full(const Shape& shape, const Expr& value);
inline Value ScalarOf(const Expr& value) { return Full({}, value); }
Value VectorOf(const Exprs& elements);  // Dimensions give an i64 tensor.

// NumPy broadcasting.
Shape BroadcastShapes(const std::vector<Shape>& shapes);
// The element of `x` that broadcasts to position `i` of a shape of the same or higher rank.
Expr BroadcastAt(Value x, const Indices& i);
Value BroadcastTo(Value x, const Shape& shape);
// Applies `f` element by element, with broadcasting.
Value Map(const Values& operands, const std::function<Expr(const Exprs&)>& f);
Value Map(Value a, const std::function<Expr(const Expr&)>& f);
Value Map(Value a, Value b, const std::function<Expr(const Expr&, const Expr&)>& f);
Value Cast(DType type, Value x);
Value Widened(Value x);  // Takes floats, and casts those of fewer than 32 bits to f32.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
// With a literal, or any expression that uses no axis.
Value operator+(Value a, const Expr& b);
Value operator*(Value a, const Expr& b);
Value operator/(Value a, const Expr& b);

// The order of axes that moves `axis` to position `to`.
Ints MovingAxis(int64_t rank, int64_t axis, int64_t to);
Value Transpose(Value x, const Ints& order);
Value Unsqueeze(Value x, const Ints& axes);
Value Squeeze(Value x, const Ints& axes);
// `count` elements along one axis.
Value Slice(Value x, int64_t axis, const Expr& start, const Expr& count, const Expr& step = 1);
// One element along an axis, which is dropped.
Value Pick(Value x, int64_t axis, const Expr& position);

enum KeepDims : uint8_t { kDropDims, kKeepDims };
Value Reduce(Reducer reducer, Value x, const Ints& axes, KeepDims keep);
Value Mean(Value x, const Ints& axes, KeepDims keep);
// The i64 position of the greatest (kMax) or least (kMin) element.
enum class Tie : uint8_t { kFirst, kLast };
Value ArgExtreme(Reducer reducer, Value x, int64_t axis, KeepDims keep, Tie tie = Tie::kFirst);
// Whether `condition` holds everywhere in `shape`.
Expr Everywhere(const Shape& shape, const Formula& condition);

Value MatMul(Value a, Value b);  // As NumPy's.
Value Softmax(Value x, const Ints& axes);
Value LogSoftmax(Value x, const Ints& axes);
Expr Sigmoid(const Expr& x);

}  // namespace onnxcc
