// Activation functions, and Softmax with its relatives.
#include "ops/nn/activation.h"

#include <absl/strings/match.h>

#include <cmath>
#include <numbers>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/layers.h"

namespace onnxcc {

Expr Gelu(const Expr& x) { return 0.5 * x * (1 + Erf(x * (std::numbers::sqrt2 / 2))); }

Expr TanhGelu(const Expr& x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + Tanh(x * (kSlope + kSlope * 0.044715 * (x * x))));
}

namespace {

using Attributes = const OnnxNode&;
using Element = const Expr&;

Expr LeakyRelu(const Expr& x, const Expr& slope) { return Select(x < 0, x * slope, x); }
Expr HardSigmoid(const Expr& x, double alpha, double beta) { return Clamp(x * alpha + beta, 0, 1); }
Expr Elu(const Expr& x, double alpha) { return Select(x < 0, alpha * Unary(Op::kExpm1, x), x); }
Expr Softplus(const Expr& x) { return Max(0, x) + Unary(Op::kLog1p, Exp(-Abs(x))); }

struct Activation {
  std::string_view name;
  std::optional<int>
      since;  // Its first opset. Empty where the operator of this name has a formula of its own.
  std::vector<std::pair<std::string_view, double>> coefficients;
  Expr (*formula)(Element x, const Floats& c);
};

const std::vector<Activation>& Activations() {
  using C = const Floats&;
  static const std::vector<Activation> all = {
      {"Affine", 1, {{"alpha", 1}, {"beta", 0}}, [](Element x, C c) { return x * c[0] + c[1]; }},
      {"Celu",
       12,
       {{"alpha", 1}},
       [](Element x, C c) { return Max(0, x) + Min(0, c[0] * Unary(Op::kExpm1, x / c[0])); }},
      {"Clip",
       std::nullopt,
       {{"alpha", -INFINITY}, {"beta", INFINITY}},
       [](Element x, C c) { return Clamp(x, c[0], c[1]); }},
      {"Elu", 1, {{"alpha", 1}}, [](Element x, C c) { return Elu(x, c[0]); }},
      {"HardSigmoid",
       1,
       {{"alpha", 0.2}, {"beta", 0.5}},
       [](Element x, C c) { return HardSigmoid(x, c[0], c[1]); }},
      {"HardSwish", 14, {}, [](Element x, C) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }},
      {"LeakyRelu", 1, {{"alpha", 0.01}}, [](Element x, C c) { return LeakyRelu(x, c[0]); }},
      {"Mish", 18, {}, [](Element x, C) { return x * Tanh(Softplus(x)); }},
      {"ParametricSoftplus",
       1,
       {{"alpha", 1}, {"beta", 1}},
       [](Element x, C c) { return Softplus(x * c[1]) * c[0]; }},
      {"Relu", std::nullopt, {}, [](Element x, C) { return Max(0, x); }},
      {"ScaledTanh", 1, {{"alpha", 1}, {"beta", 1}}, [](Element x, C c) { return Tanh(x * c[1]) * c[0]; }},
      {"Selu",
       6,
       {{"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}},
       [](Element x, C c) { return c[1] * Elu(x, c[0]); }},
      {"Sigmoid", 1, {}, [](Element x, C) { return Sigmoid(x); }},
      {"Softplus", 1, {}, [](Element x, C) { return Softplus(x); }},
      {"Softsign", 1, {}, [](Element x, C) { return x / (1 + Abs(x)); }},
      {"Swish", 24, {{"alpha", 1}}, [](Element x, C c) { return x * Sigmoid(x * c[0]); }},
      {"Tanh", std::nullopt, {}, [](Element x, C) { return Tanh(x); }},
      {"ThresholdedRelu", 1, {{"alpha", 1}}, [](Element x, C c) { return Select(x > c[0], x, 0); }},
  };
  return all;
}

Value Activated(const OnnxNode& node, std::string_view activation) {
  const auto attribute = [&](std::string_view name, double fallback) { return node.Float(name, fallback); };
  return Map(ExpectFloat(node[0]), NamedActivation(activation, attribute));
}

Outputs Activate(const OnnxNode& node) { return Activated(node, node.type); }

Value EitherGelu(const OnnxNode& node) {
  return Map(ExpectFloat(node[0]), node.Choice("approximate", {"none", "tanh"}) == "tanh" ? TanhGelu : Gelu);
}

// A gated linear unit, given its activated first input. Its inputs do not broadcast.
Outputs Gated(const OnnxNode& node, Value gate) {
  return gate * RequireShape(node[1], gate.shape(), "the second input");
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

ElementFunction NamedActivation(std::string_view name, const CoefficientReader& read) {
  for (const Activation& activation : Activations()) {
    if (!absl::EqualsIgnoreCase(std::string(activation.name), std::string(name))) continue;
    Floats values;
    for (const auto& [coefficient, fallback] : activation.coefficients)
      values.push_back(read(coefficient, fallback));
    return [&activation, values](Element x) { return activation.formula(x, values); };
  }
  Unsupported("the activation '", name, "' is unknown");
}

Operators ActivationOperators() {
  Operators operators = {
      {"GeGLU", 29, [](Attributes n) { return Gated(n, EitherGelu(n)); }, Operator::kWidened},
      {"Gelu", 20, EitherGelu, Operator::kWidened},
      {"Hardmax", 1, Hardmax},
      {"LogSoftmax", 1, [](Attributes n) { return LogSoftmax(n[0], SoftmaxAxes(n)); }, Operator::kWidened},
      {"PRelu", 1, PRelu},
      {"Relu", 1, Relu},
      {"Shrink", 9, Shrink},
      {"Softmax", 1, [](Attributes n) { return Softmax(n[0], SoftmaxAxes(n)); }, Operator::kWidened},
      {"SwiGLU", 28, [](Attributes n) { return Gated(n, Activated(n, "Swish")); }, Operator::kWidened},
  };
  for (const Activation& activation : Activations()) {
    if (activation.since)
      operators.push_back({activation.name, *activation.since, Activate, Operator::kWidened});
  }
  return operators;
}

}  // namespace onnxcc
