#include "passes/precision.h"

#include <algorithm>
#include <set>

#include "ir/rewrite.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {

std::optional<DType> Precision::Coarsest() const {
  for (const DType type : {DType::kBF16, DType::kF16}) {
    if (weights == type || activations == type) return type;
  }
  return std::nullopt;
}

bool IsNamedIn(const std::vector<std::string>& names, const Node& node) {
  return std::ranges::any_of(node.origins, [&](const Origin& origin) {
    return std::ranges::count(names, origin.name) + std::ranges::count(names, origin.type) > 0;
  });
}

void CheckExemptions(const Graph& graph, const std::vector<std::string>& exempt) {
  if (exempt.empty()) return;
  std::set<std::string> names;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      for (const Origin& origin : node->origins) names.insert({origin.type, origin.name});
    }
  });
  for (const std::string& name : exempt) {
    if (names.contains(name)) continue;
    Fail(Fault::kUsage, "--keep-f32: there is no node, operator or initializer '", name, "'",
         DidYouMean(name, {names.begin(), names.end()}));
  }
}

}  // namespace onnxcc
