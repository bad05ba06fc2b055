// Constant folding. A result is kept as a formula where storing it would take more room than computing it
// is worth: a broadcast, a mask, or weights widened from a narrower type. Those fuse into their readers.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// A result may be a quarter larger than its inputs, or else this large: the first limit is for a cheap
// formula, and the second for a costly one or a Concat.
constexpr int64_t kAlwaysFoldedBytes = 512;
constexpr int64_t kLargestTableBytes = int64_t{4} << 20;

bool IsCostly(const ComputeOp& op) {
  return op.term.defined() || std::ranges::any_of(Subexpressions({op.result}), [](const Expr& e) {
           return IsTranscendentalOp(e.op()) || e.Is(Op::kSqrt) || (e.Is(Op::kDiv) && IsFloat(e.dtype()));
         });
}

bool WorthFolding(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  if (!op && !node.As<ConcatOp>()) return !node.As<ConstantOp>() && !node.As<SizeOp>();
  const Value out = node.value();
  // Weights stay under their Dequantize, where LowerQuantization() can still make integer code of them.
  if (op && op->result.Is(Op::kDequantize) && MostElements(out.shape()) > 1) return false;
  int64_t read = 0;
  for (Value input : absl::flat_hash_set<Value>(node.inputs.begin(), node.inputs.end()))
    read += CapacityBytes(input);
  const bool is_cheap_formula = op && !IsCostly(*op);
  const int64_t always_allowed = is_cheap_formula ? kAlwaysFoldedBytes : kLargestTableBytes;
  return CapacityBytes(out) <= std::max(read + read / 4, always_allowed);
}

}  // namespace

Graph FoldConstants(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    if (!std::ranges::all_of(node.inputs, ConstantOf) || !WorthFolding(node)) return std::nullopt;
    std::vector<Tensor> inputs;
    for (Value input : node.inputs) inputs.push_back(*ConstantOf(input));
    const OriginScope origins(node.inputs.empty() ? node.origins : node.inputs[0].node->origins);
    const auto tensors = TryEvaluate(node, inputs);
    if (!tensors) return std::nullopt;
    Values results;
    for (const Tensor& tensor : *tensors) results.push_back(Constant(tensor));
    return results;
  });
}

}  // namespace onnxcc
