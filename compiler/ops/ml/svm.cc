// The support vector machines of ai.onnx.ml, which are laid out as in LIBSVM.
#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/ml/ml.h"

namespace onnxcc {
namespace {

// A machine without support vectors is linear whatever its kernel_type, and has coefficients in their place.
enum class Vectors : uint8_t { kSupportVectors, kCoefficients };

// The kernel function of each row of the input and each of `count` vectors.
Value Kernel(const OnnxNode& node, Vectors source, int64_t count) {
  const bool has_support = source == Vectors::kSupportVectors;
  const std::string stated = node.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::string kind = has_support ? stated : "LINEAR";
  const std::string_view name = has_support ? "support_vectors" : "coefficients";
  node.FloatList("support_vectors");  // A linear machine may list none.
  const Floats parameters = ListOr(node, "kernel_params", {0, 0, 0});
  if (parameters.size() != 3) Invalid("kernel_params must hold gamma, coef0 and degree");
  const double gamma = parameters[0];
  const Value x = FeatureRows(node[0]);
  const Value vectors = RequireShape(MatrixAttribute(node, name, count), {count, x.dim(1)}, name);
  const Value sums = Sum({x.dim(0), count}, {x.dim(1)}, [&](const Indices& i, const Indices& r) {
    const Expr a = x(i[0], r[0]);
    const Expr b = vectors(i[1], r[0]);
    return kind == "RBF" ? (a - b) * (a - b) : a * b;
  });
  return Map(sums, [&](const Expr& sum) {
    if (kind == "RBF") return Exp(sum * -gamma);
    if (kind == "POLY") return Pow(sum * gamma + parameters[1], parameters[2]);
    return kind == "SIGMOID" ? Tanh(sum * gamma + parameters[1]) : sum;
  });
}

Value RowAttribute(const OnnxNode& node, std::string_view name, int64_t size) {
  return RequireShape(MatrixAttribute(node, name, 1), {1, size}, name);
}

// A machine with one offset for all its scores takes the first.
Value FirstOffset(const OnnxNode& node) { return Pick(MatrixAttribute(node, "rho", 1), 1, 0); }

Outputs SvmRegressor(const OnnxNode& node) {
  const int64_t count = node.Int("n_supports", 0);
  Value y =
      count == 0 ? Kernel(node, Vectors::kCoefficients, 1) : Kernel(node, Vectors::kSupportVectors, count);
  if (count != 0) y = MatMul(y, MatrixAttribute(node, "coefficients", count));
  y = RequireShape(y, {y.dim(0), 1}, "the result") + FirstOffset(node);
  if (node.Flag("one_class")) {
    y = Map(y, [](const Expr& e) { return Select(e > 0.0, Const(DType::kF32, 1), Const(DType::kF32, -1)); });
  }
  return Transformed(ReadPostTransform(node), y);
}

// The number of the contest between two different classes.
Expr PairOf(const Expr& a, const Expr& b, int64_t classes) {
  const Expr first = Min(a, b);
  return first * (2 * classes - first - 1) / 2 + Max(a, b) - first - 1;
}

// For each pair of classes, the margin in favour of the first.
Value PairwiseMargins(const OnnxNode& node, const Ints& vectors_per_class) {
  const int64_t classes = std::ssize(vectors_per_class);
  const int64_t pairs = classes * (classes - 1) / 2;
  const Value offsets = RowAttribute(node, "rho", pairs);
  const Floats coefficients = node.FloatList("coefficients");
  int64_t count = 0;
  for (const int64_t vectors : vectors_per_class) {
    if (vectors < 0 || vectors > std::ssize(coefficients)) Invalid("vectors_per_class holds ", vectors);
    count += vectors;
  }
  if (std::ssize(coefficients) != count * (classes - 1))
    Invalid("coefficients does not fit vectors_per_class");
  Tensor weights(DType::kF32, {count, pairs});
  for (int64_t own = 0, vector = 0; own < classes; ++own) {
    for (const int64_t end = vector + vectors_per_class[own]; vector < end; ++vector) {
      for (int64_t row = 0; row < classes - 1; ++row) {
        const int64_t pair = PairOf(own, row < own ? row : row + 1, classes).payload();
        weights.Set(vector * pairs + pair, FromDouble(coefficients[row * count + vector], DType::kF32));
      }
    }
  }
  return MatMul(Kernel(node, Vectors::kSupportVectors, count), Constant(weights)) + offsets;
}

// [rows, a, b]: how far class a beats class b, given that share for the first class of each pair.
Value Contests(Value shares, int64_t classes) {
  return Compute({shares.dim(0), classes, classes}, [&](const Indices& i) {
    const Expr share = shares(i[0], PairOf(i[1], i[2], classes));
    return Select(Eq(i[1], i[2]), Const(DType::kF32, 0), Select(i[1] < i[2], share, 1.0 - share));
  });
}

// Class probabilities from pairwise ones: the second method of Wu, Lin and Weng, which minimises p'Qp. Its
// stopping rule is loose enough to show in the result, so it is LIBSVM's.
Value Coupled(Value wins, int64_t classes) {
  constexpr int kMostRounds = 100;
  const Shape shape = {wins.dim(0), classes};
  const Value diagonal = Reduce(Reducer::kSum, wins * wins, {1}, kDropDims);
  const Value q = Compute(wins.shape(), [&](const Indices& i) {
    return Select(Eq(i[1], i[2]), diagonal(i[0], i[1]), -wins(i) * wins(i[0], i[2], i[1]));
  });
  const auto residual = [&](Value p) {
    const Value qp = Sum(shape, {classes}, [&](const Indices& i, const Indices& r) {
      return q(i[0], i[1], r[0]) * p(i[0], r[0]);
    });
    return Reduce(Reducer::kSum, p * qp, {1}, kKeepDims) - qp;
  };
  const auto round = [&](const Expr&, const Values& state) {
    const Value errors = Map(residual(state[1]), [](const Expr& e) { return Abs(e); });
    const Value error = Reduce(Reducer::kMax, errors, {1}, kDropDims);
    const auto open = [&](const Expr& row) { return error(row) >= 0.005 / static_cast<double>(classes); };
    const Values swept = Loop(classes, {state[1]}, [&](const Expr& t, const Values& p) {
      const Value gap = residual(p[0]);
      return Values{Compute(shape, [&](const Indices& i) {
        const Expr step = Select(open(i[0]), gap(i[0], t) / diagonal(i[0], t), Const(DType::kF32, 0));
        return Select(Eq(i[1], t), p[0](i) + step, p[0](i)) / (1.0 + step);
      })};
    });
    return Values{ScalarOf(!Everywhere({shape[0]}, [&](const Indices& i) { return !open(i[0]); })), swept[0]};
  };
  const Value even = Full(shape, Const(DType::kF32, 1 / static_cast<double>(classes)));
  return While(kMostRounds, {ScalarOf(Bool(true)), even}, round)[1];
}

// The scores by which a linear machine chooses between two classes. As in ONNX Runtime, the second also wins
// where either score passes for a vote in its favour: a probability if no weight is negative, else a margin.
Value FavouringSecond(const OnnxNode& node, Value scores) {
  const bool is_probability = std::ranges::min(node.FloatList("coefficients")) >= 0;
  return Compute(scores.shape(), [&](const Indices& i) {
    const Expr top = Max(scores(i[0], 0), scores(i[0], 1));
    const Expr second_wins = is_probability ? top >= 0.5 : top > 0.0;
    return Select(second_wins, Cast(DType::kF32, i[1]), scores(i));
  });
}

Outputs SvmClassifier(const OnnxNode& node) {
  const ClassLabels labels(node, "classlabels_ints");
  const int64_t classes = labels.size();
  const PostTransform transform = ReadPostTransform(node);
  const Ints vectors_per_class = node.IntList("vectors_per_class");
  const bool calibrated = node.FloatList("prob_a").size() + node.FloatList("prob_b").size() > 0;
  if (std::ranges::count(vectors_per_class, 0) == std::ssize(vectors_per_class)) {
    const Value scores = Kernel(node, Vectors::kCoefficients, classes) + FirstOffset(node);
    const Value ranking = classes == 2 && !calibrated ? FavouringSecond(node, scores) : scores;
    return {labels.Best(ranking), Transformed(transform, scores)};
  }
  if (std::ssize(vectors_per_class) != classes) Invalid("vectors_per_class must list every class");
  const Value margins = PairwiseMargins(node, vectors_per_class);
  const Value won = Map(margins, [](const Expr& margin) { return Cast(DType::kF32, margin > 0.0); });
  const Datum label = labels.Best(Reduce(Reducer::kSum, Contests(won, classes), {2}, kDropDims));
  if (!calibrated) return {label, Transformed(transform, classes == 2 ? BothClasses(margins) : margins)};
  const int64_t pairs = classes * (classes - 1) / 2;
  const Value scaled = margins * RowAttribute(node, "prob_a", pairs);
  const Value shares = Map(scaled, RowAttribute(node, "prob_b", pairs), [](const Expr& a, const Expr& b) {
    return Clamp(Sigmoid(-(a + b)), 1e-7, 1 - 1e-7);
  });
  return {label, Transformed(transform, Coupled(Contests(shares, classes), classes))};
}

}  // namespace

Operators SvmOperators() {
  return {
      {"ai.onnx.ml.SVMClassifier", 1, SvmClassifier},
      {"ai.onnx.ml.SVMRegressor", 1, SvmRegressor},
  };
}

}  // namespace onnxcc
