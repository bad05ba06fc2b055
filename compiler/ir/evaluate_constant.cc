// Evaluates a tensor on demand, as import must for a shape that other nodes compute. A depth-first walk goes
// from the tensor towards the leaves and evaluates each node once its inputs are known. It gives up at the
// first node that needs the run. The walk keeps its own stack, since a graph may be deeper than the call
// stack.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/evaluate.h"

namespace onnxcc {
namespace {

// Without a memory, each question would walk back to the model's inputs or to its constants, and import would
// take quadratic time. Nodes are immutable and serials are never reused, so no entry can become wrong.
class KnownNodes {
 public:
  bool NeedsRun(const Node& node) const { return need_run_.contains(node.serial); }
  void NoteNeedsRun(const Node& node) { need_run_.insert(node.serial); }

  const std::vector<Tensor>* ResultsOf(const Node& node) const {
    const auto found = results_.find(node.serial);
    return found == results_.end() ? nullptr : &found->second;
  }

  // Only a bounded number of small results is kept.
  void NoteResults(const Node& node, const std::vector<Tensor>& results) {
    if (results_.size() == kMostResults) results_.clear();
    if (results.size() == 1 && results[0].size() <= kMostElements) results_[node.serial] = results;
  }

 private:
  static constexpr int64_t kMostElements = 1024;
  static constexpr size_t kMostResults = 1024;

  absl::flat_hash_set<int64_t> need_run_;
  absl::flat_hash_map<int64_t, std::vector<Tensor>> results_;
};

}  // namespace

std::optional<Tensor> TryEvaluate(Value value) {
  thread_local KnownNodes earlier;
  absl::flat_hash_map<const Node*, std::vector<Tensor>> evaluated;
  std::vector<const Node*> path = {value.node};
  const auto give_up = [&] {
    for (const Node* node : path) earlier.NoteNeedsRun(*node);
    return std::nullopt;
  };
  const auto needs_run = [&](Value input) { return earlier.NeedsRun(*input.node); };
  const auto is_missing = [&](Value input) { return !evaluated.contains(input.node); };
  while (!path.empty()) {
    const Node& node = *path.back();
    if (const std::vector<Tensor>* results = earlier.ResultsOf(node)) {
      evaluated[&node] = *results;
      path.pop_back();
      continue;
    }
    if (earlier.NeedsRun(node) || std::ranges::any_of(node.inputs, needs_run) || !IsSelfContained(node))
      return give_up();
    if (const auto missing = std::ranges::find_if(node.inputs, is_missing); missing != node.inputs.end()) {
      path.push_back(missing->node);
      continue;
    }
    std::vector<Tensor> inputs;
    for (const Value input : node.inputs) inputs.push_back(evaluated.at(input.node)[input.result]);
    std::optional<std::vector<Tensor>> results = TryEvaluate(node, inputs);
    if (!results) return give_up();
    evaluated[&node] = *std::move(results);
    path.pop_back();
  }
  earlier.NoteResults(*value.node, evaluated.at(value.node));
  return evaluated.at(value.node)[value.result];
}

}  // namespace onnxcc
