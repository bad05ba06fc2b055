// Normalisations. Their parameters may differ in type from the data, so they widen their operands themselves.
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

constexpr double kEpsilon = 1e-5F;
constexpr double kDeviationEpsilon = 1e-9;  // MeanVarianceNormalization adds it after the square root.

Value InTypeOf(Value example, Value x) { return Cast(example.dtype(), ExpectFloat(x)); }
Ints AxesFrom(int64_t axis, Value x) { return Iota(NormalAxis(axis, x.rank()), x.rank()); }

struct Moments {
  Value mean;
  Value variance;
};

// This takes two passes, because the mean of the squares less the square of the mean would lose its digits.
Moments MomentsOf(Value x, const Ints& axes, KeepDims keep = kKeepDims) {
  const Value mean = Mean(x, axes, kKeepDims);
  const Value squares = Map(x, mean, [](const Expr& e, const Expr& m) { return (e - m) * (e - m); });
  return {keep == kKeepDims ? mean : Squeeze(mean, axes), Mean(squares, axes, keep)};
}

Value InverseRoot(Value variance, double epsilon) {
  return Map(variance, [&](const Expr& v) { return 1 / Sqrt(v + epsilon); });
}

Normalized Standardize(Value x, const Ints& axes, double epsilon) {
  const auto [mean, variance] = MomentsOf(x, axes);
  const Value inverse = InverseRoot(variance, epsilon);
  return {Map(Values{x, mean, inverse}, [](const Exprs& e) { return (e[0] - e[1]) * e[2]; }), mean, inverse};
}

// `bias` may be undefined.
Value Affine(Value x, Value scale, Value bias) {
  const auto fitted = [&](Value v) { return InTypeOf(x, RequireBroadcast(v, v.shape(), x.shape())); };
  return bias.defined() ? x * fitted(scale) + fitted(bias) : x * fitted(scale);
}

// Before opset 14, only the outputs that are wanted tell training from inference.
bool IsTraining(const OnnxNode& node) {
  if (node.version >= 14) return node.Flag("training_mode");
  const bool wants_statistics = node.Wants(1) || node.Wants(2) || node.Wants(3) || node.Wants(4);
  return !node.Flag("is_test") && wants_statistics;
}

// It is written as x * scale + shift, which a pass can fold into the weights of the layer before it.
Outputs BatchNormalization(const OnnxNode& node) {
  ExpectMinRank(node[0], 1, "the input");
  const Value x = Widened(node[0].rank() == 1 ? Unsqueeze(node[0], {1}) : node[0]);
  const double momentum = node.Float("momentum", 0.9F);
  const bool spatial = node.version >= 9 || node.Flag("spatial", true) || node[1].rank() == 1;
  const bool training = IsTraining(node);
  const Shape features = Part(x.shape(), 1, spatial ? 2 : x.rank());
  const auto parameter = [&](size_t k) {
    return InTypeOf(x, RequireShape(node[k], features, Cat("input ", k)));
  };
  const Moments given = {parameter(3), parameter(4)};
  Ints axes = Iota(1 + std::ssize(features), x.rank());
  axes.push_back(0);
  const Moments used = training ? MomentsOf(x, axes, kDropDims) : given;
  const Value scale = parameter(1) * InverseRoot(used.variance, node.Float("epsilon", kEpsilon));
  const Value shift = parameter(2) - used.mean * scale;
  Value y = Compute(x.shape(), [&](const Indices& i) {
    const Indices feature = Part(i, 1, 1 + std::ssize(features));
    return Cast(node[0].dtype(), x(i) * scale(feature) + shift(feature));
  });
  if (node[0].rank() == 1) y = Squeeze(y, {1});
  if (!training) return y;
  const auto running = [&](Value old, Value now) {
    return InTypeOf(node[3], old * momentum + now * (1 - momentum));
  };
  return {y, running(given.mean, used.mean), running(given.variance, used.variance),
          InTypeOf(node[3], used.mean), InTypeOf(node[3], used.variance)};
}

Outputs InstanceNormalization(const OnnxNode& node) {
  ExpectMinRank(node[0], 2, "the input");
  const Value y = Standardize(Widened(node[0]), Iota(2, node[0].rank()), node.Float("epsilon", kEpsilon)).y;
  return InTypeOf(node[0], Affine(y, PerChannel(node[1], y), PerChannel(node[2], y)));
}

// The precision that the statistics must at least have.
DType StashType(const OnnxNode& node) {
  const DType type = node.Type("stash_type", DType::kF32);
  if (!IsFloat(type)) Invalid("the attribute 'stash_type' cannot be ", type);
  return type;
}

Value Stashed(const OnnxNode& node) {
  return StashType(node) == DType::kF64 ? Cast(DType::kF64, ExpectFloat(node[0])) : Widened(node[0]);
}

Outputs GroupNormalization(const OnnxNode& node) {
  const Value x = Stashed(node);
  ExpectMinRank(x, 2, "the input");
  const int64_t groups = CountAttribute(node, "num_groups");
  const Value grouped = Reshape(x, Joined({x.dim(0), groups, x.dim(1) / groups}, Part(x.shape(), 2)));
  Value y = Standardize(grouped, AxesFrom(2, grouped), node.Float("epsilon", kEpsilon)).y;
  // Before opset 21 the scale and the bias belong to the groups.
  if (node.version >= 21) y = Reshape(y, x.shape());
  return InTypeOf(node[0], Reshape(Affine(y, PerChannel(node[1], y), PerChannel(node[2], y)), x.shape()));
}

Outputs LayerNormalization(const OnnxNode& node) {
  const auto [y, mean, inverse] = LayerNorm(Stashed(node), node[1], node.Optional(2), node.Int("axis", -1),
                                            node.Float("epsilon", kEpsilon));
  return {InTypeOf(node[0], y), Cast(StashType(node), mean), Cast(StashType(node), inverse)};
}

Outputs RmsNormalization(const OnnxNode& node) {
  return InTypeOf(node[1],
                  RmsNorm(Stashed(node), node[1], node.Int("axis", -1), node.Float("epsilon", kEpsilon)).y);
}

Value DividedByDeviation(Value x, const Ints& axes, double epsilon) {
  const auto [mean, variance] = MomentsOf(x, axes);
  return (x - mean) / (Map(variance, Sqrt) + epsilon);
}

Outputs MeanVarianceNormalization(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  const Ints axes = node.IntList("axes", {0, 2, 3});
  const double epsilon = node.version < 29 ? kDeviationEpsilon : node.Float("epsilon", kDeviationEpsilon);
  return DividedByDeviation(x, axes.empty() ? Iota(0, x.rank()) : axes, epsilon);
}

// The experimental operator of the same name, before opset 9.
Outputs ImageMeanVarianceNormalization(const OnnxNode& node) {
  const Value x = Operand(node, 0, 4, "the image");
  const Ints axes = node.Flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (!node.Flag("normalize_variance", true)) return x - Mean(x, axes, kKeepDims);
  return DividedByDeviation(x, axes, kDeviationEpsilon);
}

Outputs LpNormalization(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) Invalid("the attribute 'p' must be 1 or 2");
  const Value sum = Reduce(Reducer::kSum, p == 1 ? Map(x, Abs) : x * x, {node.Int("axis", -1)}, kKeepDims);
  return Map(x, p == 1 ? sum : Map(sum, Sqrt),
             [](const Expr& e, const Expr& norm) { return Select(Eq(norm, 0), 0, e / norm); });
}

Outputs LocalResponseNormalization(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  ExpectMinRank(x, 2, "the input");
  const int64_t size = CountAttribute(node, "size");
  const double beta = node.Float("beta", 0.75);
  const Value squares = x * x;
  const Value sums = Sum(x.shape(), {size}, [&](const Indices& i, const Indices& r) {
    return squares(With(i, 1, i[1] + r[0] - (size - 1) / 2));
  });
  return Map(x, sums, [&](const Expr& e, const Expr& sum) {
    const Expr base = node.Float("bias", 1) + sum * (node.Float("alpha", 1e-4F) / static_cast<double>(size));
    return e / (beta == 0.75 ? Sqrt(base * Sqrt(base)) : Pow(base, beta));  // Roots are far cheaper than Pow.
  });
}

}  // namespace

Normalized LayerNorm(Value x, Value scale, Value bias, int64_t axis, double epsilon) {
  Normalized result = Standardize(Widened(x), AxesFrom(axis, x), epsilon);
  result.y = InTypeOf(x, Affine(result.y, scale, bias));
  return result;
}

Normalized RmsNorm(Value x, Value scale, int64_t axis, double epsilon) {
  const Value wide = Widened(x);
  const Value inverse = InverseRoot(Mean(wide * wide, AxesFrom(axis, x), kKeepDims), epsilon);
  return {InTypeOf(x, Affine(wide * inverse, scale, {})), {}, inverse};
}

Operators NormalizationOperators() {
  return {
      {"BatchNormalization", 6, BatchNormalization},
      {"GroupNormalization", 18, GroupNormalization},
      {"InstanceNormalization", 1, InstanceNormalization},
      {"LRN", 1, LocalResponseNormalization, Operator::kWidened},
      {"LayerNormalization", 1, LayerNormalization},  // ONNX Runtime's optimiser writes it before 17 too.
      {"LpNormalization", 1, LpNormalization, Operator::kWidened},
      {"MeanVarianceNormalization", 1, ImageMeanVarianceNormalization, Operator::kWidened},
      {"MeanVarianceNormalization", 9, MeanVarianceNormalization, Operator::kWidened},
      {"RMSNormalization", 23, RmsNormalization},
  };
}

}  // namespace onnxcc
