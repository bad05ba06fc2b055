#include "analysis/storage.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"

namespace onnxcc {

Storage::Storage(const Graph& graph, bool ports_in_arena) : touched(graph.nodes.size()) {
  const int count = static_cast<int>(graph.nodes.size());
  absl::flat_hash_map<Value, Value> hosts;
  for (const auto& node : graph.nodes) {
    const bool view =
        !ports_in_arena && SliceStart(*node).defined() && node->inputs[0].node->As<ParameterOp>();
    if (view || node->As<ReshapeOp>() || node->As<CheckOp>()) hosts.emplace(node->value(), node->inputs[0]);
    for (Value part : node->As<ConcatOp>() ? node->inputs : Values{}) {
      if (!part.node->As<ParameterOp>() && !ConstantOf(part)) hosts.emplace(part, node->value());
    }
  }
  const auto touch = [&](Value value, int time) {
    Value host = value;
    while (hosts.contains(host)) host = hosts.at(host);
    for (Value guest = value; guest != host;) guest = std::exchange(hosts.at(guest), host);
    const auto [found, added] = piece_of.emplace(host, pieces.size());
    const int piece = found->second;
    if (added) pieces.push_back({IsFixed(host) ? 0 : CapacityBytes(host), time});
    pieces[piece].last = time;
    if (!ports_in_arena && (time < 0 || time == count)) pieces[piece].bytes = 0;
    return piece_of[value] = piece;
  };
  for (Value parameter : graph.parameters) touch(parameter, -1);
  for (int time = 0; time < count; ++time) {
    for (const Values& values : {graph.nodes[time]->inputs, graph.nodes[time]->values()}) {
      for (Value value : values) {
        const int piece = touch(value, time);
        if (!std::ranges::count(touched[time], piece)) touched[time].push_back(piece);
      }
    }
  }
  for (Value result : graph.results) touch(result, count);
}

Expr SliceStart(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  if (!op || !op->result.Is(Op::kLoad) || node.inputs.size() != 1 || Bits(op->result.dtype()) < 8) return {};
  const Shape& shape = node.value().shape();
  Expr start = PositionOf(op->result) - Flatten(Axes(shape), shape);
  const bool run = !start.Contains(Op::kAxis) && !start.Contains(Op::kLoad) &&
                   !start.Contains(Op::kAccumulator) &&
                   Proven(InBounds(op->result.operands(), node.inputs[0].shape()));
  return run ? start : Expr();
}

bool CanOverwrite(const Node& compute, Value input) {
  const ComputeOp& op = *compute.As<ComputeOp>();
  const auto harmless = [&](const Expr& load) {
    return load.tensor() != input || (ReadsInOrder(load, compute.value().shape()) && !Uses(op.term, load));
  };
  return input.dtype() == compute.value().dtype() && std::ranges::all_of(LoadsOf(op), harmless);
}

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
