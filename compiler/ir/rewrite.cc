#include "ir/rewrite.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "ir/builder.h"
#include "support/error.h"

namespace onnxcc {
namespace {

class Mapping {
 public:
  void Set(const Values& from, const Values& to) {
    ONNXCC_CHECK(from.size() == to.size());
    for (size_t k = 0; k < from.size(); ++k) {
      ONNXCC_CHECK(TypeOf(from[k]) == TypeOf(to[k]), ShapeText(from[k].shape()), " became ",
                   ShapeText(to[k].shape()));
      map_[from[k]] = to[k];
    }
  }

  Values operator()(Values values) const {
    for (Value& value : values) {
      if (const auto found = map_.find(value); found != map_.end()) value = found->second;
    }
    return values;
  }

 private:
  absl::flat_hash_map<Value, Value> map_;
};

// Appends the node itself where nothing changed.
const Node& Carry(const std::shared_ptr<const Node>& node, const Values& inputs) {
  if (inputs != node->inputs) return WithInputs(*node, inputs);
  GraphBuilder::Current().Append(node);
  return *node;
}

// `retired` holds what regions drop, so that no later node takes the address of one that a rule has noted.
Graph Rewrite(const Graph& graph, const Rule& rule, std::vector<Graph>& retired) {
  GraphBuilder builder;
  Mapping mapping;
  const auto rewrite = [&](const Graph& region) { return Rewrite(region, rule, retired); };
  for (const auto& original : graph.nodes) {
    const OriginScope origins(original->origins);
    const Values inputs = mapping(original->inputs);
    const Node& node =
        RegionsOf(*original).empty() ? Carry(original, inputs) : WithRegions(*original, inputs, rewrite);
    mapping.Set(original->values(), rule(node, *original).value_or(node.values()));
  }
  Graph rewritten = builder.Finish(mapping(graph.results));
  rewritten.parameters = graph.parameters;
  retired.push_back(builder.everything());
  return rewritten;
}

}  // namespace

Graph Rewrite(const Graph& graph, const Rule& rule) {
  std::vector<Graph> retired;
  return Rewrite(graph, rule, retired);
}

Values Inline(const Graph& graph, const Values& arguments) {
  Mapping mapping;
  mapping.Set(graph.parameters, arguments);
  for (const auto& node : graph.nodes) {
    // Copies, since the same graph may be inlined again.
    if (!node->As<ParameterOp>())
      mapping.Set(node->values(), WithInputs(*node, mapping(node->inputs)).values());
  }
  return mapping(graph.results);
}

const Node& WithInputs(const Node& node, const Values& inputs) {
  const OriginScope origins(node.origins);
  const auto redirect = [&](Expr& e) {
    e = Transform(e, [&](const Expr& part) {
      if (!part.Is(Op::kLoad)) return part;
      const auto found = std::ranges::find(node.inputs, part.tensor());
      return found == node.inputs.end() ? part : inputs[found - node.inputs.begin()](part.operands());
    });
  };
  Node::Kind kind = node.kind;
  if (auto* compute = std::get_if<ComputeOp>(&kind)) {
    redirect(compute->result);
    redirect(compute->term);
    return *Compute(node.types[0].shape, std::move(*compute), &node).node;
  }
  if (auto* update = std::get_if<UpdateOp>(&kind)) {
    std::ranges::for_each(update->indices, redirect);
    redirect(update->value);
    redirect(update->guard);
    return AddNode(std::move(kind), {inputs[0]}, node.types, &node);
  }
  return AddNode(std::move(kind), inputs, node.types, &node);
}

const Node& WithRegions(const Node& node, const Values& inputs, const std::function<Graph(const Graph&)>& f) {
  Node::Kind kind = node.kind;
  auto* branches = std::get_if<IfOp>(&kind);
  for (Graph* region : branches ? std::vector{&branches->then_branch, &branches->else_branch}
                                : std::vector{&std::get<LoopOp>(kind).body}) {
    *region = f(*region);
  }
  return AddNode(std::move(kind), inputs, node.types, &node);
}

Origins Merged(Origins a, const Origins& b) {
  const ptrdiff_t own = std::ssize(a);
  for (const Origin& origin : b) {
    if (std::count(a.begin(), a.begin() + own, origin) == 0) a.push_back(origin);
  }
  return a;
}

void ForEachGraph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const auto& node : graph.nodes) {
    for (const Graph* region : RegionsOf(*node)) ForEachGraph(*region, visit);
  }
}

Expr ElementOf(const Node& node, const Indices& indices) {
  const auto& [dtype, shape] = node.types[0];
  const auto* compute = node.As<ComputeOp>();
  const Expr element = compute ? Substitute(compute->result, Axes(shape), indices)
                               : node.inputs[0](Reindex(indices, shape, node.inputs[0].shape()));
  return Select(InBounds(indices, shape), element, ConstBits(dtype, 0));
}

}  // namespace onnxcc
