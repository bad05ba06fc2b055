// The quantised operators of ai.onnx.
#include "ops/quantized/quantized.h"

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"
#include "ops/tensor/cast.h"

namespace onnxcc {
namespace {

bool HasOneElement(Value x) { return Product(x.shape()).AsInt() == 1; }

Value ZeroPoint(Value zero, DType type) {
  if (!zero.defined()) return ScalarOf(Const(type, 0));
  if (zero.dtype() != type) Invalid("the zero point is ", zero.dtype(), ", but the tensor is ", type);
  return zero;
}

Value ExpectQuantized(Value q) {
  if (!IsInteger(q.dtype()) || Bits(q.dtype()) > 32) Invalid(q.dtype(), " is not a quantised type");
  return q;
}

Value Centered(Value q, Value zero) {
  return Cast(DType::kI32, ExpectQuantized(q)) - Cast(DType::kI32, ZeroPoint(zero, q.dtype()));
}

// A scale or zero point of a matrix, which may vary along its rows (-2) or columns (-1).
Value OfMatrix(Value parameter, Value matrix, int64_t axis) {
  if (!parameter.defined() || parameter.rank() <= 1) return AlongAxis(parameter, matrix, axis);
  return Require(parameter, Eq(parameter.dim(axis == -1 ? -2 : -1), 1),
                 "a scale or zero point varies along the axis that is summed");
}

// Each element serves `block` positions along `axis`.
Value Blocked(Value parameter, Value x, int64_t axis, int64_t block) {
  if (!parameter.defined() || HasOneElement(parameter)) return AlongAxis(parameter, x, axis);
  axis = NormalAxis(axis, x.rank());
  parameter = RequireShape(parameter, With(x.shape(), axis, CeilDiv(x.dim(axis), Expr(block))),
                           "a blocked scale or zero point");
  return Compute(x.shape(), [&](const Indices& i) { return parameter(With(i, axis, i[axis] / block)); });
}

Scaling LinearScaling(const OnnxNode& node) {
  const int64_t axis = node.Int("axis", 1);
  const int64_t block = CountAttribute(node, "block_size", 0, 0);
  ExpectFloat(node[1]);
  if (block == 0) return PerAxis(node, 1, node[0], axis);
  return {Blocked(node[1], node[0], axis, block), Blocked(node.Optional(2), node[0], axis, block)};
}

// A type attribute for which 0 means the default.
DType TypeOr(const OnnxNode& node, std::string_view name, DType fallback) {
  return node.Int(name, 0) == 0 ? fallback : node.Type(name);
}

Outputs QuantizeLinear(const OnnxNode& node) {
  Scaling scaling = LinearScaling(node);
  const DType type = TypeOr(node, "output_dtype", node.Has(2) ? node[2].dtype() : DType::kU8);
  const DType scale_type = node[1].dtype() == DType::kF8E8M0 ? DType::kF32 : node[1].dtype();
  const DType precision = TypeOr(node, "precision", scale_type);
  if (!IsFloat(precision)) Invalid("the precision is ", precision);
  const bool saturate = node.Flag("saturate", true);
  Value x = ExpectNumber(node[0]);
  if (precision != DType::kF32 || IsFloat(type)) {
    x = Cast(precision, x) / Cast(precision, scaling.scale);
    scaling.scale = ScalarOf(Const(DType::kF32, 1));
  }
  if (!IsFloat(type)) return Quantize(x, scaling, type);
  const double limit = LargestFinite(type);
  return Map(x, ZeroPoint(scaling.zero, type), [&](const Expr& value, const Expr& zero) {
    const Expr shifted = Cast(DType::kF32, value) + Cast(DType::kF32, zero);
    return Cast(type, saturate ? Clamp(shifted, -limit, limit) : shifted);
  });
}

Outputs DequantizeLinear(const OnnxNode& node) {
  const Scaling scaling = LinearScaling(node);
  const DType type = TypeOr(node, "output_dtype", node[1].dtype());
  if (!IsFloat(type)) Invalid("the output type is ", type);
  const Value q = node[0];
  if (!IsFloat(q.dtype())) return Cast(type, Dequantize(q, scaling));
  const Value centered = Cast(DType::kF32, q) - Cast(DType::kF32, ZeroPoint(scaling.zero, q.dtype()));
  return Cast(type, centered * Cast(DType::kF32, scaling.scale));
}

Outputs DynamicQuantizeLinear(const OnnxNode& node) {
  const auto [q, scaling] = QuantizeDynamically(node[0]);
  return {q, scaling.scale, scaling.zero};
}

Outputs QLinearMatMul(const OnnxNode& node) {
  const auto matrix = [&](size_t first, int64_t axis) {
    const Value q = node[first];
    return Dequantize(q, {OfMatrix(node[first + 1], q, axis), OfMatrix(node.Optional(first + 2), q, axis)});
  };
  const Value a = matrix(0, -2);
  const Value y = MatMul(a, matrix(3, -1));
  return Quantize(y, {OfMatrix(node[6], y, -2), OfMatrix(node[7], y, -2)}, node[7].dtype());
}

Outputs ConvInteger(const OnnxNode& node) {
  const Value x = Centered(node[0], AlongAxis(node.Optional(2), node[0], 1));
  return Conv(node, x, Centered(node[1], AlongAxis(node.Optional(3), node[1], 0)));
}

}  // namespace

Value AlongAxis(Value parameter, Value x, int64_t axis) {
  if (!parameter.defined()) return parameter;
  if (HasOneElement(parameter)) return ScalarOf(OnlyElement(parameter, "a scale or zero point"));
  axis = NormalAxis(axis, x.rank());
  parameter = RequireShape(parameter, {x.dim(axis)}, "a scale or zero point");
  return Compute(With(Shape(x.rank() - axis, 1), 0, x.dim(axis)),
                 [&](const Indices& i) { return parameter(i[0]); });
}

Scaling PerTensor(const OnnxNode& node, size_t first) {
  return {ScalarOf(OnlyElement(node[first], "a scale")),
          node.Has(first + 1) ? ScalarOf(OnlyElement(node[first + 1], "a zero point")) : Value()};
}

Scaling PerAxis(const OnnxNode& node, size_t first, Value x, int64_t axis) {
  return {AlongAxis(node[first], x, axis), AlongAxis(node.Optional(first + 1), x, axis)};
}

Value Dequantize(Value q, const Scaling& scaling) {
  return Map({ExpectQuantized(q), ExpectFloat(scaling.scale), ZeroPoint(scaling.zero, q.dtype())},
             [](const Exprs& e) { return Dequantize(e[0], Cast(DType::kF32, e[1]), e[2]); });
}

Value Quantize(Value x, const Scaling& scaling, DType type) {
  return Map({x, ExpectFloat(scaling.scale), ExpectQuantized(ZeroPoint(scaling.zero, type))},
             [](const Exprs& e) { return Quantize(Cast(DType::kF32, e[0]), Cast(DType::kF32, e[1]), e[2]); });
}

Value UnpackedFields(Value bytes, int64_t bits) {
  if (bytes.dtype() != DType::kU8) Invalid("packed weights must be u8, not ", bytes.dtype());
  const int64_t last = bytes.rank() - 1;
  const int64_t fields = 8 / bits;
  return Compute(With(bytes.shape(), last, bytes.dim(last) * fields), [&](const Indices& i) {
    const Expr byte = bytes(With(i, last, i[last] / fields));
    return ShiftRight(byte, Cast(DType::kU8, i[last] % fields * bits)) & ((1 << bits) - 1);
  });
}

Value MatMulInteger(Value a, Value a_zero, Value b, Value b_zero) {
  const Value rows = Centered(a, OfMatrix(a_zero, a, -2));
  return MatMul(rows, Centered(b, OfMatrix(b_zero, b, -1)));
}

DynamicallyQuantized QuantizeDynamically(Value x) {
  x = Cast(DType::kF32, ExpectFloat(x));
  // Both extremes come from one pass over the data, as the maxima of x and of -x.
  const Value extremes = Reduce(Reducer::kMax, {2}, x.shape(), [&](const Indices& i, const Indices& r) {
    return Select(Eq(i[0], 0), x(r), -x(r));
  });
  const Expr low = Min(0.0, -extremes(1));
  const Expr high = Max(0.0, extremes(0));
  const Value scale = ScalarOf(Select(Eq(low, high), Const(DType::kF32, 1), (high - low) / 255.0));
  const Scaling scaling{scale, ScalarOf(Quantize(-low, scale(), Const(DType::kU8, 0)))};
  return {Quantize(x, scaling, DType::kU8), scaling};
}

Value QLinearConv(const OnnxNode& node, Value x) {
  const Scaling input = PerTensor(node, 1);
  const Scaling weights = PerAxis(node, 4, node[3], 0);
  const Value real = Dequantize(x, input);
  Value y = Conv(node, real, Dequantize(node[3], weights));
  if (node.Has(8)) {
    const Value scale = Cast(DType::kF32, input.scale) * Cast(DType::kF32, AlongAxis(node[4], node[8], 0));
    y = AddBias(y, Dequantize(node[8], {scale, {}}));
  }
  return Quantize(y, PerTensor(node, 6), node[7].dtype());
}

Operators QuantizedOperators() {
  return {
      {"QuantizeLinear", 10, QuantizeLinear},
      {"DequantizeLinear", 10, DequantizeLinear},
      {"com.microsoft.QuantizeLinear", 1, QuantizeLinear, Operator::kWidened},
      {"com.microsoft.DequantizeLinear", 1, DequantizeLinear},
      {"DynamicQuantizeLinear", 11, DynamicQuantizeLinear},
      {"QLinearConv", 10, [](const OnnxNode& node) { return QLinearConv(node, node[0]); }},
      {"QLinearMatMul", 10, QLinearMatMul},
      {"ConvInteger", 10, ConvInteger},
      {"MatMulInteger", 10,
       [](const OnnxNode& node) {
         return MatMulInteger(node[0], node.Optional(2), node[1], node.Optional(3));
       }},
  };
}

}  // namespace onnxcc
