#include "plan/attention.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// How far an attention block may reach, with the other nodes inside it. The bound keeps the work linear.
constexpr size_t kLongestAttention = 64;

// Moves the nodes that do not depend on the scores at `first` in front of them, up to the last reader of
// anything that is as large as the scores and follows from them.
void GatherAttention(Graph& graph, size_t first) {
  const auto elements = [](const Node& node) {
    return node.types.empty() ? 0 : MostElements(node.value().shape());
  };
  const Node& scores = *graph.nodes[first];
  absl::flat_hash_set<const Node*> dependent = {&scores};
  absl::flat_hash_set<const Node*> large = {&scores};
  size_t last = first;
  for (size_t k = first + 1; k < std::min(graph.nodes.size(), first + kLongestAttention); ++k) {
    const Node& node = *graph.nodes[k];
    const auto reads = [&](const auto& set) {
      return std::ranges::any_of(node.inputs, [&](Value input) { return set.contains(input.node); });
    };
    if (!reads(dependent)) continue;
    // Later nodes may depend on a size without reading any tensor.
    if (node.As<SizeOp>()) break;
    dependent.insert(&node);
    if (!reads(large)) continue;
    // A sum of such products, as in linear attention, is no group, and moving its later operands would cost
    // memory.
    const auto is_other_product = [&](Value input) {
      return input.node != &scores && IsOuterProduct(*input.node);
    };
    if (IsOuterProduct(node) || std::ranges::any_of(node.inputs, is_other_product)) return;
    last = k;
    if (elements(node) >= elements(scores)) large.insert(&node);
  }
  std::stable_partition(graph.nodes.begin() + static_cast<ptrdiff_t>(first),
                        graph.nodes.begin() + static_cast<ptrdiff_t>(last) + 1,
                        [&](const auto& node) { return !dependent.contains(node.get()); });
}

}  // namespace

bool IsOuterProduct(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  const auto factors = op ? FactorsOf(*op) : std::nullopt;
  if (!factors || IsFixedFormula(factors->weight)) return false;
  return std::ranges::all_of(Collect(op->term, Op::kLoad), [&](const Expr& load) {
    return MostElements(load.tensor().shape()) < MostElements(node.value().shape());
  });
}

void GatherAttentionBlocks(Graph& graph) {
  absl::flat_hash_set<const Node*> gathered;
  for (size_t k = 0; k < graph.nodes.size(); ++k) {
    // What moves in front may be the scores of another block.
    while (IsOuterProduct(*graph.nodes[k]) && gathered.insert(graph.nodes[k].get()).second)
      GatherAttention(graph, k);
  }
}

}  // namespace onnxcc
