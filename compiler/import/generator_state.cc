#include "import/generator_state.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ops/math/generator.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr const char* kGenerator = "random_generator";

using ValueSet = absl::flat_hash_set<Value>;

ValueSet NeededFor(const Graph& graph, const Values& results);

// The inputs of an If or a Loop that `region` needs in order to compute those of the node's results that are
// in `outside`.
Values NeededInputs(const Node& node, const Graph& region, const ValueSet& outside) {
  const auto* loop = node.As<LoopOp>();
  const size_t first = loop ? 0 : 1;  // The condition of an If is no parameter of its branches.
  ValueSet inside;
  Values results;
  // What a trip needs of the carried values, the trip before must compute, so this runs to a fixed point.
  for (bool grew = true; grew;) {
    const size_t known = results.size();
    results.clear();
    for (int k = 0; k < std::ssize(region.results); ++k) {
      const bool is_carried_on =
          loop && (inside.contains(region.parameters[k]) || (k == 0 && loop->conditional));
      if (!is_carried_on && !outside.contains(node.value(k))) continue;
      results.push_back(region.results[k]);
      if (loop) inside.insert(region.parameters[k]);  // A loop of no trips returns it.
    }
    inside.merge(NeededFor(region, results));
    grew = loop && results.size() > known;
  }
  Values inputs = Part(node.inputs, 0, first);
  for (size_t k = 0; k < region.parameters.size(); ++k) {
    if (inside.contains(region.parameters[k])) inputs.push_back(node.inputs[first + k]);
  }
  return inputs;
}

// The tensors of `graph` on which `results` or a run-time size depend.
ValueSet NeededFor(const Graph& graph, const Values& results) {
  ValueSet needed(results.begin(), results.end());
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    const auto is_needed = [&](Value value) { return needed.contains(value); };
    if (!node.As<SizeOp>() && std::ranges::none_of(node.values(), is_needed)) continue;
    if (RegionsOf(node).empty()) needed.insert(node.inputs.begin(), node.inputs.end());
    for (const Graph* region : RegionsOf(node)) {
      for (const Value input : NeededInputs(node, *region, needed)) needed.insert(input);
    }
  }
  return needed;
}

// Whether a node takes the generator, even if only for a result of a branch or a loop that nothing reads.
bool ReadsGenerator(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const auto& node) {
    return std::ranges::count(node->inputs, graph.parameters.back()) > 0;
  });
}

// Whether an output or a size depends on the generator.
bool Draws(const Graph& graph) {
  return ReadsGenerator(graph) && NeededFor(graph, graph.results).contains(graph.parameters.back());
}

void AppendNextGenerator(Graph& graph) {
  const GraphBuilder builder;
  const OriginScope origin(Origins{{"", kGenerator}});
  graph.results.push_back(Advanced(graph.parameters.back()));
  std::ranges::copy(builder.everything().nodes, std::back_inserter(graph.nodes));
}

void RemoveGenerator(Graph& graph) {
  const Value generator = graph.parameters.back();
  // Nodes may still read it: for a result of a region that nothing uses, or in the reference graph, for a
  // random node that outside code runs. They get a constant.
  if (ReadsGenerator(graph)) {
    graph = Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
      if (&node != generator.node) return std::nullopt;
      return Values{Constant(Tensor(generator.dtype(), {}))};
    });
  }
  graph.parameters.pop_back();
  std::erase_if(graph.nodes, [&](const auto& node) { return node.get() == generator.node; });
}

}  // namespace

Value GeneratorParameter() {
  const OriginScope origin(Origins{{"", kGenerator}});
  return Parameter({DType::kU64, {}});
}

void SettleGenerator(Imported& imported) {
  Model& model = imported.model;
  const bool draws = Draws(model.graph);
  const auto settle = draws ? AppendNextGenerator : RemoveGenerator;
  settle(model.graph);
  if (model.outside.reference) settle(*model.outside.reference);
  if (!draws) return;
  model.generator = model.states.emplace_back(Feedback{model.inputs.size(), model.outputs.size()});
  model.inputs.push_back({kGenerator, "The random operators draw from it."});
  model.outputs.push_back({Cat("next_", kGenerator)});
  imported.notes.emplace_back(
      "the model draws random numbers, which differ from those of any other engine; their generator is "
      "state");
}

}  // namespace onnxcc
