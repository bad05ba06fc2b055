// Walks the nodes in order and gives each storage of the alias analysis a buffer when it is first written:
// the buffer of an input that dies there, or a new one. A tensor inside a group gets none. Wherever a tensor
// is not in the place that is required of it, a copy is added.
//
//   %a = exp(%x)   %b = tanh(%a)   %y = sum(%b)      becomes      $2 = map($0)   $2 = map($2)   $1 = sum($2)
#include "plan/placement.h"

#include <algorithm>

#include "analysis/formula.h"
#include "plan/chain.h"
#include "plan/chain_steps.h"
#include "plan/tile_steps.h"

namespace onnxcc {
namespace {

std::vector<const Node*> NodesOf(const Group& group) {
  std::vector<const Node*> nodes;
  std::visit(
      [&](const auto& own) {
        for (const auto& stage : own.stages) nodes.push_back(stage.node);
      },
      group);
  return nodes;
}

absl::flat_hash_set<const Node*> GroupedNodes(const Graph& graph, const Groups& groups) {
  absl::flat_hash_set<const Node*> grouped;
  for (const auto& node : graph.nodes) {
    const auto found = groups.by_first_node.find(node.get());
    if (found == groups.by_first_node.end()) continue;
    for (const Node* member : NodesOf(found->second)) grouped.insert(member);
  }
  return grouped;
}

// The first `owned` of them may be overwritten.
std::vector<Boundary::Place> PlacesOf(const Views& views, size_t owned) {
  std::vector<Boundary::Place> places;
  for (const View& view : views) places.push_back({view.strides, places.size() < owned});
  return places;
}

// Whether writing `after` in the place of the parameter `before` changes nothing that is read: it is the same
// tensor, or appends to it, or comes from branches of which each does that or has no use for the old value.
bool Preserves(const Graph& graph, Value before, Value after) {
  while (after.node->As<CheckOp>()) after = after.node->inputs[0];
  const Node& node = *after.node;
  if (after == before || (IsAppend(node) && node.inputs[0] == before)) return true;
  const auto* branches = node.As<IfOp>();
  const auto argument = std::ranges::find(node.inputs, before);
  if (branches == nullptr || argument == node.inputs.begin() || std::ranges::count(node.inputs, before) != 1)
    return false;
  return std::ranges::all_of(RegionsOf(node), [&](const Graph* branch) {
    const Value parameter = branch->parameters[argument - node.inputs.begin() - 1];
    return Preserves(*branch, parameter, branch->results[after.result]) ||
           (CountUses(*branch)[parameter] == 0 && CountUses(graph)[before] == 1);
  });
}

// Places the tensors of one graph: the model's, a branch, or the body of a loop.
class GraphPlacer {
 public:
  GraphPlacer(const Graph& graph, const Boundary& boundary, const Groups& groups, PlanBuilder& builder,
              const PlacementOptions& options)
      : graph_(graph),
        groups_(groups),
        builder_(builder),
        options_(options),
        aliases_(graph, boundary, {options.reuse, GroupedNodes(graph, groups)}),
        homes_(aliases_.storages().size()),
        group_end_(graph.nodes.size()) {
    for (int position = 0, end = 0; position < std::ssize(graph.nodes); ++position) {
      end = std::max(end, position);
      if (const auto found = groups.by_first_node.find(graph.nodes[position].get());
          found != groups.by_first_node.end()) {
        const Node* last = NodesOf(found->second).back();
        while (graph.nodes[end].get() != last) ++end;
      }
      group_end_[position] = end;
    }
  }

  // The steps that leave the results in these places.
  PlanSteps Into(const Views& parameters, const Views& results) {
    for (size_t k = 0; k < results.size(); ++k) homes_[parameters.size() + k] = results[k];
    PlaceNodes(parameters);
    for (size_t k = 0; k < results.size(); ++k) CopyOf(graph_.results[k], results[k]);
    return std::move(steps_);
  }

  // The steps of a loop's body. Its results replace the first parameters, which they may be views of.
  PlanSteps Around(const Views& parameters) {
    PlaceNodes(parameters);
    const Views carried = Part(parameters, 0, std::ssize(graph_.results));
    Views sources = ViewsOf(graph_.results);
    for (size_t k = 0; k < carried.size(); ++k) {
      // A result that lies in another carried tensor could be overwritten before it is copied.
      const bool endangered = sources[k].buffer != carried[k].buffer &&
                              std::ranges::count(carried, sources[k].buffer, &View::buffer) > 0;
      if (endangered) sources[k] = CopyOf(graph_.results[k], builder_.Allocate(graph_.results[k]));
    }
    for (size_t k = 0; k < carried.size(); ++k)
      builder_.Copy(graph_.results[k], sources[k], carried[k], steps_);
    return std::move(steps_);
  }

  // Whether the new value of a state can be written straight over the old one: nothing needs the old one
  // after the first write, and the node that makes that write, if it reads the state at all, can work in
  // place.
  bool CanShare(const Feedback& state) const {
    const Value before = graph_.parameters[state.input];
    const Storage& old_state = aliases_.storages()[state.input];
    const Storage& new_state = aliases_.storages()[graph_.parameters.size() + state.output];
    if (Preserves(graph_, before, graph_.results[state.output])) return true;
    if (old_state.last == kBeforeFirstNode) return true;
    if (old_state.last == std::ssize(graph_.nodes)) return false;
    if (group_end_[old_state.last] < new_state.first) return true;
    if (old_state.last != new_state.first || IsInGroup(old_state.last)) return false;

    const Node& writer = *graph_.nodes[new_state.first];
    if ((!writer.As<ComputeOp>() && !writer.As<UpdateOp>()) || !aliases_.FillsStorage(writer.value()))
      return false;
    return std::ranges::all_of(writer.inputs, [&](Value input) {
      if (&aliases_.StorageOf(input) != &old_state) return true;
      return aliases_.FillsStorage(input) && WorksInPlace(writer, input);
    });
  }

 private:
  bool IsInGroup(int position) const {
    return group_end_[position] > position || (position > 0 && group_end_[position - 1] == position) ||
           groups_.by_first_node.contains(graph_.nodes[position].get());
  }

  // Where a tensor lies in the plan's buffers. Its storage gets a buffer now if it has none.
  View ViewOf(Value value) {
    const View& within = aliases_.ViewOf(value);
    std::optional<View>& home = homes_[within.buffer];
    if (const Storage& storage = aliases_.StorageOf(value); !home) {
      home = storage.kind == Storage::kWeights ? View{builder_.Weights(storage.tensor)}
                                               : builder_.Allocate(storage.tensor);
    }
    return {home->buffer, home->offset + within.offset, within.strides};
  }

  Views ViewsOf(const Values& values) {
    Views views;
    for (const Value value : values) views.push_back(ViewOf(value));
    return views;
  }

  // Gives `result`, which has a storage of its own, the buffer of `dying`.
  void TakeOver(Value result, Value dying) { homes_[aliases_.ViewOf(result).buffer] = ViewOf(dying); }

  View CopyOf(Value value, const View& to) {
    builder_.Copy(value, ViewOf(value), to, steps_);
    return to;
  }

  void PlaceNodes(const Views& parameters) {
    std::ranges::copy(parameters, homes_.begin());
    for (now_ = 0; now_ < std::ssize(graph_.nodes); ++now_) {
      const Node& node = *graph_.nodes[now_];
      if (const auto found = groups_.by_first_node.find(&node); found != groups_.by_first_node.end()) {
        now_ = group_end_[now_];
        std::visit([&](const auto& group) { AddGroup(group); }, found->second);
      } else {
        if (const std::optional<Value> dying = aliases_.OverwrittenAt(now_)) TakeOver(node.value(), *dying);
        std::visit([&](const auto& op) { AddNode(node, op); }, node.kind);
      }
    }
  }

  void AddGroup(const TileGroup& group) {
    steps_.emplace_back(TileStepOf(group, builder_, [&](Value value) { return ViewOf(value); }));
  }

  void AddGroup(const ChainGroup& group) {
    std::vector<const ChainStage*> stages;
    for (const ChainStage& stage : group.stages) stages.push_back(&stage);
    Chain chain(
        stages, [&](Value value) { return aliases_.StorageOf(value).last > now_; }, builder_.target());
    const Values inputs = Part(chain.tensors, std::ssize(stages));
    const Chain::Overlaps overlaps = chain.FindOverlaps([&](Value value) {
      const bool is_input = std::ranges::count(inputs, value) > 0;
      if (!aliases_.FillsStorage(value) || (is_input && !aliases_.DiesAt(now_, value, inputs))) return false;
      const View view = ViewOf(value);
      const Buffer& buffer = builder_.plan().buffers[view.buffer];
      return buffer.place == Buffer::kArena && view.offset == 0 && buffer.bytes == CapacityBytes(value);
    });
    const ChainPlacement placement{group.packing, overlaps, [&](Value value) { return ViewOf(value); },
                                   options_.check_chains};
    for (PlanStep& step : ChainStepsOf(std::move(chain), placement, builder_))
      steps_.push_back(std::move(step));
  }

  void AddKernel(const Node& node) {
    if (CapacityBytes(node.value()) == 0) return;
    Views inputs = ViewsOf(node.inputs);
    KernelStep step = builder_.KernelWithScratch(node, std::move(inputs), ViewOf(node.value()));
    if (const auto found = groups_.declined.find(&node); found != groups_.declined.end())
      step.summary.remarks.push_back("unfused: " + found->second);
    steps_.emplace_back(std::move(step));
  }

  static void AddNode(const Node&, const ParameterOp&) {}
  static void AddNode(const Node&, const ConstantOp&) {}

  void AddNode(const Node& node, const ComputeOp&) {
    if (!aliases_.IsSliceView(node)) AddKernel(node);
  }

  void AddNode(const Node& node, const ReshapeOp&) {
    if (!aliases_.HasOwnStorage(node.value())) return;
    const View dense = ViewOf(node.value());
    CopyOf(node.inputs[0], {dense.buffer, dense.offset, Strides(node.inputs[0].shape())});
  }

  void AddNode(const Node& node, const ConcatOp& op) {
    View place = ViewOf(node.value());
    for (const Value part : node.inputs) {
      CopyOf(part, place);
      place.offset = place.offset + part.dim(op.axis) * place.strides[op.axis];
    }
  }

  void AddNode(const Node& node, const UpdateOp&) {
    CopyOf(node.inputs[0], ViewOf(node.value()));
    AddKernel(node);
  }

  void AddNode(const Node& node, const SortOp&) { AddKernel(node); }

  void AddNode(const Node& node, const SizeOp& op) {
    steps_.emplace_back(SizeStep{op.symbol, ViewOf(node.inputs[0])});
  }
  void AddNode(const Node& node, const CheckOp& op) {
    steps_.emplace_back(CheckStep{ViewOf(node.inputs[1]), op.error});
  }

  void AddNode(const Node& node, const IfOp& op) {
    const Views arguments = ViewsOf(Part(node.inputs, 1));
    const Views results = ViewsOf(node.values());
    const Boundary boundary{PlacesOf(arguments, 0), PlacesOf(results, 0)};
    const auto branch = [&](const Graph& graph) {
      return GraphPlacer(graph, boundary, groups_, builder_, options_).Into(arguments, results);
    };
    steps_.emplace_back(IfStep{ViewOf(node.inputs[0]), branch(op.then_branch), branch(op.else_branch)});
  }

  void AddNode(const Node& node, const LoopOp& op) {
    Views parameters = ViewsOf(node.inputs);
    for (int k = 0; k < std::ssize(node.types); ++k) {
      if (aliases_.DiesAt(now_, node.inputs[k], node.inputs)) TakeOver(node.value(k), node.inputs[k]);
      parameters[k] = CopyOf(node.inputs[k], ViewOf(node.value(k)));
    }
    const Boundary boundary{PlacesOf(parameters, node.types.size())};
    LoopStep loop{op.counter, op.trips};
    if (op.conditional) loop.condition = parameters[0];
    loop.body = GraphPlacer(op.body, boundary, groups_, builder_, options_).Around(parameters);
    steps_.emplace_back(std::move(loop));
  }

  void AddNode(const Node& node, const CallOp& op) {
    CallStep call{.node = &node, .summary = SummaryOf(node)};
    for (const Value input : node.inputs)
      call.inputs.push_back(IsDense(ViewOf(input), input.shape()) ? ViewOf(input)
                                                                  : CopyOf(input, builder_.Allocate(input)));
    call.outputs = ViewsOf(node.values());
    if (op.scratch_bytes > 0)
      call.scratch = View{builder_.AddBuffer(Buffer::kArena, DType::kU8, op.scratch_bytes, "scratch")};
    steps_.emplace_back(std::move(call));
  }

  const Graph& graph_;
  const Groups& groups_;
  PlanBuilder& builder_;
  const PlacementOptions& options_;
  Aliases aliases_;
  std::vector<std::optional<View>> homes_;  // Where each storage starts, once it has a buffer.
  std::vector<int> group_end_;              // For each position, the last of its group, or else itself.
  int now_ = 0;  // The position of the node that is being placed, or of the last in its group.
  PlanSteps steps_;
};

}  // namespace

Boundary BoundaryOf(const Graph& graph, const PlacementOptions& options) {
  Boundary boundary = DenseBoundary(graph, options.io_in_arena);
  for (const Feedback& state : options.states) {
    Boundary::Place& place = boundary.parameters[state.input];
    place.owned = false;
    if (state.cache) place.strides = Strides(ToShape(state.Room(graph.parameters[state.input])));
    boundary.results[state.output] = place;
  }
  return boundary;
}

Plan PlaceTensors(const Graph& graph, const Groups& groups, PlanBuilder& builder,
                  const PlacementOptions& options) {
  const Boundary boundary = BoundaryOf(graph, options);
  GraphPlacer placer(graph, boundary, groups, builder, options);
  const auto allocate = [&](Value port, const Boundary::Place& place, const Feedback* state) {
    const int64_t bytes = state ? state->RoomBytes(port) : CapacityBytes(port);
    const Buffer::Place where = place.owned ? Buffer::kArena : Buffer::kCaller;
    return View{builder.AddBuffer(where, port.dtype(), bytes, NameOf(port)), 0, place.strides};
  };
  std::vector<const Feedback*> state_of_input(graph.parameters.size());
  std::vector<const Feedback*> state_of_output(graph.results.size());
  for (const Feedback& state : options.states)
    state_of_input[state.input] = state_of_output[state.output] = &state;
  Views inputs;
  for (size_t k = 0; k < graph.parameters.size(); ++k)
    inputs.push_back(allocate(graph.parameters[k], boundary.parameters[k], state_of_input[k]));

  // A new state that cannot be written over the old one is built in the arena, and copied at the end.
  Views results;
  Views outputs;
  for (size_t k = 0; k < graph.results.size(); ++k) {
    const Feedback* state = state_of_output[k];
    const Boundary::Place& place = boundary.results[k];
    outputs.push_back(state ? inputs[state->input] : allocate(graph.results[k], place, nullptr));
    const bool needs_room = state && !placer.CanShare(*state);
    const Boundary::Place in_arena{.strides = place.strides, .owned = true};
    results.push_back(needs_room ? allocate(graph.results[k], in_arena, state) : outputs.back());
  }
  PlanSteps steps = placer.Into(inputs, results);
  for (size_t k = 0; k < results.size(); ++k) builder.Copy(graph.results[k], results[k], outputs[k], steps);

  for (const View& input : inputs) builder.plan().inputs.push_back(input.buffer);
  for (const View& output : outputs) builder.plan().outputs.push_back(output.buffer);
  return builder.Finish(std::move(steps), graph);
}

}  // namespace onnxcc
