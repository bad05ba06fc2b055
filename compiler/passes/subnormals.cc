// Weight decay leaves trained models with weights below 1.2e-38, and many processors take a hundred cycles
// over each product with one. As zeros they move a sum by less than 1.2e-38 of the data that they meet.
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Fewer products than this cost too little to give up exact weights for.
constexpr int64_t kFewestSlowProducts = 2048;

// The weights with zeros of the same sign for the subnormal ones, and the number of those.
std::pair<Tensor, int64_t> Flushed(Tensor weights) {
  constexpr Scalar kSign = 0x80000000;
  constexpr Scalar kLeastNormal = 0x00800000;
  int64_t count = 0;
  for (int64_t k = 0; k < weights.size(); ++k) {
    const Scalar bits = weights.At(k);
    const Scalar magnitude = bits & (kSign - 1);
    if (magnitude == 0 || magnitude >= kLeastNormal) continue;
    weights.Set(k, bits & kSign);
    ++count;
  }
  return {std::move(weights), count};
}

}  // namespace

Graph FlushSubnormalWeights(const Graph& graph, std::vector<std::string>& notes) {
  int64_t total = 0;
  Graph result = Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    const auto factors = op ? FactorsOf(*op) : std::nullopt;
    if (!factors || !factors->weight.Is(Op::kLoad) || factors->weight.dtype() != DType::kF32)
      return std::nullopt;
    const Value weights = factors->weight.tensor();
    if (!ConstantOf(weights)) return std::nullopt;
    auto [flushed, count] = Flushed(*ConstantOf(weights));
    if (count == 0 || count * (MacsOf(node) / flushed.size()) < kFewestSlowProducts) return std::nullopt;
    total += count;
    ComputeOp changed = *op;
    {
      const OriginScope names(weights.node->origins);
      changed.term = factors->data * Constant(std::move(flushed))(factors->weight.operands());
    }
    return Values{Compute(node.value().shape(), changed)};
  });
  if (total > 0) {
    notes.push_back(Cat(
        total, " subnormal weights are taken as zero, for speed; keep them with --disable-pass subnormals"));
  }
  return result;
}

}  // namespace onnxcc
