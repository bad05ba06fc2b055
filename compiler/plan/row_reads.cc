#include "plan/row_reads.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {

bool ComesFromRows(Value tensor) {
  while (true) {
    const auto* op = tensor.node->As<ComputeOp>();
    const auto data = std::ranges::find_if_not(tensor.node->inputs, IsFixed);
    const bool passes_rows_on = op ? !op->term.defined() : IsView(*tensor.node);
    if (!passes_rows_on || data == tensor.node->inputs.end()) return RowsPerRead(tensor) > 0;
    tensor = *data;
  }
}

Graph WithRowReads(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    if (!node.As<ParameterOp>() || RowsPerRead(node.value()) == 0) return std::nullopt;
    const OriginScope origins({{"Rows", node.origins.empty() ? "" : node.origins[0].name}});
    return Values{Compute(node.value().shape(), [&](const Indices& i) { return node.value()(i); })};
  });
}

absl::flat_hash_set<Value> ImagesInRows(const Graph& graph) {
  absl::flat_hash_set<Value> images;
  for (const auto& node : graph.nodes) {
    const auto* op = node->As<ComputeOp>();
    if (!op || op->term.defined()) continue;
    const auto is_image = [&](Value input) {
      return images.contains(input) && MostElements(input.shape()) <= MostElements(node->value().shape());
    };
    const bool converts =
        std::ranges::any_of(node->inputs, is_image) &&
        std::ranges::all_of(node->inputs, [&](Value input) { return is_image(input) || IsFixed(input); }) &&
        std::ranges::count(graph.results, node->value()) == 0;
    if (converts || RowsPerRead(*node) > 0) images.insert(node->value());
  }
  return images;
}

void DelayRowReads(Graph& graph) {
  const absl::flat_hash_set<Value> images = ImagesInRows(graph);
  if (images.empty()) return;
  decltype(graph.nodes) order;
  decltype(graph.nodes) delayed;
  for (const auto& node : graph.nodes) {
    if (node->As<ComputeOp>() && images.contains(node->value())) {
      delayed.push_back(node);
      continue;
    }
    // Going backwards finds the delayed nodes that this one needs, directly or through others.
    absl::flat_hash_set<Value> needed(node->inputs.begin(), node->inputs.end());
    for (size_t k = delayed.size(); k-- > 0;) {
      if (needed.contains(delayed[k]->value()))
        needed.insert(delayed[k]->inputs.begin(), delayed[k]->inputs.end());
    }
    const auto is_needed = [&](const auto& image) { return needed.contains(image->value()); };
    std::ranges::copy_if(delayed, std::back_inserter(order), is_needed);
    std::erase_if(delayed, is_needed);
    order.push_back(node);
  }
  graph.nodes = Joined(std::move(order), delayed);
}

bool SumsOverArrivingRows(const Node& reduction) {
  const std::optional<Factors> factors = FactorsOf(*reduction.As<ComputeOp>());
  return factors && std::ranges::any_of(Collect(factors->data, Op::kLoad), [&](const Expr& load) {
           return ComesFromRows(load.tensor()) &&
                  AxesUsed(RowOf(load), Axes(reduction.value().shape())).empty();
         });
}

bool RunsOverArrivingRows(const Node& reduction, const Expr& tap) {
  return std::ranges::any_of(Collect(reduction.As<ComputeOp>()->term, Op::kLoad), [&](const Expr& load) {
    return ComesFromRows(load.tensor()) && Uses(RowOf(load), tap);
  });
}

void ExpectRowsInChains(const Graph& graph, const Groups& groups) {
  absl::flat_hash_map<const Node*, const ChainStage*> stages;
  for (const auto& [first, group] : groups.by_first_node) {
    if (const auto* chain = std::get_if<ChainGroup>(&group)) {
      for (const ChainStage& stage : chain->stages) stages[stage.node] = &stage;
    }
  }
  const absl::flat_hash_set<Value> images = ImagesInRows(graph);
  const auto takes_all_rows = [&](const Reach& reach) {
    return images.contains(reach.tensor) && reach.slope == 0;
  };
  // Where no chain was found, the last reader is the one that it could not reach.
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    if (std::ranges::none_of(node.inputs, [&](Value input) { return images.contains(input); })) continue;
    if (stages.contains(&node) && std::ranges::none_of(stages.at(&node)->reaches, takes_all_rows)) continue;
    Unsupported("an input with rows=N would be held whole, since ", LayerName(node),
                " cannot take it a few rows at a time\n  leave out rows=N");
  }
  for (const Value result : graph.results) {
    if (RowsPerRead(*result.node) > 0)
      Unsupported("an input with rows=N would be held whole, since it is an output too");
  }
}

}  // namespace onnxcc
