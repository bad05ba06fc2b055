#include "ops/operand.h"

#include <algorithm>

namespace onnxcc {

Value Operand(const OnnxNode& node, size_t k, int rank, std::string_view what) {
  ExpectSameType(ExpectFloat(node[0]), node[k]);
  ExpectRank(node[k], rank, what);
  return node[k];
}

Value ShapedOperand(const OnnxNode& node, size_t k, const Shape& shape, std::string_view what) {
  return RequireShape(Operand(node, k, static_cast<int>(shape.size()), what), shape, what);
}

Value OperandOr(double fill, const OnnxNode& node, size_t k, const Shape& shape, std::string_view what) {
  return node.Has(k) ? ShapedOperand(node, k, shape, what) : Full(shape, Const(node[0].dtype(), fill));
}

int64_t CountAttribute(const OnnxNode& node, std::string_view name, std::optional<int64_t> fallback,
                       int64_t least) {
  const int64_t count = node.Int(name, fallback);
  if (count < least || count > kIndexLimit) Invalid("the attribute '", name, "' cannot be ", count);
  return count;
}

Exprs AttributeIndices(const OnnxNode& node, std::string_view name) {
  Exprs indices;
  for (const int64_t k : node.IntList(name)) indices.push_back(std::clamp(k, -kIndexLimit, kIndexLimit));
  return indices;
}

Value IndicesBelow(Value indices, const Expr& end) {
  const Expr valid = Everywhere(ExpectInteger(indices).shape(), [&](const Indices& i) {
    return InBounds({Cast(DType::kIndex, indices(i))}, {end});
  });
  return Checked(indices, valid, RunError::kIndex);
}

}  // namespace onnxcc
