// The preprocessing steps and linear models of ai.onnx.ml.
#include "ops/ml/ml.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/tensor/indexing.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

// The specification gives no formula. Runtimes share Winitzki's approximation of the inverse of erf.
Expr Probit(const Expr& p) {
  constexpr double kA = 0.147;
  const Expr x = p * 2.0 - 1.0;
  const Expr log = Log((1.0 - x) * (1.0 + x));
  const Expr v = log * 0.5 + 2 / (std::numbers::pi * kA);
  const Expr magnitude = Sqrt(Sqrt(v * v - log / kA) - v) * std::numbers::sqrt2;
  return Select(x < 0.0, -magnitude, magnitude);
}

// A softmax in which the scores that are zero stay so.
Value SoftmaxZero(Value scores) {
  const Value e =
      Map(scores, Reduce(Reducer::kMax, scores, {-1}, kKeepDims), [](const Expr& x, const Expr& top) {
        return Select(Abs(x) > 1e-7, Exp(x - top), Const(x.dtype(), 0));
      });
  return e / Reduce(Reducer::kSum, e, {-1}, kKeepDims);
}

// One value for all features, or one for each.
Value PerFeature(const Tensor& values, Value x, std::string_view what) {
  if (values.size() == 1) return Constant(values.Reshaped({}));
  ExpectMinRank(x, 1, "the input");
  return RequireShape(Constant(values), {x.dim(-1)}, what);
}

// A double is narrowed only at the end, since its offset may cancel most of its digits.
Outputs Scaler(const OnnxNode& node) {
  const DType type = node[0].dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  const Value x = Cast(type, node[0]);
  const auto parameter = [&](std::string_view name, double fallback) {
    return Cast(type, PerFeature(FloatVector(ListOr(node, name, {fallback})), x, name));
  };
  const Value centered = x - parameter("offset", 0);
  return Cast(DType::kF32, centered * parameter("scale", 1));
}

Outputs Imputer(const OnnxNode& node) {
  const Value x = ExpectNumber(node[0]);
  const DType type = x.dtype();
  const Floats floats = node.FloatList("imputed_value_floats");
  const Ints ints = node.IntList("imputed_value_int64s");
  const Expr missing_float = Const(DType::kF32, node.Float("replaced_value_float", 0));
  const Expr missing_int = ConstBits(DType::kI64, node.Int("replaced_value_int64", 0));
  const Tensor values =
      IsFloat(type) ? FloatVector(floats) : Tensor::FromInts(type, {std::ssize(ints)}, ints);
  const Expr missing = Cast(type, IsFloat(type) ? missing_float : missing_int);
  return Map(x, PerFeature(values, x, "the imputed values"), [&](const Expr& value, const Expr& imputed) {
    return Select(Proven(IsNan(missing)) ? IsNan(value) : Eq(value, missing), Cast(type, imputed), value);
  });
}

Outputs Normalizer(const OnnxNode& node) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const std::string kind = node.Choice("norm", {"MAX", "L1", "L2"});
  const Value x = Cast(DType::kF32, node[0]);
  const Value terms = Map(x, [&](const Expr& e) {
    if (kind == "MAX") return Select(e > kLowest, e, kLowest);  // A NaN spoils only itself.
    return kind == "L1" ? Abs(e) : e * e;
  });
  const Value norm = Reduce(kind == "MAX" ? Reducer::kMax : Reducer::kSum, terms, {-1}, kKeepDims);
  return Map(x, norm, [&](const Expr& e, const Expr& n) {
    return Select(Eq(n, 0.0), e, e / (kind == "L2" ? Sqrt(n) : n));
  });
}

Outputs Binarizer(const OnnxNode& node) {
  const double threshold = node.Float("threshold", 0);
  return Map(ExpectNumber(node[0]), [&](const Expr& x) {
    return Cast(x.dtype(), (IsFloat(x.dtype()) ? x : Cast(DType::kF64, x)) > threshold);
  });
}

Outputs ArrayFeatureExtractor(const OnnxNode& node) {
  const Value positions = Reshape(node[1], {Product(node[1].shape())});
  const bool strings = TakesStrings(node);
  Value x = strings ? BytesOf(node.inputs[0]) : node[0];
  const int own_axes = strings ? 1 : 0;
  ExpectMinRank(x, 1 + own_axes, "the input");
  if (x.rank() == 1 + own_axes) x = Unsqueeze(x, {0});
  const Value picked = Gather(x, positions, -1 - own_axes);
  return {strings ? StringsOf(picked) : Datum(picked)};
}

Outputs FeatureVectorizer(const OnnxNode& node) {
  const Ints widths = node.IntList("inputdimensions");
  if (widths.empty() || widths.size() != node.inputs.size()) Invalid("inputdimensions must list every input");
  Values parts;
  for (size_t k = 0; k < widths.size(); ++k) {
    if (widths[k] < 0 || widths[k] > kIndexLimit) Invalid("inputdimensions holds ", widths[k]);
    const Value x = FeatureRows(node[k]);
    parts.push_back(Compute({x.dim(0), widths[k]}, [&](const Indices& i) { return x(i); }));
  }
  return Concat(parts, 1);
}

// C has no maps, so the scores stay a matrix, with a column for each key.
Outputs ZipMap(const OnnxNode& node) {
  const Value scores = FeatureRows(node[0]);
  return RequireShape(scores, {scores.dim(0), ClassLabels(node, "classlabels_int64s").size()}, "the scores");
}

Value LinearScores(const OnnxNode& node, int64_t targets) {
  const Value x = FeatureRows(node[0]);
  const Value scores = MatMul(x, Transpose(MatrixAttribute(node, "coefficients", targets), {1, 0}));
  return scores + PerFeature(FloatVector(ListOr(node, "intercepts", {0})), scores, "the intercepts");
}

Outputs LinearRegressor(const OnnxNode& node) {
  return Transformed(ReadPostTransform(node), LinearScores(node, node.Int("targets", 1)));
}

Outputs LinearClassifier(const OnnxNode& node) {
  node.Flag("multi_class");  // Tells how the model was trained.
  const ClassLabels labels(node, "classlabels_ints");
  const int64_t features = Capacities(FeatureRows(node[0]).shape())[1];
  const bool one_margin = labels.size() == 2 && std::ssize(node.FloatList("coefficients")) == features;
  const Value scores = LinearScores(node, one_margin ? 1 : labels.size());
  const Value of_classes = one_margin ? BothClasses(scores) : scores;
  const PostTransform transform = ReadPostTransform(node);
  // Untransformed, one score is shown as a probability would be, though its sign decides the label.
  const bool is_complemented = one_margin && transform == PostTransform::kNone;
  return {labels.Best(of_classes),
          is_complemented ? WithComplement(scores) : Transformed(transform, of_classes)};
}

}  // namespace

bool TakesStrings(const OnnxNode& node) { return node.Has(0) && IsStrings(node.inputs[0]); }

Floats ListOr(const OnnxNode& node, std::string_view name, Floats fallback) {
  Floats list = node.FloatList(name);
  return list.empty() ? std::move(fallback) : std::move(list);
}

Tensor FloatVector(const Floats& values) {
  return Tensor::FromDoubles(DType::kF32, {std::ssize(values)}, values);
}

Value FeatureRows(Value x, DType type) {
  ExpectMinRank(ExpectNumber(x), 1, "the input");
  const Shape& shape = x.shape();
  return Cast(type,
              Reshape(x, x.rank() == 1 ? Shape{1, shape[0]} : Shape{shape[0], Product(Part(shape, 1))}));
}

Value MatrixAttribute(const OnnxNode& node, std::string_view name, int64_t rows) {
  const Floats values = node.FloatList(name);
  if (rows <= 0 || values.empty() || std::ssize(values) % rows != 0) {
    Invalid(name, " has ", values.size(), " values, which do not make ", rows, " rows");
  }
  return Constant(FloatVector(values).Reshaped({rows, std::ssize(values) / rows}));
}

PostTransform ReadPostTransform(const OnnxNode& node) {
  const Strings names = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<PostTransform>(std::ranges::find(names, node.Choice("post_transform", names)) -
                                    names.begin());
}

Value Transformed(PostTransform transform, Value scores) {
  switch (transform) {
    case PostTransform::kNone:
      break;
    case PostTransform::kSoftmax:
      return Softmax(scores, {-1});
    case PostTransform::kLogistic:
      return Map(scores, Sigmoid);
    case PostTransform::kSoftmaxZero:
      return SoftmaxZero(scores);
    case PostTransform::kProbit:
      return Map(scores, Probit);
  }
  return scores;
}

Value BothClasses(Value margins) {
  return Compute({margins.dim(0), 2},
                 [&](const Indices& i) { return Select(i[1] < 1, -margins(i[0], 0), margins(i[0], 0)); });
}

Value WithComplement(Value probabilities) {
  return Concat({Map(probabilities, [](const Expr& p) { return 1.0 - p; }), probabilities}, 1);
}

ClassLabels::ClassLabels(const OnnxNode& node, std::string_view integers_name)
    : integers_(node.IntList(integers_name)), strings_(node.StringList("classlabels_strings")) {
  if (integers_.empty() == strings_.empty())
    Invalid("give either ", integers_name, " or classlabels_strings");
}

Datum ClassLabels::Best(Value scores) const {
  const Value best = ArgExtreme(Reducer::kMax, scores, -1, kDropDims);
  if (!strings_.empty()) return StringsAt(strings_, best);
  if (integers_ == Iota(0, size())) return best;
  const Value table = Constant(Tensor::FromInts(DType::kI64, {size()}, integers_));
  return Map(best, [&](const Expr& position) { return table(position); });
}

Operators MlOperators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, ArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", 1, Binarizer},
      {"ai.onnx.ml.FeatureVectorizer", 1, FeatureVectorizer},
      {"ai.onnx.ml.Imputer", 1, Imputer},
      {"ai.onnx.ml.LinearClassifier", 1, LinearClassifier},
      {"ai.onnx.ml.LinearRegressor", 1, LinearRegressor},
      {"ai.onnx.ml.Normalizer", 1, Normalizer},
      {"ai.onnx.ml.Scaler", 1, Scaler},
      {"ai.onnx.ml.ZipMap", 1, ZipMap},
  };
}

}  // namespace onnxcc
