// An attention mask is as large as the scores, but follows from one vector and two positions, and every layer
// reads it. Stored, it would make memory quadratic in the length. So a large tensor that only broadcasts much
// smaller ones is computed again by each reader, after the small parts of its formula have been given tensors
// of their own:
//
//   %m[q, k] = select(k <= q & %pad[k] != 0, 0, -inf)
//   %s[h, q, k] = ... + %m[q, k]
//
// becomes
//
//   %p[k] = %pad[k] != 0
//   %s[h, q, k] = ... + select(k <= q & %p[k], 0, -inf)
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

constexpr int64_t kLeastElements = 1024;
// How many times larger than its operands a tensor must be.
constexpr int64_t kLeastSpread = 16;
// The operations that each reader may repeat for each element.
constexpr int kMostRepeatedOperations = 6;

bool OnlyBroadcasts(const Node& node, const ComputeOp& op) {
  const int64_t elements = MostElements(node.value().shape());
  if (op.term.defined() || elements < kLeastElements || IsFixed(node.value())) return false;
  return std::ranges::all_of(Collect(op.result, Op::kLoad), [&](const Expr& load) {
    return MostElements(load.tensor().shape()) * kLeastSpread <= elements;
  });
}

// `e` with each largest part that varies along few of `axes` read from a tensor of its own.
Expr WithSmallPartsStored(const Expr& e, const Indices& axes, absl::flat_hash_map<Expr, Expr>& done) {
  if (!e.Contains(Op::kLoad) || e.Is(Op::kLoad) || e.dtype() == DType::kIndex) return e;
  if (const auto found = done.find(e); found != done.end()) return found->second;
  const Indices used = AxesUsed(e, axes);
  if (MostElements(ExtentsOf(used)) * kLeastSpread <= MostElements(ExtentsOf(axes)))
    return done[e] = Tabulate(e, used);
  Exprs operands;
  for (const Expr& operand : e.operands()) operands.push_back(WithSmallPartsStored(operand, axes, done));
  return done[e] = WithOperands(e, operands);
}

// The tensors that must be stored: results, inputs of nodes other than a Compute, and the factors of
// products.
absl::flat_hash_set<Value> NeededInMemory(const Graph& graph) {
  absl::flat_hash_set<Value> needed;
  ForEachGraph(graph, [&](const Graph& region) {
    needed.insert(region.results.begin(), region.results.end());
    for (const auto& node : region.nodes) {
      const auto* op = node->As<ComputeOp>();
      if (!op) {
        needed.insert(node->inputs.begin(), node->inputs.end());
      } else if (FactorsOf(*op)) {
        for (const Expr& load : Collect(op->term, Op::kLoad)) needed.insert(load.tensor());
      }
    }
  });
  return needed;
}

}  // namespace

Graph RecomputeBroadcasts(const Graph& graph) {
  const absl::flat_hash_set<Value> needed = NeededInMemory(graph);
  absl::flat_hash_set<Value> recomputed;
  const auto look_through = [&](const Expr& e) {
    return InlineLoadsOf(e, [&](Value tensor) { return recomputed.contains(tensor); });
  };
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const auto* given = node.As<ComputeOp>();
    if (!given) return std::nullopt;
    const Shape& shape = node.value().shape();
    ComputeOp op = MapFormula(*given, look_through);
    if (!needed.contains(original.value()) && OnlyBroadcasts(node, op)) {
      absl::flat_hash_map<Expr, Expr> done;
      const Expr rest = WithSmallPartsStored(op.result, Axes(shape), done);
      if (ArithmeticCost(rest) <= kMostRepeatedOperations) {
        const Value stand_in = Compute(shape, ComputeOp{rest});
        recomputed.insert(stand_in);
        return Values{stand_in};
      }
    }
    if (op.term == given->term && op.result == given->result) return std::nullopt;
    return Values{Compute(shape, op)};
  });
}

}  // namespace onnxcc
