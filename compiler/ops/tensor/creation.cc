// Tensors made from attributes, shapes and a few numbers.
#include <algorithm>

#include "ops/checks.h"
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

Tensor ConstantValue(const OnnxNode& node) {
  if (node.attributes.size() != 1) Invalid("a constant needs exactly one attribute");
  if (node.HasAttribute("value_int")) return Tensor::FromInts(DType::kI64, {}, {node.Int("value_int")});
  if (node.HasAttribute("value_float"))
    return Tensor::FromDoubles(DType::kF32, {}, {node.Float("value_float")});
  if (node.HasAttribute("value_ints")) {
    const Ints values = node.IntList("value_ints");
    return Tensor::FromInts(DType::kI64, {std::ssize(values)}, values);
  }
  if (node.HasAttribute("value_floats")) {
    const Floats values = node.FloatList("value_floats");
    return Tensor::FromDoubles(DType::kF32, {std::ssize(values)}, values);
  }
  return node.TensorAttribute(node.HasAttribute("sparse_value") ? "sparse_value" : "value");
}

Outputs ConstantOfShape(const OnnxNode& node) {
  const Tensor value = node.HasAttribute("value") ? node.TensorAttribute("value") : Tensor(DType::kF32, {1});
  if (value.size() != 1) Invalid("the attribute 'value' must have one element");
  return Full(ShapeOperand(node, 0, "the shape"), ConstBits(value.dtype(), value.At(0)));
}

Outputs ShapeOf(const OnnxNode& node) {
  const int64_t rank = node[0].rank();
  const auto position = [&](int64_t k) { return std::clamp<int64_t>(k < 0 ? k + rank : k, 0, rank); };
  const int64_t start = position(node.Int("start", 0));
  return VectorOf(Part(node[0].shape(), start, std::max(start, position(node.Int("end", rank)))));
}

Outputs Range(const OnnxNode& node) {
  const DType type = ExpectNumber(node[0]).dtype();
  node.MarkRead("stash_type");  // Nothing accumulates: each element is computed from its position.
  Exprs known;
  for (size_t k = 0; k < 3; ++k) {
    ExpectSameType(node[0], node[k]);
    known.push_back(ScalarElement(node[k], "each of start, limit and delta"));
  }
  const Expr &start = known[0], &limit = known[1], &delta = known[2];
  if (delta.AsDouble() == 0) Invalid("the delta is zero");
  const DType wide = IsFloat(type) ? DType::kF64 : DType::kI64;
  const Expr distance = Cast(wide, limit) - Cast(wide, start);
  // Counting by one needs no detour through floats, which would hide what the length is.
  const Expr steps =
      delta.AsInt() == 1 ? distance : Ceil(Cast(DType::kF64, distance) / Cast(DType::kF64, delta));
  const Expr count = AsDimension(node, Max(ToIndex(steps), 0), "the length of the range");
  return Compute({count}, [&](const Indices& i) { return start + Cast(type, i[0]) * delta; });
}

Outputs EyeLike(const OnnxNode& node) {
  ExpectRank(node[0], 2, "the input");
  const DType type = node.Type("dtype", node[0].dtype());
  const int64_t diagonal = std::clamp(node.Int("k", 0), -kIndexLimit, kIndexLimit);
  return Compute(node[0].shape(), [&](const Indices& i) { return Cast(type, Eq(i[1] - i[0], diagonal)); });
}

Outputs OneHot(const OnnxNode& node) {
  const Value indices = ExpectNumber(node[0]);
  const Expr depth =
      AsDimension(node, ToIndex(ScalarElement(ExpectNumber(node[1]), "the depth")), "the depth");
  const Value values = RequireShape(node[2], {2}, "the pair of values");
  const int64_t axis = NormalAxis(node.Int("axis", -1), indices.rank() + 1);
  return Compute(Inserted(indices.shape(), axis, depth), [&](const Indices& i) {
    const Expr hot = Cast(DType::kIndex, indices(Without(i, axis)));
    return Select(Eq(hot, i[axis]) || Eq(hot, i[axis] - depth), values(1), values(0));
  });
}

}  // namespace

Operators CreationOperators() {
  return {
      {"Constant", 1, [](const OnnxNode& node) { return Constant(ConstantValue(node)); }},
      {"ConstantOfShape", 9, ConstantOfShape},
      {"EyeLike", 9, EyeLike},
      {"OneHot", 9, OneHot},
      {"Range", 11, Range, Operator::kWidened},
      {"Shape", 1, ShapeOf},
      {"Size", 1, [](const OnnxNode& node) { return ScalarOf(Product(node[0].shape())); }},
  };
}

}  // namespace onnxcc
