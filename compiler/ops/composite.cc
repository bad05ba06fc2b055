#include "ops/composite.h"

#include "ops/algebra.h"
#include "ops/known.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

Datum Packed(Form form, Values parts) {
  return Datum(std::make_shared<const Composite>(Composite{std::move(form), std::move(parts)}));
}

// The parts of `x` in its own form.
Values OwnParts(const Datum& x) {
  if (x.tensor.defined()) return {x.tensor};
  const auto& [form, parts, items] = *x.composite;
  if (!items) return parts;
  std::vector<Values> columns(PartsOf(form.element()).size());
  for (const Datum& item : items->ToVector()) {
    const Values row = Pack(item, form.element());
    for (size_t k = 0; k < row.size(); ++k) columns[k].push_back(Unsqueeze(row[k], {0}));
  }
  Values stacked = {ScalarOf(items->size())};
  for (const Values& column : columns) stacked.push_back(Concat(column, 0));
  return stacked;
}

Value UnpackVarying(const Values& parts, const Form& form) {
  if (form.mixed_ranks) Unsupported("the rank of a tensor depends on the data");
  Shape shape;
  for (const auto& [size, bound] : form.dims) {
    shape.push_back(size.defined() ? size : RunTimeSize(parts[1](shape.size()), {0, bound}));
  }
  const int64_t rank = std::ssize(shape);
  return Compute(Joined(shape, Part(parts[0].shape(), 1)), [&](const Indices& i) {
    return parts[0](Joined({Flatten(Part(i, 0, rank), shape)}, Part(i, rank)));
  });
}

}  // namespace

Form FormOf(const Datum& x) {
  if (!x.defined()) Invalid("a value is missing");
  return x.tensor.defined() ? TensorForm(x.tensor) : x.composite->form;
}

bool IsSequence(const Datum& x) { return x.composite && x.composite->form.kind == Form::kSequence; }
bool IsOptional(const Datum& x) { return x.composite && x.composite->form.kind == Form::kOptional; }

Values Pack(const Datum& x, const Form& form) { return Repack(OwnParts(x), FormOf(x), form); }

Datum Unpack(const Values& parts, const Form& form) {
  if (form.IsContainer()) return Packed(form, parts);
  const Value data = form.Varies() ? UnpackVarying(parts, form) : parts[0];
  return form.kind == Form::kStrings ? StringsOf(data) : data;
}

Values Pack(const Datums& all, const std::vector<Form>& forms) {
  Values parts;
  for (size_t k = 0; k < all.size(); ++k) {
    for (const Value part : Pack(all[k], forms[k])) parts.push_back(part);
  }
  return parts;
}

Datums Unpack(const Values& parts, const std::vector<Form>& forms) {
  Datums all;
  auto next = parts.begin();
  for (const Form& form : forms) {
    const auto first = std::exchange(next, next + std::ssize(PartsOf(form)));
    all.push_back(Unpack(Values(first, next), form));
  }
  return all;
}

Datum Listed(Form::Kind kind, const Datums& items) { return ListedFrom(kind, ItemList(items)); }

Datum ListedFrom(Form::Kind kind, ItemList items) {
  const Form form = Container(kind, items.element(), items.size());
  return Datum(std::make_shared<const Composite>(Composite{.form = form, .items = std::move(items)}));
}

Expr LengthOf(const Datum& container) {
  const auto& [form, parts, items] = *container.composite;
  if (items) return items->size();
  const std::optional<Exprs> known = TryKnownElements(parts[0]);
  if (known && Interval{0, form.capacity}.Contains(known->at(0).range())) return known->at(0);
  return RunTimeSize(parts[0](), {0, form.capacity}, "length");
}

Datum ElementAt(const Datum& container, const Expr& position) {
  const auto& [form, parts, items] = *container.composite;
  const Expr exists = position >= 0 && position < LengthOf(container);
  // A loop of no trips may ask for any element.
  if ((position.AsInt() && Proven(!exists)) || form.element().kind == Form::kNothing)
    Invalid("there is no element ", position);
  if (items && position.AsInt()) return items->At(*position.AsInt());
  const Values all = OwnParts(container);
  Values element;
  for (size_t k = 1; k < all.size(); ++k) {
    element.push_back(Checked(Pick(all[k], 0, position), exists, RunError::kIndex));
  }
  return Unpack(element, form.element());
}

Datum ValueOfOptional(const Datum& optional) {
  if (optional.composite->form.capacity == 0) Invalid("the optional has no value");
  return ElementAt(optional, 0);
}

Datum CheckedDatum(const Datum& x, const Expr& condition, RunError error) {
  if (Proven(condition)) return x;
  if (x.composite && x.composite->items && x.composite->items->size() > 0) {
    Datums items = x.composite->items->ToVector();
    for (Datum& item : items) item = CheckedDatum(item, condition, error);
    return Listed(x.composite->form.kind, items);
  }
  Values parts = OwnParts(x);
  parts[0] = Checked(parts[0], condition, error);
  return Unpack(parts, FormOf(x));
}

}  // namespace onnxcc
