// Sequences and optionals. While a length and the positions in it are known when compiling, a sequence is a
// list and its operators only edit that. Otherwise they move the rows of its parts.
#include "ops/control/sequence.h"

#include "ops/checks.h"
#include "ops/control/iteration.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/tensor/indexing.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

using Items = std::vector<Datum>;

// Slicing and joining treat strings as bytes with one more axis.
Value Storage(const Datum& x) { return x.tensor.defined() ? x.tensor : BytesOf(x); }
Datum Stored(Value storage, const Form& form) {
  return form.kind == Form::kStrings ? StringsOf(storage) : storage;
}

Datum Given(const OnnxNode& node, size_t k) {
  if (!node.Has(k)) Invalid("input ", k, " is missing");
  return node.inputs[k];
}

Datum SequenceInput(const OnnxNode& node) {
  if (!IsSequence(Given(node, 0))) Invalid("input 0 must be a sequence");
  return node.inputs[0];
}

Datum ElementInput(const OnnxNode& node, size_t k) {
  if (FormOf(Given(node, k)).IsContainer()) Invalid("input ", k, " must be a tensor");
  return node.inputs[k];
}

// Counted from the end where negative.
Expr Position(Value position, const Expr& length) {
  Expr at = Cast(DType::kIndex, OnlyElement(ExpectInteger(position), "the position"));
  if (const std::optional<Exprs> known = TryKnownElements(position)) at = known->at(0);
  return Select(at < 0, at + length, at);
}

// A sequence of `length` rows, each taken from `source` of its position.
Values WithRows(const Values& parts, const Expr& length, const std::function<Expr(const Expr&)>& source) {
  Values moved = {ScalarOf(length)};
  for (size_t k = 1; k < parts.size(); ++k) {
    moved.push_back(
        Compute(parts[k].shape(), [&](const Indices& i) { return parts[k](With(i, 0, source(i[0]))); }));
  }
  return moved;
}

Datum Guarded(Values parts, const Form& form, const Expr& is_in_range) {
  if (Proven(!is_in_range)) Invalid("the position is outside the sequence");
  parts[0] = Checked(parts[0], is_in_range, RunError::kIndex);
  return Unpack(parts, form);
}

Outputs SequenceInsert(const OnnxNode& node) {
  const Datum sequence = SequenceInput(node);
  const Datum item = ElementInput(node, 1);
  const Expr length = LengthOf(sequence);
  const Expr at = node.Has(2) ? Position(node[2], length) : length;
  const Expr is_in_range = at >= 0 && at <= length;
  if (sequence.composite->items && at.AsInt() && Proven(is_in_range)) {
    return {ListedFrom(Form::kSequence, sequence.composite->items->Inserted(*at.AsInt(), item))};
  }
  const Form own = FormOf(sequence);
  const Form form = Container(Form::kSequence, Union(own.element(), FormOf(item)), own.capacity + 1);
  Values parts = Pack(sequence, form);
  if (at != length)
    parts = WithRows(parts, length, [&](const Expr& row) { return Select(row > at, row - 1, row); });
  parts[0] = ScalarOf(length + 1);
  const Values row = Pack(item, form.element());
  for (size_t k = 0; k < row.size(); ++k) parts[k + 1] = WithRow(parts[k + 1], at, row[k]);
  return {Guarded(parts, form, is_in_range)};
}

Outputs SequenceErase(const OnnxNode& node) {
  const Datum sequence = SequenceInput(node);
  const Expr length = LengthOf(sequence);
  const Expr at = node.Has(1) ? Position(node[1], length) : length - 1;
  const Expr is_in_range = at >= 0 && at < length;
  if (sequence.composite->items && at.AsInt() && Proven(is_in_range)) {
    return {ListedFrom(Form::kSequence, sequence.composite->items->Erased(*at.AsInt()))};
  }
  const Form form = FormOf(sequence);
  const auto source = [&](const Expr& row) { return Select(row >= at, row + 1, row); };
  return {Guarded(WithRows(Pack(sequence, form), Max(length - 1, 0), source), form, is_in_range)};
}

constexpr int64_t kMostListedPieces = 1 << 14;

// The lengths of the pieces that SplitToSequence cuts an axis into, if their number is known.
std::optional<Exprs> PieceLengths(Value split, std::optional<int64_t> step, const Expr& extent) {
  const std::optional<int64_t> count = (step ? CeilDiv(extent, *step) : split.dim(0)).AsInt();
  if (!count || *count > kMostListedPieces) return std::nullopt;
  if (std::optional<Exprs> known = step ? std::nullopt : TryKnownElements(split)) return known;
  Exprs lengths;
  for (int64_t k = 0; k < *count; ++k)
    lengths.push_back(step ? Min(*step, extent - *step * k) : RunTimeSize(split(k), {0, extent.range().max}));
  return lengths;
}

Datum ListedPieces(Value x, const Form& form, int64_t axis, const Exprs& lengths) {
  Exprs starts = {0};
  for (const Expr& length : lengths) {
    x = Require(x, length >= 0, "a piece has a negative length");
    starts.push_back(starts.back() + length);
  }
  x = Require(x, Eq(starts.back(), x.dim(axis)), "the pieces do not add up to ", x.dim(axis));
  Items pieces;
  for (size_t k = 0; k < lengths.size(); ++k)
    pieces.push_back(Stored(Slice(x, axis, starts[k], lengths[k]), form));
  return Listed(Form::kSequence, pieces);
}

// The same where the run decides how many pieces there are. A loop cuts them.
Datum PackedPieces(Value x, const Form& form, int64_t axis, Value lengths, Scope& scope) {
  const Expr extent = x.dim(axis);
  const Expr count = lengths.dim(0);
  // Exporters fill the lengths with one number, which then is a fixed dimension of every piece.
  const auto* formula = lengths.node->As<ComputeOp>();
  const Expr any_length = formula ? Cast(DType::kIndex, formula->result) : extent;
  const Value ends = Cumulative(Reducer::kSum, Cast(DType::kI64, lengths), 0);
  const Expr are_valid =
      Everywhere({count}, [&](const Indices& i) { return InBounds({lengths(i)}, {extent + 1}); });
  x = Checked(x, are_valid && Eq(Cast(DType::kIndex, ends(count - 1)), extent), RunError::kShape);
  const int64_t longest = std::clamp<int64_t>(any_length.range().max, 0, extent.range().max);
  const auto cut = [&](const Expr& k, const Items&) {
    const Expr length = any_length.AsInt() ? Expr(longest) : RunTimeSize(lengths(k), {0, longest});
    return Trip{.collected = {Stored(Slice(x, axis, Cast(DType::kIndex, ends(k - 1)), length), form)}};
  };
  return Iterate({count, {}, {}, cut}, scope).collected[0];
}

Outputs SplitToSequence(const OnnxNode& node) {
  const Form form = FormOf(Given(node, 0));
  const Value x = Storage(node.inputs[0]);
  const int64_t axis = NormalAxis(node.Int("axis", 0), std::ssize(form.dims));
  const Expr extent = x.dim(axis);
  const bool keeps_axis = node.Flag("keepdims", true);
  const Value split = node.Has(1) ? ExpectInteger(node[1]) : ScalarOf(1);
  if (split.rank() != 0) ExpectRank(split, 1, "split");
  std::optional<int64_t> step;
  if (split.rank() == 0) step = KnownInts(split, "the length of the pieces")[0];
  if (step && *step <= 0) Invalid("the length of the pieces is ", *step);
  if (step) step = std::min(*step, kIndexLimit);

  // The standard ignores keepdims beside a split. PyTorch writes unbind with both, and ONNX Runtime obeys it.
  const bool unstacks = step == 1 && (!node.Has(1) || !keeps_axis || !extent.AsInt());
  if (unstacks) return {Unstacked(Stored(keeps_axis ? Unsqueeze(x, {axis + 1}) : x, form), axis)};
  if (const std::optional<Exprs> lengths = PieceLengths(split, step, extent))
    return {ListedPieces(x, form, axis, *lengths)};
  const auto of_step = [&](const Indices& i) { return Min(*step, extent - i[0] * *step); };
  return {
      PackedPieces(x, form, axis, step ? Compute({CeilDiv(extent, *step)}, of_step) : split, *node.scope)};
}

Form JoinableElement(const Datum& sequence) {
  Form element = FormOf(sequence).element();
  if (element.kind == Form::kNothing) Invalid("the sequence is empty");
  if (element.IsContainer()) Invalid("the elements of the sequence are not tensors");
  if (element.mixed_ranks) Invalid("the elements of the sequence differ in rank");
  return element;
}

// The shape that the elements of a packed sequence must share, but for the axis `except`. Adds the checks to
// `data`.
Shape CommonShape(const Datum& sequence, const Expr& length, int64_t except, Value& data) {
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
  const Shape shape = CommonShape(sequence, length, -1, data);
  const int64_t end = 1 + std::ssize(shape);
  return Compute(Joined(Joined({length}, shape), Part(data.shape(), 2)), [&](const Indices& i) {
    return data(Joined({i[0], Flatten(Part(i, 1, end), shape)}, Part(i, end)));
  });
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  return from == to ? x : Transpose(x, MovingAxis(x.rank(), from, to));
}

// For a packed sequence whose elements differ along `axis`.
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

Outputs ConcatFromSequence(const OnnxNode& node) {
  const int64_t axis = node.Int("axis");
  return {node.Flag("new_axis") ? Stacked(SequenceInput(node), axis)
                                : Concatenated(SequenceInput(node), axis)};
}

Outputs SequenceAt(const OnnxNode& node) {
  const Datum sequence = SequenceInput(node);
  return {ElementAt(sequence, Position(node[1], LengthOf(sequence)))};
}

Outputs SequenceConstruct(const OnnxNode& node) {
  Items items;
  for (size_t k = 0; k < node.inputs.size(); ++k) items.push_back(ElementInput(node, k));
  return {Listed(Form::kSequence, items)};
}

// The first element to be inserted tells the type, so that the attribute need not.
Outputs SequenceEmpty(const OnnxNode& node) {
  node.HasAttribute("dtype");
  return {Listed(Form::kSequence, {})};
}

Outputs MakeOptional(const OnnxNode& node) {
  if (!node.HasAttribute("type") && !node.Has(0)) Invalid("it needs an input or a type");
  if (node.Has(0) && IsOptional(node.inputs[0])) Invalid("its input is an optional already");
  return {Listed(Form::kOptional, node.Has(0) ? Items{node.inputs[0]} : Items{})};
}

Outputs OptionalHasElement(const OnnxNode& node) {
  return ScalarOf(node.Has(0) && IsOptional(node.inputs[0]) ? LengthOf(node.inputs[0]) > 0
                                                            : Bool(node.Has(0)));
}

Outputs OptionalGetElement(const OnnxNode& node) {
  return {IsOptional(Given(node, 0)) ? ValueOfOptional(node.inputs[0]) : node.inputs[0]};
}

}  // namespace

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
    Items backwards = items->ToVector();
    std::ranges::reverse(backwards);
    return Listed(form.kind, backwards);
  }
  const Expr length = LengthOf(sequence);
  return Unpack(WithRows(parts, length, [&](const Expr& row) { return length - 1 - row; }), form);
}

Operators SequenceOperators() {
  return {
      {"ConcatFromSequence", 11, ConcatFromSequence},
      {"Optional", 15, MakeOptional},
      {"OptionalGetElement", 15, OptionalGetElement},
      {"OptionalHasElement", 15, OptionalHasElement},
      {"SequenceAt", 11, SequenceAt},
      {"SequenceConstruct", 11, SequenceConstruct},
      {"SequenceEmpty", 11, SequenceEmpty},
      {"SequenceErase", 11, SequenceErase},
      {"SequenceInsert", 11, SequenceInsert},
      {"SequenceLength", 11, [](const OnnxNode& node) { return ScalarOf(LengthOf(SequenceInput(node))); }},
      {"SplitToSequence", 11, SplitToSequence},
  };
}

}  // namespace onnxcc
