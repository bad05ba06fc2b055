// An operator that only moves elements needs no formula for strings. Each string is replaced by its row in a
// table, the formula moves those numbers, and the result is looked up:
//
//   Gather(["a", "b", "c"], [2, 0])   =>   Gather([1, 2, 3], [2, 0]) = [3, 1]   =>   ["c", "a"]
#include "ops/text/string_forms.h"

#include <algorithm>

#include "ops/algebra.h"
#include "ops/text/numerals.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

constexpr int64_t kOnnxString = 8;  // In TensorProto.DataType.

bool OnlyMoves(const OnnxNode& node) {
  static const std::set<std::string> kTypes = {
      "CenterCropPad",   "Compress",       "Concat",          "DepthToSpace", "Expand",    "Flatten",
      "Gather",          "GatherElements", "GatherND",        "OneHot",       "Pad",       "Reshape",
      "ReverseSequence", "Scatter",        "ScatterElements", "ScatterND",    "Slice",     "SpaceToDepth",
      "Split",           "Squeeze",        "TensorScatter",   "Tile",         "Transpose", "Trilu",
      "Unsqueeze",       "Where"};
  return kTypes.contains(node.type) && node.String("reduction", "none") == "none";
}

// Replaces each string among the inputs by its number, and returns the table of them all. Numbers start
// from 1, so that where an operator fills with zeros the string is empty.
Value Enumerate(OnnxNode& node) {
  int64_t width = 1;
  for (const Datum& input : node.inputs)
    width = std::max(width, IsStrings(input) ? WidthOf(BytesOf(input)) : 0);
  Values tables;
  Expr first = 1;
  for (Datum& input : node.inputs) {
    if (!IsStrings(input)) continue;
    const Value bytes = BytesOf(input);
    const Shape shape = ShapeOfStrings(bytes);
    tables.push_back(Reshape(WithWidth(bytes, width), {Product(shape), width}));
    input = Compute(shape, [&](const Indices& i) { return Cast(DType::kI32, first + Flatten(i, shape)); });
    first = first + Product(shape);
  }
  return Concat(tables, 0);
}

// The table's rows are numbered from `first`.
Datum LookUp(Value table, Value numbers, int first) {
  return StringsOf(Compute(Joined(numbers.shape(), {table.dim(1)}), [&](const Indices& i) {
    return table(numbers(Part(i, 0, numbers.rank())) - first, i.back());
  }));
}

// The input whose elements an operator moves.
size_t MovedInput(const OnnxNode& node) {
  if (node.type == "Where") return 1;
  return node.type == "OneHot" ? 2 : 0;
}

Outputs Moved(const Operator& op, OnnxNode& node) {
  const size_t data = MovedInput(node);
  if (!node.Has(data) || !IsStrings(node.inputs[data]))
    Invalid("it takes strings only if input ", data, " holds strings");
  const Value table = Enumerate(node);
  Outputs outputs = op.formula(node);
  for (Datum& output : outputs) output = LookUp(table, output.tensor, 1);
  return outputs;
}

// Unique on the rows of bytes gives each string its rank, which then stands in for it.
Outputs UniqueStrings(const Operator& op, OnnxNode& node) {
  OnnxNode on_rows = node;
  on_rows.inputs = {Enumerate(node)};
  on_rows.attributes = {{"axis", int64_t{0}}};
  const Outputs distinct = op.formula(on_rows);
  node.inputs[0] = Reshape(distinct[2].tensor, node[0].shape());
  Outputs outputs = op.formula(node);
  outputs[0] = LookUp(distinct[0].tensor, outputs[0].tensor, 0);
  return outputs;
}

Value EqualStrings(Value a, Value b) {
  const int64_t width = std::max(WidthOf(a), WidthOf(b));
  const Value differs =
      Map(WithWidth(a, width), WithWidth(b, width), [](const Expr& x, const Expr& y) { return x ^ y; });
  return Map(Reduce(Reducer::kMax, differs, {differs.rank() - 1}, kDropDims),
             [](const Expr& x) { return Eq(x, 0); });
}

// Only casts to narrow floats have a use for these attributes.
void IgnoreCastAttributes(const OnnxNode& node) {
  node.MarkRead("saturate");
  node.MarkRead("round_mode");
}

Datum CastToStrings(const OnnxNode& node) {
  IgnoreCastAttributes(node);
  if (IsStrings(node.inputs[0])) return node.inputs[0];
  if (!IsInteger(node[0].dtype()))
    Unsupported("a cast to strings from ", node[0].dtype(), " is not supported");
  return FormatIntegers(node[0]);
}

Value CastFromStrings(const OnnxNode& node, DType to) {
  IgnoreCastAttributes(node);
  if (IsFloat(to)) return ParseFloats(BytesOf(node.inputs[0]), to);
  if (!IsInteger(to)) Unsupported("a cast from strings to ", to, " is not supported");
  return ParseIntegers(BytesOf(node.inputs[0]), to);
}

}  // namespace

std::optional<Outputs> TryStringForm(const Operator& op, OnnxNode& node) {
  if (op.name == "Cast" && node.Has(0) && node.version >= 9 && node.Int("to") == kOnnxString) {
    return Outputs{CastToStrings(node)};
  }
  if (std::ranges::none_of(node.inputs, IsStrings) || !node.Has(0)) return std::nullopt;
  if (op.name == "Cast") return CastFromStrings(node, node.Type("to"));
  if (op.name == "CastLike" && node.Has(1)) {
    if (IsStrings(node.inputs[1])) return Outputs{CastToStrings(node)};
    return CastFromStrings(node, node[1].dtype());
  }
  if (op.name == "Equal" && node.Has(1))
    return EqualStrings(BytesOf(node.inputs[0]), BytesOf(node.inputs[1]));
  if (op.name == "Unique" && IsStrings(node.inputs[0])) return UniqueStrings(op, node);
  if (op.name == "Shape" || op.name == "Size") Enumerate(node);
  return OnlyMoves(node) ? std::optional(Moved(op, node)) : std::nullopt;
}

}  // namespace onnxcc
