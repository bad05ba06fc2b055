// A recurrent layer writes the output of every step into one long tensor, and a classifier then reads only
// the last. Where a loop only writes a carried tensor, a step to each position of one axis, and all readers
// ask for the same few positions, the loop keeps just those:
//
//   %y: f32[64, 32] = loop ... update at [trip, i0]
//   ... %y[63, i0]
//
// becomes
//
//   %y: f32[1, 32] = loop ... update at [0, i0] when trip == 63
//   ... %y[0, i0]
#include <algorithm>

#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/preparation.h"

namespace onnxcc {
namespace {

// The first step and the last, for a layer that runs in both directions.
constexpr size_t kMostStepsKept = 2;

// The positions along one axis of a carried tensor that are read after the loop.
struct KeptSteps {
  int axis;
  Exprs positions;

  Shape Shrunk(const Shape& whole) const { return With(whole, axis, std::ssize(positions)); }
  // Where an element of a kept step lies in the shrunk tensor.
  Indices Slot(const Indices& at) const {
    return With(at, axis, Select(Eq(at[axis], positions.front()), 0, std::ssize(positions) - 1));
  }
  Expr Holds(const Expr& position) const {
    return Eq(position, positions.front()) || Eq(position, positions.back());
  }
};

class StepFinder {
 public:
  explicit StepFinder(const Graph& graph) : uses_(CountUses(graph)) {
    ForEachGraph(graph, [&](const Graph& region) {
      for (const auto& node : region.nodes) {
        const auto* op = node->As<ComputeOp>();
        if (!op) continue;
        for (const Value input : node->inputs) ++formula_uses_[input];
        for (const Expr& load : LoadsOf(*op)) {
          if (load.tensor().node->As<LoopOp>()) loads_[load.tensor()].push_back(load);
        }
      }
    });
  }

  // The steps to keep of the loop's carried tensor `k`, if it can shrink.
  std::optional<KeptSteps> Find(const Node& loop, int k) {
    const LoopOp& op = *loop.As<LoopOp>();
    const Value before = op.body.parameters[k];
    const Node& write = *op.body.results[k].node;
    const auto* update = write.As<UpdateOp>();
    if (!update || write.inputs[0] != before) return std::nullopt;
    // Inside the loop nothing may read the tensor, and after it only formulas.
    const auto reads_state = [](const Expr& e) { return e.Contains(Op::kState); };
    if (uses_[before] != 1 || uses_[write.value()] != 1) return std::nullopt;
    if (ReadsInitial(write) || std::ranges::any_of(ExpressionsOf(write), reads_state)) return std::nullopt;
    if (uses_[loop.value(k)] != formula_uses_[loop.value(k)]) return std::nullopt;
    const auto step =
        std::ranges::find_if(update->indices, [&](const Expr& index) { return Uses(index, op.counter); });
    if (step == update->indices.end()) return std::nullopt;

    KeptSteps kept{static_cast<int>(step - update->indices.begin())};
    const Exprs known = FreeSymbols(loop);
    for (const Expr& load : loads_[loop.value(k)]) {
      const Expr& position = load.operand(kept.axis);
      const auto is_known = [&](const Expr& symbol) { return std::ranges::count(known, symbol) > 0; };
      if (!IsUniformIndex(position) || !std::ranges::all_of(Collect(position, Op::kSymbol), is_known))
        return std::nullopt;
      if (std::ranges::count(kept.positions, position) == 0) kept.positions.push_back(position);
    }
    const int64_t count = std::ssize(kept.positions);
    const bool shrinks = count > 0 && count <= kMostStepsKept && count < before.dim(kept.axis).range().max;
    return shrinks ? std::optional(kept) : std::nullopt;
  }

 private:
  UseCounts uses_;
  UseCounts formula_uses_;                   // Those of `uses_` that are by a Compute.
  absl::flat_hash_map<Value, Exprs> loads_;  // The loads of each result of a loop.
};

Values WithKeptSteps(const Node& loop, const std::vector<std::optional<KeptSteps>>& kept) {
  const LoopOp& op = *loop.As<LoopOp>();
  Values initial = Part(loop.inputs, 0, std::ssize(kept));
  for (size_t k = 0; k < kept.size(); ++k) {
    if (!kept[k]) continue;
    const Value whole = initial[k];
    const int axis = kept[k]->axis;
    initial[k] = Compute(kept[k]->Shrunk(whole.shape()), [&](const Indices& i) {
      return Select(Eq(i[axis], 0), whole(With(i, axis, kept[k]->positions.front())),
                    whole(With(i, axis, kept[k]->positions.back())));
    });
  }

  LoopOp open{op.counter, op.trips, op.conditional};
  {
    const GraphBuilder builder;
    Values carried;
    Values arguments = loop.inputs;
    for (size_t k = 0; k < kept.size(); ++k) {
      carried.push_back(Parameter(TypeOf(initial[k])));
      if (!kept[k]) arguments[k] = carried[k];
    }
    Values results = Inline(op.body, arguments);
    for (size_t k = 0; k < kept.size(); ++k) {
      if (!kept[k]) continue;
      UpdateOp write = *results[k].node->As<UpdateOp>();
      write.guard = write.guard && kept[k]->Holds(write.indices[kept[k]->axis]);
      write.indices = kept[k]->Slot(write.indices);
      results[k] = AddNode(std::move(write), {carried[k]}, {TypeOf(carried[k])}).value();
    }
    open.body = builder.Finish(results);
  }

  // The readers get a stand-in of the old shape (see ir/rewrite.h), which Fuse() inlines into them.
  Values results = Loop(std::move(open), initial);
  for (size_t k = 0; k < kept.size(); ++k) {
    const Value steps = results[k];
    if (kept[k])
      results[k] = Compute(loop.types[k].shape, [&](const Indices& i) { return steps(kept[k]->Slot(i)); });
  }
  return results;
}

}  // namespace

Graph KeepStepsThatAreRead(const Graph& graph) {
  // The two directions of a layer write one tensor in turn, so the first loop shrinks once the second has.
  Graph result = graph;
  for (int round = 0; round < 2; ++round) {
    StepFinder finder(result);
    bool changed = false;
    Graph next = Rewrite(result, [&](const Node& node, const Node& original) -> std::optional<Values> {
      std::vector<std::optional<KeptSteps>> kept;
      for (int k = 0; node.As<LoopOp>() && k < std::ssize(node.types); ++k)
        kept.push_back(finder.Find(original, k));
      if (std::ranges::none_of(kept, [](const auto& steps) { return steps.has_value(); }))
        return std::nullopt;
      changed = true;
      return WithKeptSteps(node, kept);
    });
    if (!changed) break;
    result = Fuse(MarkFixedCaptures(next));
  }
  return result;
}

}  // namespace onnxcc
