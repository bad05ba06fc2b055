// What a recurrent layer's input adds to the gates is computed for the whole sequence at once, since one
// large product is faster than many small ones. Where RAM is short, each trip computes its own row instead:
//
//   %g: f32[64, 96] = sum(%x[i0, i2] * %w[i2, i1])
//   loop { ... %g[trip, i0] ... }
//
// becomes
//
//   loop { %g: f32[1, 96] = sum(%x[trip, i2] * %w[i2, i1])  ... %g[0, i0] ... }
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/preparation.h"
#include "plan/graph_passes.h"

namespace onnxcc {
namespace {

// The one position along one axis at which a trip reads a tensor from outside the loop.
struct RowOfTrip {
  int axis;
  Expr position;
  Value row;  // Computed when it is first read.
};

std::optional<RowOfTrip> FindRow(const LoopOp& loop, Value parameter) {
  if (std::ranges::count(loop.body.results, parameter) > 0) return std::nullopt;
  Exprs loads;
  for (const auto& node : loop.body.nodes) {
    if (std::ranges::count(node->inputs, parameter) == 0) continue;
    if (!node->As<ComputeOp>()) return std::nullopt;
    std::ranges::copy_if(LoadsOf(*node->As<ComputeOp>()), std::back_inserter(loads),
                         [&](const Expr& load) { return load.tensor() == parameter; });
  }
  for (int axis = 0; !loads.empty() && axis < parameter.rank(); ++axis) {
    const Expr position = loads[0].operand(axis);
    const bool per_trip = Uses(position, loop.counter) && !position.Contains(Op::kAxis) &&
                          !position.Contains(Op::kLoad) && !position.Contains(Op::kAccumulator) &&
                          Proven(position >= 0 && position < parameter.dim(axis));
    if (per_trip &&
        std::ranges::all_of(loads, [&](const Expr& load) { return load.operand(axis) == position; }))
      return RowOfTrip{axis, position};
  }
  return std::nullopt;
}

Value ComputeRow(const Node& whole, const RowOfTrip& row) {
  const OriginScope origins(whole.origins);
  const Shape& shape = whole.value().shape();
  const auto at_row = [&](const Expr& e) { return Substitute(e, {Axes(shape)[row.axis]}, {row.position}); };
  return Compute(With(shape, row.axis, 1), MapFormula(*whole.As<ComputeOp>(), at_row));
}

Values WithRowsInside(const Node& loop, absl::flat_hash_map<Value, RowOfTrip> rows) {
  const LoopOp& op = *loop.As<LoopOp>();
  const Values initial = Part(loop.inputs, 0, std::ssize(loop.types));
  Graph open;  // The body, reading the tensors around the loop directly and not through parameters.
  {
    const GraphBuilder builder;
    Values arguments = loop.inputs;
    for (size_t k = 0; k < initial.size(); ++k) arguments[k] = Parameter(TypeOf(initial[k]));
    open = builder.Finish(Inline(op.body, arguments));
  }
  const auto from_row = [&](const Expr& e) {
    const auto found = e.Is(Op::kLoad) ? rows.find(e.tensor()) : rows.end();
    if (found == rows.end()) return e;
    RowOfTrip& row = found->second;
    if (!row.row.defined()) row.row = ComputeRow(*e.tensor().node, row);
    return row.row(With(e.operands(), row.axis, 0));
  };
  const Graph body = Rewrite(open, [&](const Node& node, const Node&) -> std::optional<Values> {
    if (std::ranges::none_of(node.inputs, [&](Value input) { return rows.contains(input); }))
      return std::nullopt;
    return Values{Compute(node.value().shape(), MapFormula(*node.As<ComputeOp>(), [&](const Expr& e) {
                            return Transform(e, from_row);
                          }))};
  });
  return Loop({op.counter, op.trips, op.conditional, body}, initial);
}

}  // namespace

std::optional<Graph> SinkIntoLoops(const Graph& graph) {
  const UseCounts uses = CountUses(graph);
  bool changed = false;
  const Graph sunk = Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    const auto* loop = node.As<LoopOp>();
    absl::flat_hash_map<Value, RowOfTrip> rows;
    for (size_t k = node.types.size(); loop && k < node.inputs.size(); ++k) {
      const Value input = node.inputs[k];
      if (!input.node->As<ComputeOp>() || IsFixed(input) || uses.at(original.inputs[k]) != 1) continue;
      // A row must not keep more alive than the whole would take.
      int64_t operand_bytes = 0;
      for (const Value operand : input.node->inputs) {
        if (!IsFixed(operand) && !operand.node->As<ParameterOp>()) operand_bytes += CapacityBytes(operand);
      }
      const std::optional<RowOfTrip> row = FindRow(*loop, loop->body.parameters[k]);
      if (row && operand_bytes < CapacityBytes(input)) rows.emplace(input, *row);
    }
    if (rows.empty()) return std::nullopt;
    changed = true;
    return WithRowsInside(node, std::move(rows));
  });
  return changed ? std::optional(MarkFixedCaptures(sunk)) : std::nullopt;
}

}  // namespace onnxcc
