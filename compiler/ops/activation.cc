// Activation functions, and Softmax with its relatives.
#include <numbers>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/layers.h"

namespace onnxcc {

Expr Gelu(const Expr& x) { return 0.5 * x * (1 + Erf(x * (std::numbers::sqrt2 / 2))); }

Expr TanhGelu(const Expr& x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + Tanh(x * (kSlope + kSlope * 0.044715 * (x * x))));
}

Expr LeakyRelu(const Expr& x, const Expr& slope) { return Select(x < 0, x * slope, x); }
Expr HardSigmoid(const Expr& x, double alpha, double beta) { return Clamp(x * alpha + beta, 0, 1); }
Expr Elu(const Expr& x, double alpha) { return Select(x < 0, alpha * Unary(Op::kExpm1, x), x); }
Expr Softplus(const Expr& x) { return Max(0, x) + Unary(Op::kLog1p, Exp(-Abs(x))); }

Value LogSoftmax(Value x, const Ints& axes) {
  const Value shifted = ExpectFloat(x) - Reduce(Reducer::kMax, x, axes, kKeepDims);
  return shifted - Map(Reduce(Reducer::kSum, Map(shifted, Exp), axes, kKeepDims), Log);
}

namespace {

using Attributes = const OnnxNode&;
using Element = const Expr&;

Operator Activation(std::string_view name, int since, Expr (*f)(Attributes, Element)) {
  const auto formula = [=](Attributes node) {
    return Map(ExpectFloat(node[0]), [&](Element x) { return f(node, x); });
  };
  return {name, since, formula, Operator::kWidened};
}

Expr Celu(const OnnxNode& node, const Expr& x) {
  const double alpha = node.Float("alpha", 1);
  return Max(0, x) + Min(0, alpha * Unary(Op::kExpm1, x / alpha));
}

Expr EitherGelu(const OnnxNode& node, const Expr& x) {
  return node.Choice("approximate", {"none", "tanh"}) == "tanh" ? TanhGelu(x) : Gelu(x);
}

Expr Selu(const OnnxNode& node, const Expr& x) {
  return node.Float("gamma", 1.0507009873554805) * Elu(x, node.Float("alpha", 1.6732632423543772));
}

Outputs Relu(const OnnxNode& node) {
  return Map(ExpectNumber(node[0]), [](const Expr& x) { return Max(0, x); });
}

Outputs PRelu(const OnnxNode& node) {
  const Value x = ExpectNumber(node[0]);
  Value slope = node[1];
  ExpectSameType(x, slope);
  // Before opset 7 a vector holds a slope for each channel.
  if (node.version < 7 && slope.rank() == 1 && x.rank() > 1 && slope.dim(0) == x.dim(1)) {
    slope = PerChannel(slope, x);
  }
  return Map(x, slope, LeakyRelu);
}

Outputs Shrink(const OnnxNode& node) {
  const DType type = ExpectNumber(node[0]).dtype();
  const double bias = node.Float("bias", 0);
  const double limit = node.Float("lambd", 0.5);
  return Cast(type, Map(Cast(IsFloat(type) ? type : DType::kF64, node[0]), [&](const Expr& x) {
                return Select(x < -limit, x + bias, Select(x > limit, x - bias, 0));
              }));
}

// Before opset 13 the input counts as a matrix whose rows start at `axis`.
Ints SoftmaxAxes(const OnnxNode& node) {
  const int rank = node[0].rank();
  if (node.version >= 13) return {NormalAxis(node.Int("axis", -1), rank)};
  return Iota(NormalAxis(node.Int("axis", rank > 1 ? 1 : 0), rank), rank);
}

Outputs Hardmax(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  const Ints axes = SoftmaxAxes(node);
  const Shape& shape = x.shape();
  const Value rows =
      Reshape(x, {Product(Part(shape, 0, axes.front())), Product(Part(shape, axes.front(), axes.back() + 1)),
                  Product(Part(shape, axes.back() + 1))});
  const Value first = ArgExtreme(Reducer::kMax, rows, 1, kDropDims);
  const Value marks = Compute(rows.shape(), [&](const Indices& i) {
    return Cast(x.dtype(), Eq(Cast(DType::kIndex, first(i[0], i[2])), i[1]));
  });
  return Reshape(marks, shape);
}

}  // namespace

Operators ActivationOperators() {
  return {
      Activation("Celu", 12, Celu),
      Activation("Elu", 1, [](Attributes n, Element x) { return Elu(x, n.Float("alpha", 1)); }),
      Activation("Gelu", 20, EitherGelu),
      Activation("HardSigmoid", 1,
                 [](Attributes n, Element x) {
                   return HardSigmoid(x, n.Float("alpha", 0.2), n.Float("beta", 0.5));
                 }),
      Activation("HardSwish", 14, [](Attributes, Element x) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }),
      Activation("LeakyRelu", 1,
                 [](Attributes n, Element x) { return LeakyRelu(x, n.Float("alpha", 0.01)); }),
      Activation("Mish", 18, [](Attributes, Element x) { return x * Tanh(Softplus(x)); }),
      Activation("Selu", 6, Selu),
      Activation("Sigmoid", 1, [](Attributes, Element x) { return Sigmoid(x); }),
      Activation("Softplus", 1, [](Attributes, Element x) { return Softplus(x); }),
      Activation("Softsign", 1, [](Attributes, Element x) { return x / (1 + Abs(x)); }),
      Activation("Swish", 24, [](Attributes n, Element x) { return x * Sigmoid(x * n.Float("alpha", 1)); }),
      Activation("ThresholdedRelu", 10,
                 [](Attributes n, Element x) { return Select(x > n.Float("alpha", 1), x, 0); }),
      {"Hardmax", 1, Hardmax},
      {"LogSoftmax", 1, [](Attributes n) { return LogSoftmax(n[0], SoftmaxAxes(n)); }, Operator::kWidened},
      {"PRelu", 1, PRelu},
      {"Relu", 1, Relu},
      {"Shrink", 9, Shrink},
      {"Softmax", 1, [](Attributes n) { return Softmax(n[0], SoftmaxAxes(n)); }, Operator::kWidened},
  };
}

}  // namespace onnxcc
