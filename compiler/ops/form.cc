#include "ops/form.h"

#include <algorithm>

#include "ops/algebra.h"

namespace onnxcc {
namespace {

// In the functions below, `rows` are the leading axes that the containers around a value give its parts.

// The part that holds the shape of a tensor in the form `to`.
Value ShapesAs(const Values& parts, const Form& from, const Form& to, const Shape& rows) {
  const int64_t rank = std::ssize(from.dims);
  const Value own = from.Varies() ? parts[1] : VectorOf(rank == 0 ? Exprs{-1} : from.FixedShape());
  return Compute(Joined(rows, {std::ssize(to.dims)}), [&](const Indices& i) {
    return Select(i.back() < rank, from.Varies() ? own(i) : own(i.back()), -1);
  });
}

Values RepackTensor(const Values& parts, const Form& from, const Form& to, const Shape& rows) {
  Value data = parts[0];
  if (to.kind == Form::kStrings) {
    if (from.capacity > to.capacity) {
      const Expr fits = Everywhere(Without(data.shape(), data.rank() - 1),
                                   [&](const Indices& i) { return Eq(data(Joined(i, {to.capacity})), 0); });
      data = Checked(data, fits, RunError::kSize);
    }
    data = Resized(data, data.rank() - 1, to.capacity);
  }
  if (!to.Varies()) return {data};

  if (!from.Varies()) {
    const Shape bytes = to.kind == Form::kStrings ? Shape{to.capacity} : Shape{};
    data = Reshape(data, Joined(Joined(rows, {Product(from.FixedShape())}), bytes));
  }
  Value shapes = ShapesAs(parts, from, to, rows);
  for (int64_t axis = 0; axis < from.dims.size(); ++axis) {
    const int64_t bound = to.dims[axis].bound;
    if (from.dims[axis].bound <= bound) continue;
    const Expr fits = Everywhere(rows, [&](const Indices& i) { return shapes(Joined(i, {axis})) <= bound; });
    shapes = Checked(shapes, fits, RunError::kSize);
  }
  return {Resized(data, std::ssize(rows), ElementCount(to.Bounds())), shapes};
}

Values RepackRows(const Values& parts, const Form& from, const Form& to, const Shape& rows) {
  if (from == to) return parts;
  const int64_t axis = std::ssize(rows);
  Values result;
  if (from.kind == Form::kNothing) {
    for (const FormPart& part : PartsOf(to)) {
      result.push_back(Full(Joined(rows, part.type.shape), ConstBits(part.type.dtype, 0)));
    }
    return result;
  }
  if (to.kind == Form::kOptional && from.kind != Form::kOptional) {
    result.push_back(Full(rows, Const(DType::kI64, 1)));
    for (const Value part : RepackRows(parts, from, to.element(), rows))
      result.push_back(Unsqueeze(part, {axis}));
    return result;
  }
  if (!to.IsContainer()) return RepackTensor(parts, from, to, rows);

  Value length = parts[0];
  if (from.capacity > to.capacity) {
    const Expr fits = Everywhere(rows, [&](const Indices& i) { return length(i) <= to.capacity; });
    length = Checked(length, fits, RunError::kSize);
  }
  result.push_back(length);
  const Values elements(parts.begin() + 1, parts.end());
  for (const Value part : RepackRows(elements, from.element(), to.element(), Joined(rows, {from.capacity}))) {
    result.push_back(Resized(part, axis, to.capacity));
  }
  return result;
}

Form TensorUnion(const Form& a, const Form& b) {
  Form both = a;
  both.capacity = std::max(a.capacity, b.capacity);
  both.mixed_ranks = a.mixed_ranks || b.mixed_ranks || a.dims.size() != b.dims.size();
  both.dims.resize(std::max(a.dims.size(), b.dims.size()));
  for (size_t axis = 0; axis < both.dims.size(); ++axis) {
    const auto extent = [&](const Form& form) {
      return axis < form.dims.size() ? form.dims[axis] : Fixed(1);
    };
    const bool agrees = extent(a) == extent(b) && !both.mixed_ranks;
    both.dims[axis] = agrees ? extent(a) : Extent{.bound = std::max(extent(a).bound, extent(b).bound)};
  }
  return both;
}

}  // namespace

Value Resized(Value x, int64_t axis, const Expr& size) {
  if (x.dim(axis) == size) return x;
  return Compute(With(x.shape(), axis, size), [&](const Indices& i) { return x(i); });
}

Value WithRow(Value rows, const Expr& position, Value row) {
  return Update(rows, row.shape(), [&](const Indices& i) { return Write{Inserted(i, 0, position), row(i)}; });
}

bool Form::Varies() const {
  return std::ranges::any_of(dims, [](const Extent& extent) { return !extent.size.defined(); });
}

Shape Form::FixedShape() const {
  Shape shape;
  for (const Extent& extent : dims) shape.push_back(extent.size);
  return shape;
}

Ints Form::Bounds() const {
  Ints bounds;
  for (const Extent& extent : dims) bounds.push_back(extent.bound);
  return bounds;
}

std::string Form::Text() const {
  if (kind == kNothing) return "nothing";
  if (IsContainer()) return (kind == kSequence ? "sequence of " : "optional ") + element().Text();
  const auto show = [](const Extent& e) { return e.size.defined() ? Cat(e.size) : Cat("<=", e.bound); };
  return Cat(kind == kStrings ? "string" : Name(dtype), "[", Join(dims, ", ", show), "]");
}

Form Container(Form::Kind kind, Form element, int64_t capacity) {
  return {.kind = kind, .capacity = capacity, .inside = {std::move(element)}};
}

Form TensorForm(Value x) {
  Form form{.kind = Form::kTensor, .dtype = x.dtype()};
  for (const Expr& dim : x.shape()) form.dims.push_back(Fixed(dim));
  return form;
}

std::vector<FormPart> PartsOf(const Form& form) {
  if (form.kind == Form::kNothing) return {};
  if (form.IsContainer()) {
    const TensorType count{DType::kI64, {}};
    std::vector<FormPart> parts = {
        form.kind == Form::kSequence ? FormPart{count, "_length", "the number of elements in the sequence"}
                                     : FormPart{count, "_present", "1 if the optional has a value, else 0"}};
    for (FormPart part : PartsOf(form.element())) {
      part.type.shape = Inserted(part.type.shape, 0, form.capacity);
      parts.push_back(std::move(part));
    }
    return parts;
  }
  FormPart data{{form.dtype, form.Varies() ? Shape{ElementCount(form.Bounds())} : form.FixedShape()}};
  if (form.kind == Form::kStrings) {
    data.type.shape.emplace_back(form.capacity);
    data.note = Cat("C strings in UTF-8, each in a row of ", form.capacity, " bytes.");
    data.is_text = true;
  }
  if (!form.Varies()) return {data};
  const std::string note =
      "the actual shape of " + form.Text() + (form.mixed_ranks ? "; -1 past its rank" : "");
  return {data, {{DType::kI64, {std::ssize(form.dims)}}, "_shape", note}};
}

Form Union(const Form& a, const Form& b) {
  if (a.kind == Form::kNothing) return b;
  if (b.kind == Form::kNothing) return a;
  if (a.kind == Form::kOptional && b.kind != Form::kOptional) return Union(a, Container(a.kind, b, 1));
  if (a.kind != Form::kOptional && b.kind == Form::kOptional) return Union(b, a);
  if (a.kind != b.kind || a.dtype != b.dtype) Invalid("the types ", a.Text(), " and ", b.Text(), " differ");
  if (!a.IsContainer()) return TensorUnion(a, b);
  return Container(a.kind, Union(a.element(), b.element()), std::max(a.capacity, b.capacity));
}

// Symbols are numbered in the order of their creation.
Expr Moment() { return Symbol("moment", {}); }

Form SeenFrom(Form form, const Expr& moment) {
  for (Form& element : form.inside) element = SeenFrom(element, moment);
  const auto is_later = [&](const Expr& symbol) { return symbol.payload() > moment.payload(); };
  for (Extent& extent : form.dims) {
    if (extent.size.defined() && std::ranges::any_of(Collect(extent.size, Op::kSymbol), is_later))
      extent.size = {};
  }
  return form;
}

Form Regrown(const Form& before, Form after, const Growth& choose) {
  if (before.kind != after.kind) return after;
  if (after.capacity > before.capacity) after.capacity = choose(after.kind, before.capacity, after.capacity);
  for (Form& element : after.inside) element = Regrown(before.element(), element, choose);
  for (size_t axis = 0; axis < before.dims.size(); ++axis) {
    const Extent& old = before.dims[axis];
    int64_t& bound = after.dims[axis].bound;
    if (!old.size.defined() && bound > old.bound) bound = choose(Form::kTensor, old.bound, bound);
  }
  return after;
}

Values Repack(const Values& parts, const Form& from, const Form& to) {
  return RepackRows(parts, from, to, {});
}

}  // namespace onnxcc
