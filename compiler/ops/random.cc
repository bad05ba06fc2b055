// The generated code keeps no state, so a random number is a hash of the node's seed and the position of the
// element. Every call draws the same numbers.
#include <bit>
#include <numbers>

#include "ops/families.h"
#include "ops/indexing.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/scope.h"

namespace onnxcc {
namespace {

// MurmurHash3's finaliser: each bit of `x` changes each bit of the result half of the time.
Expr Mix(Expr x) {
  x = (x ^ ShiftRight(x, 16)) * 0x85ebca6bU;
  x = (x ^ ShiftRight(x, 13)) * 0xc2b2ae35U;
  return x ^ ShiftRight(x, 16);
}

// Uniform on [0, 1), in steps of 2^-24. The streams of a node are independent.
Value Uniform(const OnnxNode& node, DType type, const Shape& shape, int stream = 0) {
  node.scope->Note("it draws the same random numbers on every call, and in every trip of a loop");
  const uint32_t seed = node.HasAttribute("seed")
                            ? std::bit_cast<uint32_t>(static_cast<float>(node.Float("seed")))
                            : static_cast<uint32_t>(node.serial);
  const Expr key = Mix(Mix(ConstBits(DType::kU32, seed)) + stream + 1);
  return Compute(shape, [&](const Indices& i) {
    const Expr bits = Mix(Mix(Cast(DType::kU32, Flatten(i, shape)) + key) ^ key);
    return Cast(type, Cast(DType::kI32, ShiftRight(bits, 8))) * 0x1p-24;
  });
}

Value UniformBetween(const OnnxNode& node, DType type, const Shape& shape) {
  const double low = node.Float("low", 0);
  return Uniform(node, type, shape) * (node.Float("high", 1) - low) + low;
}

// By the Box-Muller transform.
Value Normal(const OnnxNode& node, DType type, const Shape& shape) {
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
  return Cast(type, distribution(node, ArithmeticType(type), like.shape));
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
  node.HasAttribute("seed");  // Understood, even where nothing is drawn.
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
