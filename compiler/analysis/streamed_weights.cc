#include "analysis/streamed_weights.h"

#include "ir/rewrite.h"

namespace onnxcc {

bool StreamsWeights(const Graph& graph, const Target& target) {
  constexpr int64_t kMinWeightsInL2Sizes = 16;
  int64_t bytes = 0;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) bytes += node->As<ConstantOp>() ? CapacityBytes(node->value()) : 0;
  });
  return target.HasL2Cache() && bytes >= kMinWeightsInL2Sizes * target.l2_bytes;
}

bool MayBeSingleRow(const Expr& rows) {
  // The pixels of an image, after its strides, may be one only in theory.
  return rows.range().min <= 1 && !rows.Contains(Op::kDiv);
}

}  // namespace onnxcc
