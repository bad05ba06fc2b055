// TFLite's arithmetic, activations and reductions.
#include <algorithm>
#include <numbers>
#include <set>

#include "ops/families.h"
#include "ops/known.h"
#include "ops/nn/activation.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

// The ONNX operator `type` on the real values of all inputs.
Operator SameAs(std::string_view name, std::string_view type, const Builtin::Attributes& attributes = {}) {
  return Entry(name, [=](const Builtin& op) {
    Values inputs;
    for (size_t k = 0; k < op.node.inputs.size(); ++k) inputs.push_back(op.Real(k));
    if (inputs.empty()) Invalid("it has no input");
    return op.Result(op.Onnx(type, inputs, attributes));
  });
}

Operator OfFloat(std::string_view name, const ElementFunction& f) {
  return Entry(name, [=](const Builtin& op) { return op.Result(Map(ExpectFloat(op.Real(0)), f)); });
}

Operator OfPair(std::string_view name, const std::function<Expr(const Expr&, const Expr&)>& f) {
  return Entry(name, [=](const Builtin& op) {
    const Value a = op.Real(0);
    const Value b = op.Real(1);
    ExpectSameType(a, b);
    return op.Result(Map(ExpectNumber(a), b, f));
  });
}

Expr FlooredQuotient(const Expr& a, const Expr& b) {
  if (IsFloat(a.dtype())) return Floor(a / b);
  return a / b - Cast(a.dtype(), Ne(a % b, 0) && Ne(a < 0, b < 0));
}

Outputs NotEqual(const Builtin& op) { return op.Onnx("Not", {op.Onnx("Equal", {op.Real(0), op.Real(1)})}); }

Outputs Square(const Builtin& op) {
  const Value x = ExpectNumber(op.Real(0));
  return op.Result(x * x);
}

Outputs Atan2(const Builtin& op) {
  ExpectSameType(ExpectFloat(op[0]), op[1]);
  return Map(op[0], op[1], [](const Expr& y, const Expr& x) {
    // The reciprocal tells the sign of a zero.
    const auto is_negative = [](const Expr& e) { return e < 0 || 1 / e < 0; };
    const Expr angle = Select(Eq(y, 0) && Eq(x, 0), 0, Unary(Op::kAtan, Abs(y) / Abs(x)));
    const Expr turned = Select(is_negative(x), std::numbers::pi - angle, angle);
    return Select(is_negative(y), -turned, turned);
  });
}

Outputs BitcastOperator(const Builtin& op) {
  const DType type = op.Output().dtype;
  if (Bits(type) != Bits(op[0].dtype())) Unsupported("only types of the same width are supported");
  return op.Onnx("BitCast", {op[0]}, {{"to", static_cast<int64_t>(type)}});
}

Outputs LeakyRelu(const Builtin& op) {
  return op.Result(op.Onnx("LeakyRelu", {op.Real(0)}, {{"alpha", op.node.Float("alpha", 0)}}));
}

Outputs GeluOperator(const Builtin& op) {
  return op.Result(Map(ExpectFloat(op.Real(0)), op.node.Flag("approximate") ? TanhGelu : Gelu));
}

Ints LastAxis(Value x) { return {NormalAxis(-1, x.rank())}; }

Outputs SoftmaxOperator(const Builtin& op) {
  const Value x = ExpectFloat(op.Real(0));
  const double beta = op.node.Float("beta", 0);
  return op.Result(Softmax(beta == 1 ? x : x * beta, LastAxis(x)));
}

Outputs LogSoftmaxOperator(const Builtin& op) { return op.Result(LogSoftmax(op.Real(0), LastAxis(op[0]))); }

Outputs L2Normalization(const Builtin& op) {
  constexpr double kLeastNorm = 1e-6;
  const Value x = ExpectFloat(op.Real(0));
  const Value squares = Reduce(Reducer::kSum, x * x, LastAxis(x), kKeepDims);
  return op.Result(x / Map(squares, [](const Expr& sum) { return Max(kLeastNorm, Sqrt(sum)); }));
}

Outputs LocalResponseNormalization(const Builtin& op) {
  const Value x = ExpectFloat(op[0]);
  const int64_t last = LastAxis(x)[0];
  const int64_t radius = std::clamp<int64_t>(op.node.Int("radius", 0), 0, x.dim(last).range().max);
  const Value squares = Sum(x.shape(), {2 * radius + 1}, [&](const Indices& i, const Indices& r) {
    const Expr neighbour = x(With(i, last, i[last] + r[0] - radius));
    return neighbour * neighbour;
  });
  return Map(x, squares, [&](const Expr& e, const Expr& sum) {
    return e * Pow(op.node.Float("bias", 0) + op.node.Float("alpha", 0) * sum, -op.node.Float("beta", 0));
  });
}

// Unlike ONNX, TFLite allows an axis twice, and reduces nothing over no axes.
Operator Reducing(std::string_view name, std::string_view type) {
  return Entry(name, [=](const Builtin& op) {
    std::set<int64_t> axes;
    for (const int64_t axis : KnownInts(ExpectInteger(op[1]), "the axes")) {
      if (op[0].rank() > 0) axes.insert(NormalAxis(axis, op[0].rank()));
    }
    const int64_t keep = op.node.Flag("keep_dims");
    return op.Result(op.Onnx(type, {op.Real(0)},
                             {{"axes", Ints(axes.begin(), axes.end())},
                              {"keepdims", keep},
                              {"noop_with_empty_axes", int64_t{1}}}));
  });
}

Operator Arg(std::string_view name, std::string_view type) {
  return Entry(name, [=](const Builtin& op) {
    const Value x = op[0].dtype() == DType::kBool ? Cast(DType::kU8, op[0]) : op[0];
    return op.Stored(op.Onnx(type, {x}, {{"axis", op.AxisIn(1, x.rank())}, {"keepdims", int64_t{0}}}));
  });
}

Outputs CumSum(const Builtin& op) {
  const Builtin::Attributes attributes = {{"exclusive", op.node.Int("exclusive", 0)},
                                          {"reverse", op.node.Int("reverse", 0)}};
  return op.Result(op.Onnx("CumSum", {op.Real(0), op[1]}, attributes));
}

// SELECT also takes a vector of conditions, one for each position along the first axis.
Outputs SelectOperator(const Builtin& op) {
  Value condition = op[0];
  if (op.node.type == "SELECT" && condition.rank() == 1 && op[1].rank() > 1)
    condition = Reshape(condition, With(Shape(op[1].rank(), 1), 0, condition.dim(0)));
  return op.Onnx("Where", {condition, op.Rescaled(1), op.Rescaled(2)});
}

Outputs Requantize(const Builtin& op) { return op.Stored(op.Real(0)); }

}  // namespace

Operators MathOperators() {
  return {
      SameAs("tflite.ABS", "Abs"),
      SameAs("tflite.ADD", "Add"),
      SameAs("tflite.ADD_N", "Sum"),
      Arg("tflite.ARG_MAX", "ArgMax"),
      Arg("tflite.ARG_MIN", "ArgMin"),
      Entry("tflite.ATAN2", Atan2),
      Entry("tflite.BITCAST", BitcastOperator),
      SameAs("tflite.BITWISE_XOR", "BitwiseXor"),
      Entry("tflite.CAST", [](const Builtin& op) { return Cast(op.Output().dtype, op[0]); }),
      SameAs("tflite.CEIL", "Ceil"),
      SameAs("tflite.COS", "Cos"),
      Entry("tflite.CUMSUM", CumSum),
      Entry("tflite.DEQUANTIZE", Requantize),
      SameAs("tflite.DIV", "Div"),
      SameAs("tflite.ELU", "Elu"),
      SameAs("tflite.EQUAL", "Equal"),
      SameAs("tflite.EXP", "Exp"),
      SameAs("tflite.FLOOR", "Floor"),
      OfPair("tflite.FLOOR_DIV", FlooredQuotient),
      SameAs("tflite.FLOOR_MOD", "Mod"),
      Entry("tflite.GELU", GeluOperator),
      SameAs("tflite.GREATER", "Greater"),
      SameAs("tflite.GREATER_EQUAL", "GreaterOrEqual"),
      SameAs("tflite.HARD_SWISH", "HardSwish"),
      Entry("tflite.L2_NORMALIZATION", L2Normalization),
      Entry("tflite.LEAKY_RELU", LeakyRelu),
      SameAs("tflite.LESS", "Less"),
      SameAs("tflite.LESS_EQUAL", "LessOrEqual"),
      Entry("tflite.LOCAL_RESPONSE_NORMALIZATION", LocalResponseNormalization),
      SameAs("tflite.LOG", "Log"),
      SameAs("tflite.LOGICAL_AND", "And"),
      SameAs("tflite.LOGICAL_NOT", "Not"),
      SameAs("tflite.LOGICAL_OR", "Or"),
      SameAs("tflite.LOGISTIC", "Sigmoid"),
      Entry("tflite.LOG_SOFTMAX", LogSoftmaxOperator),
      SameAs("tflite.MAXIMUM", "Max"),
      Reducing("tflite.MEAN", "ReduceMean"),
      SameAs("tflite.MINIMUM", "Min"),
      SameAs("tflite.MUL", "Mul"),
      SameAs("tflite.NEG", "Neg"),
      Entry("tflite.NOT_EQUAL", NotEqual),
      SameAs("tflite.POW", "Pow"),
      SameAs("tflite.PRELU", "PRelu"),
      Entry("tflite.QUANTIZE", Requantize),
      Reducing("tflite.REDUCE_ALL", "ReduceMin"),
      Reducing("tflite.REDUCE_ANY", "ReduceMax"),
      Reducing("tflite.REDUCE_MAX", "ReduceMax"),
      Reducing("tflite.REDUCE_MIN", "ReduceMin"),
      Reducing("tflite.REDUCE_PROD", "ReduceProd"),
      SameAs("tflite.RELU", "Relu"),
      OfFloat("tflite.RELU6", [](const Expr& x) { return Clamp(x, 0, 6); }),
      OfFloat("tflite.RELU_0_TO_1", [](const Expr& x) { return Clamp(x, 0, 1); }),
      OfFloat("tflite.RELU_N1_TO_1", [](const Expr& x) { return Clamp(x, -1, 1); }),
      SameAs("tflite.RIGHT_SHIFT", "BitShift", {{"direction", "RIGHT"}}),
      SameAs("tflite.ROUND", "Round"),
      OfFloat("tflite.RSQRT", [](const Expr& x) { return 1 / Sqrt(x); }),
      Entry("tflite.SELECT", SelectOperator),
      Entry("tflite.SELECT_V2", SelectOperator),
      SameAs("tflite.SIGN", "Sign"),
      SameAs("tflite.SIN", "Sin"),
      Entry("tflite.SOFTMAX", SoftmaxOperator),
      SameAs("tflite.SQRT", "Sqrt"),
      Entry("tflite.SQUARE", Square),
      OfPair("tflite.SQUARED_DIFFERENCE", [](const Expr& a, const Expr& b) { return (a - b) * (a - b); }),
      SameAs("tflite.SUB", "Sub"),
      Reducing("tflite.SUM", "ReduceSum"),
      SameAs("tflite.TANH", "Tanh"),
  };
}

}  // namespace onnxcc::tflite
