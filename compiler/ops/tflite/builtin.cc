#include "ops/tflite/builtin.h"

#include <algorithm>

#include "ops/apply.h"
#include "ops/known.h"
#include "ops/scope.h"

namespace onnxcc::tflite {
namespace {

constexpr int kOnnxOpset = 29;  // The formulas here are written for this one.

const Annotation& Usable(const Annotation* annotation, std::string_view role, size_t k) {
  if (annotation == nullptr) Invalid(role, " ", k, " is missing, or is not of a TFLite file");
  if (!annotation->obstacle.empty()) Unsupported(annotation->obstacle);
  return *annotation;
}

Scaling ScalingOf(const Annotation& annotation, Value x) {
  const Ints dims = {std::ssize(annotation.scales)};
  // Converters leave any axis on a vector.
  const int64_t axis = x.rank() == 1 ? 0 : annotation.axis;
  const Value scales =
      AlongAxis(Constant(Tensor::FromDoubles(DType::kF32, dims, annotation.scales)), x, axis);
  const Ints& zeros = annotation.zero_points;
  const bool one_zero = std::ranges::count(zeros, zeros[0]) == std::ssize(zeros);
  const Tensor zero = one_zero ? Tensor::FromInts(annotation.dtype, {1}, {zeros[0]})
                               : Tensor::FromInts(annotation.dtype, dims, zeros);
  return {scales, AlongAxis(Constant(zero), x, axis)};
}

// Each sample's greatest magnitude becomes 127.
Scaling SymmetricScaling(Value x, const Ints& axes) {
  const Value most = Reduce(Reducer::kMax, Map(x, Abs), axes, kKeepDims);
  return {Map(most, [](const Expr& e) { return Select(e > 0, e / 127.0, 1); })};
}

// Each sample's range, with zero, is spread over all of i8.
Scaling AsymmetricScaling(Value x, const Ints& axes) {
  const Value low = Map(Reduce(Reducer::kMin, x, axes, kKeepDims), [](const Expr& e) { return Min(0, e); });
  const Value scale =
      Map(low, Reduce(Reducer::kMax, x, axes, kKeepDims), [](const Expr& least, const Expr& most) {
        const Expr range = Max(0, most) - least;
        return Select(range > 0, range / 255.0, 1);
      });
  return {scale, Map(low, scale, [](const Expr& least, const Expr& step) {
            return Quantize(-least, step, Const(DType::kI8, INT8_MIN));
          })};
}

}  // namespace

Value Builtin::operator[](size_t k) const {
  const Value x = node[k];
  const Annotation& annotation = Input(k);
  if (x.dtype() != annotation.dtype)
    Invalid("input ", k, " is declared as ", annotation.dtype, ", but is ", x.dtype());
  return x;
}

const Annotation& Builtin::Input(size_t k) const {
  return Usable(node.scope->InputAnnotation(k), "input", k);
}
const Annotation& Builtin::Output(size_t k) const {
  return Usable(node.scope->OutputAnnotation(k), "output", k);
}

Value Builtin::Real(size_t k) const { return Dequantized((*this)[k], Input(k)); }

Annotation Builtin::BiasFormat(size_t k, size_t data, size_t weights) const {
  if (!IsInteger((*this)[k].dtype()) || !Input(data).IsQuantized() || !Input(weights).IsQuantized())
    return Input(k);
  Annotation products{node[k].dtype(), {}, Input(weights).scales};
  for (double& scale : products.scales) scale *= Input(data).scales[0];
  products.zero_points.resize(products.scales.size());
  return products;
}

Value Builtin::Bias(size_t k, size_t data, size_t weights) const {
  return node.Has(k) ? Dequantized(node[k], BiasFormat(k, data, weights)) : Value();
}

Value Builtin::Factor(Value x, size_t weights, int sample_rank, Range range) const {
  if (Output().IsQuantized() || !Input(weights).IsQuantized() || x.dtype() != DType::kF32) return x;
  ExpectMinRank(x, sample_rank, "the input");
  const Ints axes = Iota(x.rank() - sample_rank, x.rank());
  const Scaling scaling = range == Range::kSymmetric ? SymmetricScaling(x, axes) : AsymmetricScaling(x, axes);
  return Dequantize(Quantize(x, scaling, DType::kI8), scaling);
}

Expr Builtin::Activate(const Expr& x) const {
  const std::string activation = node.Choice("activation", {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"});
  if (activation == "RELU") return Max(0, x);
  if (activation == "RELU6") return Clamp(x, 0, 6);
  if (activation == "RELU_N1_TO_1") return Clamp(x, -1, 1);
  if (activation == "NONE") return x;
  if (!IsFloat(x.dtype())) Invalid("TANH takes no plain integers");
  return Tanh(x);
}

Value Builtin::Stored(Value y, size_t k) const {
  const Annotation& output = Output(k);
  return output.IsQuantized() && IsFloat(y.dtype()) ? Quantized(y, output) : Cast(output.dtype, y);
}

Value Builtin::Result(Value y) const {
  if (!node.HasAttribute("activation")) return Stored(y);
  return Stored(Map(ExpectNumber(y), [&](const Expr& x) { return Activate(x); }));
}

Value Builtin::Rescaled(size_t k) const {
  const Annotation& from = Input(k);
  const Annotation& to = Output();
  const bool differ =
      from.scales != to.scales || from.zero_points != to.zero_points || from.dtype != to.dtype;
  return from.IsQuantized() && to.IsQuantized() && differ ? Stored(Real(k)) : (*this)[k];
}

Values Builtin::OnnxOutputs(std::string_view type, const Values& inputs, Attributes attributes,
                            size_t count) const {
  OnnxNode onnx;
  onnx.type = type;
  onnx.version = kOnnxOpset;
  onnx.inputs.assign(inputs.begin(), inputs.end());
  onnx.wanted.assign(count, true);
  onnx.attributes = std::move(attributes);
  onnx.scope = node.scope;
  Values outputs;
  for (const Datum& output : ApplyOperator(*FindOperator(type, kOnnxOpset), std::move(onnx)))
    outputs.push_back(output.tensor);
  return outputs;
}

int64_t Builtin::AxisIn(size_t k, int64_t rank) const {
  const Ints axes = KnownInts(ExpectInteger(node[k]), "the axis");
  if (axes.size() != 1) Invalid("input ", k, " must be one axis");
  return NormalAxis(axes[0], rank);
}

Operator Entry(std::string_view name, const std::function<Outputs(const Builtin&)>& formula) {
  return {name, 1, [formula](const OnnxNode& node) {
            Outputs outputs = formula(Builtin(node));
            // The rest of the model is written for the declared types.
            for (size_t k = 0; k < outputs.size(); ++k) {
              const Value y = outputs[k].tensor;
              if (!node.Wants(k) || !y.defined() || node.scope->OutputAnnotation(k) == nullptr) continue;
              const DType declared = Builtin(node).Output(k).dtype;
              if (y.dtype() != declared)
                Invalid("output ", k, " is declared as ", declared, ", but is ", y.dtype());
            }
            return outputs;
          }};
}

Value Dequantized(Value q, const Annotation& annotation) {
  if (!annotation.IsQuantized()) return q;
  const Scaling scaling = ScalingOf(annotation, q);
  if (Bits(q.dtype()) <= 32) return Dequantize(q, scaling);
  return Cast(DType::kF32, Cast(DType::kF64, q - scaling.zero) * Cast(DType::kF64, scaling.scale));
}

Value Quantized(Value x, const Annotation& annotation) {
  return annotation.IsQuantized() ? Quantize(x, ScalingOf(annotation, x), annotation.dtype) : x;
}

Expr ZeroOf(const Annotation& annotation) {
  return ConstBits(annotation.dtype, annotation.IsQuantized() ? annotation.zero_points[0] : 0);
}

}  // namespace onnxcc::tflite
