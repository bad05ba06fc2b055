#include "ops/control/stacking.h"

#include <algorithm>

#include "ops/algebra.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

Form JoinableElement(const Datum& sequence) {
  Form element = FormOf(sequence).element();
  if (element.kind == Form::kNothing) Invalid("the sequence is empty");
  if (element.IsContainer()) Invalid("the elements of the sequence are not tensors");
  if (element.mixed_ranks) Invalid("the elements of the sequence differ in rank");
  return element;
}

// The shape that the elements of a packed sequence must share, but for the axis `except`. Adds the checks to
// `data`.
Shape CommonShape(const Datum& sequence, const Expr& length, std::optional<int64_t> except, Value& data) {
  const Form& element = sequence.composite->form.element();
  Shape shape = element.FixedShape();
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].defined() || axis == except) continue;
    const Value shapes = sequence.composite->parts[2];
    shape[axis] = RunTimeSize(shapes(0, axis), {0, element.dims[axis].bound});
    const Expr agrees =
        Everywhere({length}, [&](const Indices& i) { return Eq(shapes(i[0], axis), shapes(0, axis)); });
    data = Checked(data, agrees, RunError::kShape);
  }
  return shape;
}

// A packed sequence as one tensor, whose first axis runs over its elements.
Value Rows(const Datum& sequence) {
  const Form element = JoinableElement(sequence);
  const Expr length = LengthOf(sequence);
  Value data = sequence.composite->parts[1];
  if (!element.Varies()) return length == data.dim(0) ? data : Slice(data, 0, 0, length);
  const Shape shape = CommonShape(sequence, length, std::nullopt, data);
  const int64_t end = 1 + std::ssize(shape);
  return Compute(Joined(Joined({length}, shape), Part(data.shape(), 2)), [&](const Indices& i) {
    return data(Joined({i[0], Flatten(Part(i, 1, end), shape)}, Part(i, end)));
  });
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  return from == to ? x : Transpose(x, MovingAxis(x.rank(), from, to));
}

// Joins a packed sequence whose elements differ along `axis`. With lengths 2, 1 and 3 they start at 0, 2 and
// 3, and the positions of the result come from the rows 0, 0, 1, 2, 2, 2.
Value ConcatUneven(const Datum& sequence, int64_t axis) {
  const auto& [form, parts, items] = *sequence.composite;
  const Expr length = LengthOf(sequence);
  const int64_t bound = form.element().dims[axis].bound;
  const Value shapes = parts[2];
  Value data = parts[1];
  Shape shape = CommonShape(sequence, length, axis, data);
  const Value starts = Sum({length + 1}, {length}, [&](const Indices& i, const Indices& r) {
    return Select(r[0] < i[0], shapes(r[0], axis), 0);
  });
  shape[axis] = RunTimeSize(starts(length), {0, form.capacity * bound});
  const Value rows = Sum({shape[axis]}, {length}, [&](const Indices& i, const Indices& r) {
    return Cast(DType::kI32, starts(r[0] + 1) <= Cast(DType::kI64, i[0]));
  });
  const auto index = [&](const Expr& e) { return Clamp(Cast(DType::kIndex, e), 0, bound); };
  const int64_t rank = std::ssize(shape);
  return Compute(Joined(shape, Part(data.shape(), 2)), [&](const Indices& i) {
    const Expr row = Cast(DType::kIndex, rows(i[axis]));
    const Indices inside = With(Part(i, 0, rank), axis, index(Cast(DType::kI64, i[axis]) - starts(row)));
    return data(Joined({row, Flatten(inside, With(shape, axis, index(shapes(row, axis))))}, Part(i, rank)));
  });
}

Values ListedStorage(const Datum& sequence, const Form& element) {
  Values all;
  for (const Datum& item : sequence.composite->items->ToVector()) {
    all.push_back(IsStrings(item) ? WithWidth(BytesOf(item), element.capacity) : item.tensor);
  }
  return all;
}

}  // namespace

Value Storage(const Datum& x) { return x.tensor.defined() ? x.tensor : BytesOf(x); }
Datum Stored(Value storage, const Form& form) {
  return form.kind == Form::kStrings ? StringsOf(storage) : storage;
}

Values WithRows(const Values& parts, const Expr& length, const std::function<Expr(const Expr&)>& source) {
  Values moved = {ScalarOf(length)};
  for (size_t k = 1; k < parts.size(); ++k) {
    moved.push_back(
        Compute(parts[k].shape(), [&](const Indices& i) { return parts[k](With(i, 0, source(i[0]))); }));
  }
  return moved;
}

Datum Concatenated(const Datum& sequence, int64_t axis) {
  const Form element = JoinableElement(sequence);
  axis = NormalAxis(axis, std::ssize(element.dims));
  if (sequence.composite->items) return Stored(Concat(ListedStorage(sequence, element), axis), element);
  if (!element.dims[axis].size.defined()) return Stored(ConcatUneven(sequence, axis), element);
  const Value x = MoveAxis(Rows(sequence), 0, axis);
  return Stored(Reshape(x, With(Without(x.shape(), axis), axis, x.dim(axis) * x.dim(axis + 1))), element);
}

Datum Stacked(const Datum& sequence, int64_t axis) {
  const Form element = JoinableElement(sequence);
  axis = NormalAxis(axis, std::ssize(element.dims) + 1);
  if (!sequence.composite->items) return Stored(MoveAxis(Rows(sequence), 0, axis), element);
  Values slices = ListedStorage(sequence, element);
  for (Value& slice : slices) slice = Unsqueeze(slice, {axis});
  return Stored(Concat(slices, axis), element);
}

Datum Unstacked(const Datum& tensor, int64_t axis) {
  Form element = FormOf(tensor);
  const Value storage = Storage(tensor);
  axis = NormalAxis(axis, std::ssize(element.dims));
  const auto [length, capacity] = element.dims[axis];
  element.dims.erase(element.dims.begin() + axis);
  const Value rows = Resized(MoveAxis(storage, axis, 0), 0, capacity);
  return Unpack({ScalarOf(length), rows}, Container(Form::kSequence, element, capacity));
}

Datum Reversed(const Datum& sequence) {
  const auto& [form, parts, items] = *sequence.composite;
  if (items) {
    Datums backwards = items->ToVector();
    std::ranges::reverse(backwards);
    return Listed(form.kind, backwards);
  }
  const Expr length = LengthOf(sequence);
  return Unpack(WithRows(parts, length, [&](const Expr& row) { return length - 1 - row; }), form);
}

}  // namespace onnxcc
