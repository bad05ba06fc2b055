// The operators that ONNX Runtime's static quantiser writes beside those of ai.onnx. Each dequantises its
// inputs, applies the float formula and quantises the result.
#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/activation.h"
#include "ops/nn/layers.h"
#include "ops/quantized/quantized.h"

namespace onnxcc {
namespace {

// The real values of input `k`. Its scale and its zero point are the next two inputs.
Value Real(const OnnxNode& node, size_t k) { return Dequantize(node[k], PerTensor(node, k + 1)); }

// `y` in the type of input `like`, with the scale and the zero point from input `first` on.
Value Result(const OnnxNode& node, Value y, size_t first, size_t like = 0) {
  return Quantize(y, PerTensor(node, first), node[like].dtype());
}

Value Unary(const OnnxNode& node, const std::function<Expr(const Expr&)>& f) {
  return Result(node, Map(Real(node, 0), f), 3);
}

Outputs Binary(const OnnxNode& node, Op op) {
  const Value a = Real(node, 0);
  return Result(node, Map(a, Real(node, 3), [&](const Expr& x, const Expr& y) { return Binary(op, x, y); }),
                6);
}

// Applies a layer for images with their channels first to one that has them last.
Value OnChannelsLast(Value x, const std::function<Value(Value)>& layer) {
  ExpectMinRank(x, 3, "the input");
  Ints order = Iota(0, x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return Transpose(layer(Transpose(x, order)), Inverse(order));
}

// Applies it to input 0, in the layout that the node names.
Value InLayout(const OnnxNode& node, const std::function<Value(Value)>& layer) {
  return node.Flag("channels_last") ? OnChannelsLast(node[0], layer) : layer(node[0]);
}

Value Pooled(const OnnxNode& node, const std::function<Value(Value)>& pool) {
  return InLayout(node, [&](Value q) { return Result(node, pool(Dequantize(q, PerTensor(node, 1))), 3); });
}

Outputs QLinearAveragePool(const OnnxNode& node) {
  const bool counts_overhang = node.Flag("ceil_mode") && node.Flag("count_include_pad");
  return Pooled(node,
                [&](Value x) { return counts_overhang ? WholeWindowMeans(node, x) : AveragePool(node, x); });
}

Outputs NhwcMaxPool(const OnnxNode& node) {
  return OnChannelsLast(node[0], [&](Value x) { return MaxPool(node, x); });
}

Outputs QLinearConvInLayout(const OnnxNode& node) {
  return InLayout(node, [&](Value x) { return QLinearConv(node, x); });
}

Outputs QLinearLeakyRelu(const OnnxNode& node) {
  const auto attribute = [&](std::string_view name, double fallback) { return node.Float(name, fallback); };
  return Unary(node, NamedActivation("LeakyRelu", attribute));
}

Outputs QLinearSoftmax(const OnnxNode& node) {
  const Value x = Real(node, 0);
  const int64_t axis = NormalAxis(node.Int("axis", -1), x.rank());
  return Result(node, Softmax(x, Iota(axis, node.Int("opset") < 13 ? x.rank() : axis + 1)), 3);
}

Outputs QLinearReduceMean(const OnnxNode& node) {
  const Value x = Real(node, 0);
  const Ints axes = node.IntList("axes", Iota(0, x.rank()));
  return Result(node, Mean(x, axes, node.Flag("keepdims", true) ? kKeepDims : kDropDims), 3);
}

Outputs QLinearConcat(const OnnxNode& node) {
  if (node.inputs.size() < 5 || node.inputs.size() % 3 != 2)
    Invalid("each part needs a scale and a zero point");
  Values parts;
  for (size_t k = 2; k < node.inputs.size(); k += 3) parts.push_back(Result(node, Real(node, k), 0, k));
  return Concat(parts, node.Int("axis"));
}

Outputs QLinearWhere(const OnnxNode& node) {
  const Value y = Map({ExpectBool(node[0]), Real(node, 1), Real(node, 4)},
                      [](const Exprs& e) { return Select(e[0], e[1], e[2]); });
  return Result(node, y, 7, 1);
}

// The bias is added to the integer sum, so `alpha` scales it too. Without a zero point the result stays
// float.
Outputs QGemm(const OnnxNode& node) {
  const Value a = Real(node, 0);
  const Value b = Dequantize(node[3], PerAxis(node, 4, node[3], node.Flag("transB") ? 0 : 1));
  Value y = Gemm(node, a, b, {});
  if (node.Has(6)) {
    const Value scale = PerTensor(node, 1).scale * AlongAxis(node[4], y, 1) * node.Float("alpha", 1);
    y = y + Dequantize(node[6], {scale, {}});
  }
  if (node.Has(8)) return Result(node, y, 7, 8);
  return node.Has(7) ? y / PerTensor(node, 7).scale : y;
}

}  // namespace

Operators QLinearOperators() {
  return {
      {"com.microsoft.NhwcMaxPool", 1, NhwcMaxPool},
      {"com.microsoft.QGemm", 1, QGemm},
      {"com.microsoft.QLinearAdd", 1, [](const OnnxNode& node) { return Binary(node, Op::kAdd); }},
      {"com.microsoft.QLinearAveragePool", 1, QLinearAveragePool},
      {"com.microsoft.QLinearConcat", 1, QLinearConcat},
      {"com.microsoft.QLinearConv", 1, QLinearConvInLayout},
      {"com.microsoft.QLinearGlobalAveragePool", 1,
       [](const OnnxNode& node) { return Pooled(node, GlobalAveragePool); }},
      {"com.microsoft.QLinearLeakyRelu", 1, QLinearLeakyRelu},
      {"com.microsoft.QLinearMul", 1, [](const OnnxNode& node) { return Binary(node, Op::kMul); }},
      {"com.microsoft.QLinearReduceMean", 1, QLinearReduceMean},
      {"com.microsoft.QLinearSigmoid", 1, [](const OnnxNode& node) { return Unary(node, Sigmoid); }},
      {"com.microsoft.QLinearSoftmax", 1, QLinearSoftmax},
      {"com.microsoft.QLinearWhere", 1, QLinearWhere},
  };
}

}  // namespace onnxcc
