#include "analysis/views.h"

#include <absl/container/flat_hash_map.h>

namespace onnxcc {

void KeepViewsWhole(const Graph& graph, absl::flat_hash_set<Value>& chosen) {
  absl::flat_hash_map<Value, Values> neighbors;
  Values dropped;
  for (const auto& node : graph.nodes) {
    for (const Value input : IsView(*node) ? node->inputs : Values{}) {
      for (const auto& [a, b] : {std::pair(input, node->value()), std::pair(node->value(), input)}) {
        neighbors[a].push_back(b);
        if (!chosen.contains(a)) dropped.push_back(a);
      }
    }
  }
  while (!dropped.empty()) {
    const Values next = std::exchange(neighbors[dropped.back()], {});
    dropped.pop_back();
    for (const Value value : next) {
      if (chosen.erase(value) > 0) dropped.push_back(value);
    }
  }
}

}  // namespace onnxcc
