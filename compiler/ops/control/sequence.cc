// The operators on sequences and optionals. While its length and the positions in it are known when
// compiling, a sequence is listed, and its operators only edit that list. Otherwise they move its rows.
#include <algorithm>

#include "ops/checks.h"
#include "ops/control/iteration.h"
#include "ops/control/stacking.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

Datum SequenceInput(const OnnxNode& node) {
  if (!IsSequence(node.Required(0))) Invalid("input 0 must be a sequence");
  return node.inputs[0];
}

Datum ElementInput(const OnnxNode& node, size_t k) {
  if (FormOf(node.Required(k)).IsContainer()) Invalid("input ", k, " must be a tensor");
  return node.inputs[k];
}

// A position in a sequence, which the model may count from the end.
Expr Position(Value position, const Expr& length) {
  Expr at = Cast(DType::kIndex, OnlyElement(ExpectInteger(position), "the position"));
  if (const std::optional<Exprs> known = TryKnownElements(position)) at = known->at(0);
  return FromStart(at, length);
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
  Datums pieces;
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
  const auto cut = [&](const Expr& k, const Datums&) {
    const Expr length = any_length.AsInt() ? Expr(longest) : RunTimeSize(lengths(k), {0, longest});
    return Trip{.collected = {Stored(Slice(x, axis, Cast(DType::kIndex, ends(k - 1)), length), form)}};
  };
  return Iterate({.trips = count, .body = cut}, scope).collected[0];
}

Outputs SplitToSequence(const OnnxNode& node) {
  const Form form = FormOf(node.Required(0));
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
  Datums items;
  for (size_t k = 0; k < node.inputs.size(); ++k) items.push_back(ElementInput(node, k));
  return {Listed(Form::kSequence, items)};
}

// The first element to be inserted tells the type, so that the attribute need not.
Outputs SequenceEmpty(const OnnxNode& node) {
  node.MarkRead("dtype");
  return {Listed(Form::kSequence, {})};
}

Outputs MakeOptional(const OnnxNode& node) {
  if (!node.HasAttribute("type") && !node.Has(0)) Invalid("it needs an input or a type");
  if (node.Has(0) && IsOptional(node.inputs[0])) Invalid("its input is an optional already");
  return {Listed(Form::kOptional, node.Has(0) ? Datums{node.inputs[0]} : Datums{})};
}

Outputs OptionalHasElement(const OnnxNode& node) {
  return ScalarOf(node.Has(0) && IsOptional(node.inputs[0]) ? LengthOf(node.inputs[0]) > 0
                                                            : Bool(node.Has(0)));
}

Outputs OptionalGetElement(const OnnxNode& node) {
  return {IsOptional(node.Required(0)) ? ValueOfOptional(node.inputs[0]) : node.inputs[0]};
}

}  // namespace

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
