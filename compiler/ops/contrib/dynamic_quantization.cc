// The operators that ONNX Runtime's dynamic quantiser writes. Their weights are bytes and their results
// floats: a product is summed in integers, and then multiplied by the scales of both factors.
#include "ops/checks.h"
#include "ops/contrib/fused.h"
#include "ops/contrib/fused_attention.h"
#include "ops/families.h"
#include "ops/nn/recurrent.h"
#include "ops/operand.h"
#include "ops/quantized/quantized.h"

namespace onnxcc {
namespace {

Value ScaledProduct(Value a, const Scaling& of_a, Value b, const Scaling& of_b) {
  const Value sums = MatMulInteger(a, of_a.zero, b, of_b.zero);
  return Cast(DType::kF32, sums) * (of_a.scale * of_b.scale);
}

Value DynamicProduct(Value a, Value b, const Scaling& of_b) {
  const auto [q, of_a] = QuantizeDynamically(a);
  return ScaledProduct(q, of_a, b, of_b);
}

Outputs DynamicQuantizeMatMul(const OnnxNode& node) {
  return PlusOptional(DynamicProduct(node[0], node[1], {node[2], node.Optional(3)}), node, 4);
}

Outputs MatMulIntegerToFloat(const OnnxNode& node) {
  const Value y = ScaledProduct(node[0], {node[2], node.Optional(4)}, node[1], {node[3], node.Optional(5)});
  return PlusOptional(y, node, 6);
}

Outputs QAttention(const OnnxNode& node) {
  const Value y = ScaledProduct(node[0], {node[3], node.Optional(6)}, node[1], {node[4], node.Optional(7)});
  return PackedAttention(node, y + node[2], node.Optional(5), node.Optional(8), {});
}

// The weights are [directions, features, 4 * hidden].
Outputs DynamicQuantizeLstm(const OnnxNode& node) {
  const auto product = [&](size_t weights, size_t scale) -> GateProduct {
    ExpectRank(node[weights], 3, "the weights");
    for (const size_t k : {weights, scale, scale + 1}) {
      ExpectMinRank(node[k], 1, "a scale or zero point");
      if (node[k].dim(0).AsInt() != Directions(node)) Invalid("input ", k, " must have a part per direction");
    }
    return [&node, weights, scale](Value x, int64_t direction) {
      const auto part = [&](size_t k) { return Pick(node[k], 0, direction); };
      return DynamicProduct(x, part(weights), {part(scale), part(scale + 1)});
    };
  };
  const GateProduct input_product = product(1, 8);
  const GateProduct state_product = product(2, 10);
  return Lstm(node, node[2].dim(1), input_product, state_product);
}

Outputs QEmbedLayerNormalization(const OnnxNode& node) {
  // The five tables are inputs 2 to 6. Their scales are inputs 8 to 12, and their zero points 13 to 17.
  const auto real = [&](size_t k) {
    return node.Has(k) ? Dequantize(node[k], {PerTensor(node, k + 6).scale, node.Optional(k + 11)}) : Value();
  };
  return EmbedLayerNorm(node, {.ids = node[0],
                               .words = real(2),
                               .positions = real(3),
                               .scale = real(5),
                               .bias = real(6),
                               .segments = real(4),
                               .segment_ids = node.Optional(1)});
}

}  // namespace

Operators DynamicQuantizationOperators() {
  constexpr auto kWidened = Operator::kWidened;
  return {
      {"com.microsoft.DynamicQuantizeLSTM", 1, DynamicQuantizeLstm},
      {"com.microsoft.DynamicQuantizeMatMul", 1, DynamicQuantizeMatMul, kWidened},
      {"com.microsoft.MatMulIntegerToFloat", 1, MatMulIntegerToFloat, kWidened},
      {"com.microsoft.QAttention", 1, QAttention, kWidened},
      {"com.microsoft.QEmbedLayerNormalization", 1, QEmbedLayerNormalization},
  };
}

}  // namespace onnxcc
