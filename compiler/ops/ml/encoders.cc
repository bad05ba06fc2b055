// The operators of ai.onnx.ml that look values up in a list.
#include <algorithm>
#include <variant>

#include "ops/algebra.h"
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/ml/ml.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

using List = std::variant<Tensor, Strings>;

int64_t SizeOf(const List& list) {
  const auto* numbers = std::get_if<Tensor>(&list);
  return numbers != nullptr ? numbers->size() : std::ssize(std::get<Strings>(list));
}

Tensor Integers(const Ints& values) { return Tensor::FromInts(DType::kI64, {std::ssize(values)}, values); }

List TensorList(const OnnxNode& node, const std::string& name) {
  if (std::holds_alternative<Strings>(node.attributes.at(name))) return node.StringList(name);
  const Tensor numbers = node.TensorAttribute(name);
  return numbers.Reshaped({numbers.size()});
}

// The one attribute that starts with `prefix` and ends with the name of a type.
List ReadList(const OnnxNode& node, const std::string& prefix) {
  if (node.HasAttribute(prefix + "_tensor")) return TensorList(node, prefix + "_tensor");
  if (node.HasAttribute(prefix + "_strings")) return node.StringList(prefix + "_strings");
  if (node.HasAttribute(prefix + "_floats")) return FloatVector(node.FloatList(prefix + "_floats"));
  if (node.HasAttribute(prefix + "_int64s")) return Integers(node.IntList(prefix + "_int64s"));
  Invalid("no attribute gives the ", prefix);
}

// For each element of the input, the position of the last key that equals it, or -1. A NaN equals a NaN.
Value Find(const OnnxNode& node, const List& keys) {
  if (const auto* strings = std::get_if<Strings>(&keys)) {
    if (!TakesStrings(node)) Invalid("the keys are strings, but the input is not");
    const Value from_end = PositionsIn({strings->rbegin(), strings->rend()}, node.inputs[0]);
    return Map(from_end, [&](const Expr& k) { return Select(k < 0, k, SizeOf(keys) - 1 - k); });
  }
  const Value table = Constant(std::get<Tensor>(keys));
  const Value x = node[0];
  return Reduce(Reducer::kMax, x.shape(), table.shape(), [&](const Indices& i, const Indices& r) {
    // A NaN is told apart before the cast, which would make it the integer key 0.
    const Expr matches = Select(IsNan(x(i)), IsNan(table(r)), Eq(Cast(table.dtype(), x(i)), table(r)));
    return Cast(DType::kI32, Select(matches, r[0], -1));
  });
}

// Replaces keys by their values, and all else by the default of the values' type.
Outputs Encode(const OnnxNode& node, const List& keys, const List& values) {
  if (SizeOf(keys) != SizeOf(values))
    Invalid("there are ", SizeOf(keys), " keys and ", SizeOf(values), " values");
  const List integer = Integers({node.Int("default_int64", -1)});
  const List real = FloatVector({node.Float("default_float", -0.0)});
  const List string = Strings{node.String("default_string", "_Unused")};
  const auto* numbers = std::get_if<Tensor>(&values);
  List plain = string;
  if (numbers != nullptr) plain = IsFloat(numbers->dtype()) ? real : integer;
  const List fallback = node.HasAttribute("default_tensor") ? TensorList(node, "default_tensor") : plain;
  if (fallback.index() != values.index() || SizeOf(fallback) != 1)
    Invalid("the default does not fit the values");

  const Value positions =
      Map(Find(node, keys), [&](const Expr& k) { return Select(k < 0, SizeOf(keys), k); });
  if (numbers == nullptr) {
    Strings table = std::get<Strings>(values);
    table.push_back(std::get<Strings>(fallback)[0]);
    return {StringsAt(table, positions)};
  }
  const Value last = Cast(numbers->dtype(), Constant(std::get<Tensor>(fallback)));
  const Value table = Concat({Constant(*numbers), last}, 0);
  return Map(positions, [&](const Expr& k) { return table(k); });
}

Outputs EncodeEitherWay(const OnnxNode& node, const Strings& strings, const Ints& integers) {
  return TakesStrings(node) ? Encode(node, strings, Integers(integers))
                            : Encode(node, Integers(integers), strings);
}

Outputs FirstLabelEncoder(const OnnxNode& node) {
  const Strings classes = node.StringList("classes_strings");
  return EncodeEitherWay(node, classes, Iota(0, std::ssize(classes)));
}

Outputs LabelEncoder(const OnnxNode& node) {
  const List keys = ReadList(node, "keys");
  return Encode(node, keys, ReadList(node, "values"));
}

Outputs CategoryMapper(const OnnxNode& node) {
  return EncodeEitherWay(node, node.StringList("cats_strings"), node.IntList("cats_int64s"));
}

Outputs OneHotEncoder(const OnnxNode& node) {
  const List categories = ReadList(node, "cats");
  Value found = Find(node, categories);
  if (!node.Flag("zeros", true)) {
    const Expr known = Everywhere(found.shape(), [&](const Indices& i) { return found(i) >= 0; });
    found = Checked(found, known, RunError::kIndex);
  }
  return Compute(Joined(found.shape(), {SizeOf(categories)}), [&](const Indices& i) {
    return Cast(DType::kF32, Eq(found(Part(i, 0, found.rank())), Cast(found.dtype(), i.back())));
  });
}

// The importer has turned the map into a row with a column for each key, so only its shape is checked.
Outputs DictVectorizer(const OnnxNode& node) {
  const auto keys = static_cast<int64_t>(node.StringList("string_vocabulary").size() +
                                         node.IntList("int64_vocabulary").size());
  if (TakesStrings(node)) return {node.inputs[0]};
  return RequireShape(node[0], {1, keys}, "the map");
}

}  // namespace

Operators EncoderOperators() {
  return {
      {"ai.onnx.ml.CategoryMapper", 1, CategoryMapper},  {"ai.onnx.ml.DictVectorizer", 1, DictVectorizer},
      {"ai.onnx.ml.LabelEncoder", 1, FirstLabelEncoder}, {"ai.onnx.ml.LabelEncoder", 2, LabelEncoder},
      {"ai.onnx.ml.OneHotEncoder", 1, OneHotEncoder},
  };
}

}  // namespace onnxcc
