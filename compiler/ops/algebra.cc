#include "ops/algebra.h"

#include <algorithm>

#include "ops/checks.h"

namespace onnxcc {
namespace {

bool Has(const Ints& axes, int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

// Whether `dim` came from broadcasting `part` with other dimensions, so that doing it again changes nothing.
bool Includes(const Expr& dim, const Expr& part) {
  if (dim == part) return true;
  if (!dim.Is(Op::kSelect) || dim.operand(0) != Eq(dim.operand(2), 1)) return false;
  return dim.operand(1) == part || Includes(dim.operand(2), part);
}

// The dimension that `a` and `b` broadcast to. It is undefined if they are constants that do not broadcast.
Expr BroadcastDim(const Expr& a, const Expr& b) {
  if (Includes(a, b) || b.AsInt() == 1) return a;
  if (Includes(b, a) || a.AsInt() == 1) return b;
  if (a.AsInt() && b.AsInt()) return {};
  if (!a.AsInt() && Proven(Ne(b, 1))) return b;
  return Select(Eq(a, 1), b, a);
}

Indices BroadcastIndices(const Shape& shape, const Indices& i) {
  ONNXCC_CHECK(shape.size() <= i.size());
  Indices at = Part(i, static_cast<int64_t>(i.size() - shape.size()));
  for (size_t k = 0; k < at.size(); ++k) {
    if (!Proven(at[k] < shape[k])) at[k] = Select(Eq(shape[k], 1), 0, at[k]);
  }
  return at;
}

Value Arithmetic(Op op, Value a, Value b) {
  ExpectSameType(ExpectNumber(a), b);
  return Map(a, b, [&](const Expr& x, const Expr& y) { return Binary(op, x, y); });
}

Value Arithmetic(Op op, Value a, const Expr& b) {
  return Map(ExpectNumber(a), [&](const Expr& x) { return Binary(op, x, Cast(a.dtype(), b)); });
}

// Reduces `term`, a formula over the positions of `shape`, along the normalised `axes`.
Value ReduceAlong(Reducer reducer, const Shape& shape, const Ints& axes, KeepDims keep, const Formula& term) {
  Shape kept;
  Shape window;
  for (int k = 0; k < shape.size(); ++k) {
    if (Has(axes, k)) {
      window.push_back(shape[k]);
      if (keep == kKeepDims) kept.push_back(1);
    } else {
      kept.push_back(shape[k]);
    }
  }
  if (window.empty()) return Compute(shape, term);
  return Reduce(reducer, kept, window, [&](const Indices& i, const Indices& r) {
    Indices at;
    auto outer = i.begin();
    auto inner = r.begin();
    for (int k = 0; k < shape.size(); ++k) {
      at.push_back(Has(axes, k) ? *inner++ : *outer++);
      if (Has(axes, k) && keep == kKeepDims) ++outer;
    }
    return term(at);
  });
}

}  // namespace

int64_t NormalAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) Invalid("the axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints NormalAxes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = NormalAxis(axis, rank);
  for (const int64_t axis : axes) {
    if (std::ranges::count(axes, axis) > 1) Invalid("the axis ", axis, " is repeated");
  }
  return axes;
}

Value Full(const Shape& shape, const Expr& value) {
  return Compute(shape, [&](const Indices&) { return value; });
}

Value VectorOf(const Exprs& elements) {
  const auto count = static_cast<int64_t>(elements.size());
  const bool dimensions = elements.empty() || elements[0].dtype() == DType::kIndex;
  const DType type = dimensions ? DType::kI64 : elements[0].dtype();
  if (std::ranges::all_of(elements, [](const Expr& e) { return e.Is(Op::kConst); })) {
    Tensor tensor(type, {count});
    for (int64_t k = 0; k < count; ++k) tensor.Set(k, Cast(type, elements[k]).payload());
    return Constant(tensor);
  }
  return Compute({count}, [&](const Indices& i) {
    Expr chosen = Cast(type, elements.back());
    for (int64_t k = count - 2; k >= 0; --k) chosen = Select(Eq(i[0], k), Cast(type, elements[k]), chosen);
    return chosen;
  });
}

Shape BroadcastShapes(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size()) result = Joined(Shape(shape.size() - result.size(), 1), result);
    for (size_t k = 1; k <= shape.size(); ++k) {
      Expr& dim = result[result.size() - k];
      dim = BroadcastDim(dim, shape[shape.size() - k]);
      if (!dim.defined()) Invalid("the shapes ", Join(shapes, " and ", ShapeText), " do not broadcast");
    }
  }
  return result;
}

Expr BroadcastAt(Value x, const Indices& i) {
  if (x.rank() > i.size()) Invalid("the shape ", ShapeText(x.shape()), " has too many axes to broadcast");
  return x(BroadcastIndices(x.shape(), i));
}

Value BroadcastTo(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  x = RequireBroadcast(x, x.shape(), shape);
  return Compute(shape, [&](const Indices& i) { return BroadcastAt(x, i); });
}

Value Map(const Values& operands, const std::function<Expr(const Exprs&)>& f) {
  std::vector<Shape> shapes;
  for (const Value x : operands) shapes.push_back(x.shape());
  const Shape shape = BroadcastShapes(shapes);
  return Compute(shape, [&](const Indices& i) {
    Exprs elements;
    for (const Value x : operands) elements.push_back(BroadcastAt(RequireBroadcast(x, x.shape(), shape), i));
    return f(elements);
  });
}

Value Map(Value a, const std::function<Expr(const Expr&)>& f) {
  return Compute(a.shape(), [&](const Indices& i) { return f(a(i)); });
}

Value Map(Value a, Value b, const std::function<Expr(const Expr&, const Expr&)>& f) {
  return Map(Values{a, b}, [&](const Exprs& e) { return f(e[0], e[1]); });
}

Value Cast(DType type, Value x) {
  return x.dtype() == type ? x : Map(x, [&](const Expr& e) { return Cast(type, e); });
}

Value Widened(Value x) { return Cast(ArithmeticType(ExpectFloat(x).dtype()), x); }

Value operator+(Value a, Value b) { return Arithmetic(Op::kAdd, a, b); }
Value operator-(Value a, Value b) { return Arithmetic(Op::kSub, a, b); }
Value operator*(Value a, Value b) { return Arithmetic(Op::kMul, a, b); }
Value operator/(Value a, Value b) { return Arithmetic(Op::kDiv, a, b); }
Value operator+(Value a, const Expr& b) { return Arithmetic(Op::kAdd, a, b); }
Value operator*(Value a, const Expr& b) { return b.AsDouble() == 1 ? a : Arithmetic(Op::kMul, a, b); }
Value operator/(Value a, const Expr& b) { return Arithmetic(Op::kDiv, a, b); }

Ints MovingAxis(int64_t rank, int64_t axis, int64_t to) {
  Ints order = Iota(0, rank);
  order.erase(order.begin() + axis);
  order.insert(order.begin() + to, axis);
  return order;
}

Value Transpose(Value x, const Ints& order) {
  if (order.size() != x.rank()) Invalid("the order [", Join(order), "] does not fit ", ShapeText(x.shape()));
  const Ints axes = NormalAxes(order, x.rank());
  if (std::ranges::is_sorted(axes)) return x;
  return Compute(Permuted(x.shape(), axes), [&](const Indices& i) { return x(Permuted(i, Inverse(axes))); });
}

Value Unsqueeze(Value x, const Ints& axes) {
  Ints added = NormalAxes(axes, x.rank() + std::ssize(axes));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int64_t axis : added) shape = Inserted(shape, axis, 1);
  return Reshape(x, shape);
}

Value Squeeze(Value x, const Ints& axes) {
  const Ints dropped = NormalAxes(axes, x.rank());
  Shape shape;
  for (int k = 0; k < x.rank(); ++k) {
    if (Has(dropped, k)) {
      x = Require(x, Eq(x.dim(k), 1), "axis ", k, " of ", ShapeText(x.shape()), " cannot be squeezed");
    } else {
      shape.push_back(x.dim(k));
    }
  }
  return Reshape(x, shape);
}

Value Slice(Value x, int64_t axis, const Expr& start, const Expr& count, const Expr& step) {
  axis = NormalAxis(axis, x.rank());
  if (start.AsInt() == 0 && step.AsInt() == 1 && count == x.dim(axis)) return x;
  return Compute(With(x.shape(), axis, count),
                 [&](const Indices& i) { return x(With(i, axis, start + i[axis] * step)); });
}

Value Pick(Value x, int64_t axis, const Expr& position) {
  axis = NormalAxis(axis, x.rank());
  return Compute(Without(x.shape(), axis), [&](const Indices& i) { return x(Inserted(i, axis, position)); });
}

Value Reduce(Reducer reducer, Value x, const Ints& axes, KeepDims keep) {
  return ReduceAlong(reducer, x.shape(), NormalAxes(axes, x.rank()), keep,
                     [&](const Indices& i) { return x(i); });
}

Value Mean(Value x, const Ints& axes, KeepDims keep) {
  Expr count = 1;
  for (const int64_t axis : NormalAxes(axes, x.rank())) count = count * x.dim(axis);
  const auto sum = [&](Value terms) { return Reduce(Reducer::kSum, terms, axes, keep); };
  if (IsFloat(x.dtype())) return sum(x) / count;
  // A mean of integers fits their type, but their sum may not.
  if (Bits(x.dtype()) < 64) return Cast(x.dtype(), sum(Cast(DType::kI64, x)) / count);
  // No type is wider, so the quotients and the remainders are summed apart.
  const Expr n = Cast(x.dtype(), count);
  const Value remainders = sum(Map(x, [&](const Expr& e) { return e % n; }));
  return Map(sum(x / count), remainders, [&](const Expr& quotients, const Expr& rest) {
    const Expr whole = quotients + rest / n;
    const Expr fraction = rest % n;
    // The mean is rounded towards zero, which moves it where the two parts differ in sign.
    return whole - Cast(x.dtype(), whole > 0 && fraction < 0) + Cast(x.dtype(), whole < 0 && fraction > 0);
  });
}

// Finds the extreme, and then the least or greatest position that holds it. Both are plain reductions.
Value ArgExtreme(Reducer reducer, Value x, int64_t axis, KeepDims keep, Tie tie) {
  const bool last = tie == Tie::kLast;
  axis = NormalAxis(axis, x.rank());
  const Value extreme = Reduce(reducer, x, {axis}, kKeepDims);
  const auto candidate = [&](const Indices& i) {
    const Expr found = Eq(x(i), extreme(With(i, axis, 0))) || IsNan(x(i));
    return Cast(DType::kI32, Select(found, i[axis], last ? 0 : x.dim(axis) - 1));
  };
  return Cast(DType::kI64,
              ReduceAlong(last ? Reducer::kMax : Reducer::kMin, x.shape(), {axis}, keep, candidate));
}

Expr Everywhere(const Shape& shape, const Formula& condition) {
  if (Proven(condition(Axes(shape))) || Product(shape).AsInt() == 0) return Bool(true);
  const Value failed = ReduceAlong(Reducer::kMax, shape, Iota(0, std::ssize(shape)), kDropDims,
                                   [&](const Indices& i) { return Cast(DType::kI32, !condition(i)); });
  return failed(Indices{}) <= 0;
}

Value MatMul(Value a, Value b) {
  ExpectSameType(ExpectNumber(a), b);
  if (a.rank() == 0 || b.rank() == 0) Invalid("a matrix product takes no scalars");
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, {0}), b), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, {1})), {-1});
  a = Require(a, Eq(a.dim(-1), b.dim(-2)), "the shapes ", ShapeText(a.shape()), " and ", ShapeText(b.shape()),
              " cannot be multiplied");
  const Shape a_batch = Part(a.shape(), 0, a.rank() - 2);
  const Shape b_batch = Part(b.shape(), 0, b.rank() - 2);
  const Shape batch = BroadcastShapes({a_batch, b_batch});
  a = RequireBroadcast(a, a_batch, batch);
  b = RequireBroadcast(b, b_batch, batch);
  const int64_t row = std::ssize(batch);
  return Sum(Joined(batch, {a.dim(-2), b.dim(-1)}), {a.dim(-1)}, [&](const Indices& i, const Indices& r) {
    const Indices n = Part(i, 0, row);
    return a(Joined(BroadcastIndices(a_batch, n), {i[row], r[0]})) *
           b(Joined(BroadcastIndices(b_batch, n), {r[0], i[row + 1]}));
  });
}

Value Softmax(Value x, const Ints& axes) {
  // Shifted, so that Exp cannot overflow.
  const Value e = Map(ExpectFloat(x) - Reduce(Reducer::kMax, x, axes, kKeepDims), Exp);
  const Value inverse =
      Map(Reduce(Reducer::kSum, e, axes, kKeepDims), [](const Expr& sum) { return 1 / sum; });
  return e * inverse;
}

Value LogSoftmax(Value x, const Ints& axes) {
  const Value shifted = ExpectFloat(x) - Reduce(Reducer::kMax, x, axes, kKeepDims);
  return shifted - Map(Reduce(Reducer::kSum, Map(shifted, Exp), axes, kKeepDims), Log);
}

Expr Sigmoid(const Expr& x) { return 1 / (1 + Exp(-x)); }

}  // namespace onnxcc
