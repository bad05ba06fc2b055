// The distributions of the random operators. ops/math/generator.h has the uniform numbers behind them.
#include <bit>
#include <numbers>

#include "ops/families.h"
#include "ops/known.h"
#include "ops/math/generator.h"
#include "ops/operand.h"
#include "ops/scope.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

// Uniform on [0, 1). The streams of a node are independent. A `seed` attribute selects other numbers, but
// does not tie nodes together: a function that holds one Dropout must not give each layer the same mask.
Value Uniform(const OnnxNode& node, DType type, const Shape& shape, int stream = 0) {
  const auto seed = std::bit_cast<uint64_t>(node.Float("seed", 0));
  return DrawUniform(node.scope->site.Inside(Cat("seed ", seed, ", stream ", stream)), type, shape);
}

Value UniformBetween(const OnnxNode& node, DType type, const Shape& shape) {
  const double low = node.Float("low", 0);
  Value u = Uniform(node, ArithmeticType(type), shape);
  if (Bits(type) == 16) {
    // Rounding to the nearest 16-bit float would reach 1, so only the bits that it holds are drawn.
    const double steps = type == DType::kF16 ? 0x1p11 : 0x1p8;
    u = Map(u, [&](const Expr& e) { return Floor(e * steps) / steps; });
  }
  return u * (node.Float("high", 1) - low) + low;
}

// By the Box-Muller transform.
Value Normal(const OnnxNode& node, DType wanted, const Shape& shape) {
  const DType type = ArithmeticType(wanted);
  const Value radius =
      Map(Uniform(node, type, shape, 0), [](const Expr& u) { return Sqrt(-2 * Log(1 - u)); });
  const Value cosine = Map(Uniform(node, type, shape, 1) * (2 * std::numbers::pi),
                           [](const Expr& angle) { return Unary(Op::kCos, angle); });
  return radius * cosine * node.Float("scale", 1) + node.Float("mean", 0);
}

using Distribution = Value (*)(const OnnxNode&, DType, const Shape&);

Value Draw(Distribution distribution, const OnnxNode& node, const TensorType& like) {
  const DType type = node.Type("dtype", like.dtype);
  if (!IsFloat(type)) Invalid("dtype must be a floating-point type, not ", type);
  return Cast(type, distribution(node, type, like.shape));
}

template <Distribution kDistribution>
Outputs Random(const OnnxNode& node) {
  if (!node.HasAttribute("shape")) Invalid("the attribute 'shape' is missing");
  const Ints dims = node.IntList("shape");
  ElementCount(dims);  // Refuses what is no shape.
  return Draw(kDistribution, node, {DType::kF32, ToShape(dims)});
}

template <Distribution kDistribution>
Outputs RandomLike(const OnnxNode& node) {
  return Draw(kDistribution, node, TypeOf(node[0]));
}

Outputs Bernoulli(const OnnxNode& node) {
  const Value p = Cast(ArithmeticType(node[0].dtype()), ExpectFloat(node[0]));
  const Value drawn = Map(Uniform(node, p.dtype(), p.shape()), p, std::less());
  return Cast(node.Type("dtype", node[0].dtype()), drawn);
}

// A sample is the number of classes whose cumulative probability a uniform number has reached.
Outputs Multinomial(const OnnxNode& node) {
  const Value p = Softmax(Operand(node, 0, 2, "the input"), {1});
  const Value cumulative = Cumulative(Reducer::kSum, p, 1);
  const Value u = Uniform(node, p.dtype(), {p.dim(0), CountAttribute(node, "sample_size", 1)});
  const Expr last = Max(p.dim(1) - 1, 0);
  const Value drawn = Sum(u.shape(), {last}, [&](const Indices& i, const Indices& r) {
    return Cast(DType::kI32, cumulative(i[0], r[0]) <= u(i) * cumulative(i[0], last));
  });
  return Cast(node.Type("dtype", DType::kI32), drawn);
}

Expr Setting(const OnnxNode& node, size_t k, const Expr& fallback) {
  return node.Has(k) ? Cast(fallback.dtype(), ScalarElement(node[k], "a setting of Dropout")) : fallback;
}

Outputs Dropout(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  const DType type = ArithmeticType(x.dtype());
  const bool has_inputs = node.version >= 12;
  const Expr training = Setting(node, 2, Bool(node.version < 7 && !node.Flag("is_test")));
  const Expr given = Setting(node, 1, Const(type, has_inputs ? 0.5 : node.Float("ratio", 0.5)));
  const Expr ratio = Select(training, given, 0);
  if (Proven(ratio < 0 || ratio >= 1)) Invalid("the ratio must be in [0, 1)");
  node.MarkRead("seed");  // Understood, even where nothing is drawn.
  const DType mask_type = node.version < 10 ? x.dtype() : DType::kBool;
  if (Proven(Eq(ratio, 0))) return {x, Full(x.shape(), Const(mask_type, 1))};
  const Value kept = Map(Uniform(node, type, x.shape()), [&](const Expr& u) { return u >= ratio; });
  const Value y = Map(kept, x, [&](const Expr& keep, const Expr& e) {
    return Cast(x.dtype(), Select(keep, Cast(type, e) * (1 / (1 - ratio)), 0));
  });
  return {y, Cast(mask_type, kept)};
}

}  // namespace

Operators RandomOperators() {
  return {
      {"Bernoulli", 15, Bernoulli},
      {"Dropout", 6, Dropout},
      {"Multinomial", 7, Multinomial, Operator::kWidened},
      {"RandomNormal", 1, Random<Normal>},
      {"RandomNormalLike", 1, RandomLike<Normal>},
      {"RandomUniform", 1, Random<UniformBetween>},
      {"RandomUniformLike", 1, RandomLike<UniformBetween>},
  };
}

}  // namespace onnxcc
