// The float operators that ONNX Runtime's optimiser leaves in saved models. They are taken apart here, and
// the passes fuse them again.
#include "ops/contrib/fused.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/activation.h"
#include "ops/nn/layers.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

Value Activated(const OnnxNode& node, Value y, const CoefficientReader& read) {
  const std::string name = node.String("activation", "");
  return name.empty() ? y : Map(y, NamedActivation(name, read));
}

Outputs FusedConv(const OnnxNode& node) {
  const Value y = AddBias(Conv(node, ExpectFloat(node[0]), node[1]), node.Optional(2));
  const Floats parameters = node.FloatList("activation_params");
  size_t used = 0;
  return Activated(node, PlusOptional(y, node, 3), [&](std::string_view, double) {
    if (used == parameters.size()) Invalid("the activation lacks a parameter");
    return parameters[used++];
  });
}

Outputs FusedGemm(const OnnxNode& node) {
  for (const char* name : {"alpha", "beta", "gamma"}) node.MarkRead(Cat("activation_", name));
  return Activated(
      node, Gemm(node, ExpectFloat(node[0]), node[1], node.Optional(2)),
      [&](std::string_view name, double fallback) { return node.Float(Cat("activation_", name), fallback); });
}

Outputs FusedMatMul(const OnnxNode& node) {
  const auto operand = [&](size_t k, const std::string& letter) {
    const Value x = ExpectFloat(node[k]);
    const bool rows_first = node.Flag("transBatch" + letter);
    const bool transposed = node.Flag("trans" + letter);
    if (x.rank() < 2) return x;
    Ints order = Iota(0, x.rank());
    if (rows_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (transposed) std::swap(order[x.rank() - 2], order.back());
    return Transpose(x, order);
  };
  const Value a = operand(0, "A");
  return MatMul(a, operand(1, "B")) * node.Float("alpha", 1);
}

Outputs BiasGelu(const OnnxNode& node) { return Map(PlusOptional(ExpectFloat(node[0]), node, 1), Gelu); }
Outputs FastGelu(const OnnxNode& node) { return Map(PlusOptional(ExpectFloat(node[0]), node, 1), TanhGelu); }

Outputs QuickGelu(const OnnxNode& node) {
  const double alpha = node.Float("alpha", 1.702);
  return Map(ExpectFloat(node[0]), [&](const Expr& x) { return x * Sigmoid(x * alpha); });
}

constexpr double kBertEpsilon = 1e-12;

// The norms are not marked as widened, because their statistics stay f32 whatever the type of the input.
Value SkipSum(const OnnxNode& node, size_t bias) {
  const Value sum = Widened(node[0]) + Widened(node[1]);
  return node.Has(bias) ? sum + Widened(node[bias]) : sum;
}

Outputs SkipOutputs(const OnnxNode& node, const Normalized& n, Value sum) {
  const DType type = node[0].dtype();
  return {Cast(type, n.y), Cast(DType::kF32, n.mean), Cast(DType::kF32, n.inverse_deviation),
          Cast(type, sum)};
}

Outputs SkipLayerNormalization(const OnnxNode& node) {
  const Value sum = SkipSum(node, 4);
  const double epsilon = node.Float("epsilon", kBertEpsilon);
  return SkipOutputs(node, LayerNorm(sum, node[2], node.Optional(3), -1, epsilon), sum);
}

Outputs SkipSimplifiedLayerNormalization(const OnnxNode& node) {
  const Value sum = SkipSum(node, 3);
  Normalized n = RmsNorm(sum, node[2], -1, node.Float("epsilon", kBertEpsilon));
  n.mean = Full(n.inverse_deviation.shape(), Const(DType::kF32, 0));
  return SkipOutputs(node, n, sum);
}

// The result has the type of the scale, which may differ from that of the input.
Outputs SimplifiedLayerNormalization(const OnnxNode& node) {
  const DType statistics = node.Type("stash_type", DType::kF32);
  const Normalized n = RmsNorm(Widened(node[0]), node[1], node.Int("axis", -1), node.Float("epsilon", 1e-5));
  return {Cast(node[1].dtype(), n.y), Cast(statistics, n.inverse_deviation)};
}

Outputs EmbedLayerNormalization(const OnnxNode& node) {
  return EmbedLayerNorm(node, {.ids = node[0],
                               .words = node[2],
                               .positions = node[3],
                               .scale = node[5],
                               .bias = node[6],
                               .segments = node.Optional(4),
                               .segment_ids = node.Optional(1),
                               .position_ids = node.Optional(8)});
}

}  // namespace

Value PlusOptional(Value x, const OnnxNode& node, size_t k) { return node.Has(k) ? x + node[k] : x; }

Outputs EmbedLayerNorm(const OnnxNode& node, const Embedding& embedding) {
  node.Int("mask_index_type", 1);  // Tells whether the second output is wanted.
  ExpectRank(embedding.ids, 2, "input_ids");
  const Shape& shape = embedding.ids.shape();
  const Value positions = embedding.position_ids.defined()
                              ? embedding.position_ids
                              : Compute({shape[1]}, [](const Indices& i) { return i[0]; });
  Value sum = Gather(embedding.words, embedding.ids, 0);
  sum = sum + Gather(embedding.positions, positions, 0);
  if (embedding.segments.defined() && embedding.segment_ids.defined()) {
    sum = sum + Gather(embedding.segments, embedding.segment_ids, 0);
  }
  const Value mask =
      node.Has(7) ? RequireShape(node[7], shape, "the mask") : Full(shape, Const(DType::kI32, 0));
  const Value present = Map(ExpectInteger(mask), [](const Expr& m) { return Cast(DType::kI32, Eq(m, 1)); });
  return {LayerNorm(sum, embedding.scale, embedding.bias, -1, node.Float("epsilon", kBertEpsilon)).y,
          Reduce(Reducer::kSum, present, {1}, kDropDims), sum};
}

Operators FusedOperators() {
  constexpr auto kWidened = Operator::kWidened;
  return {
      {"SimplifiedLayerNormalization", 1, SimplifiedLayerNormalization},
      {"com.microsoft.BiasGelu", 1, BiasGelu, kWidened},
      {"com.microsoft.EmbedLayerNormalization", 1, EmbedLayerNormalization, kWidened},
      {"com.microsoft.FastGelu", 1, FastGelu, kWidened},
      {"com.microsoft.FusedConv", 1, FusedConv, kWidened},
      {"com.microsoft.FusedGemm", 1, FusedGemm, kWidened},
      {"com.microsoft.FusedMatMul", 1, FusedMatMul, kWidened},
      {"com.microsoft.Gelu", 1, BiasGelu, kWidened},
      {"com.microsoft.QuickGelu", 1, QuickGelu, kWidened},
      {"com.microsoft.SkipLayerNormalization", 1, SkipLayerNormalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, SkipSimplifiedLayerNormalization},
      {"com.microsoft.TransposeMatMul", 1, FusedMatMul, kWidened},
  };
}

}  // namespace onnxcc
