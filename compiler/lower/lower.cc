// Gives every tensor a place, then writes the steps. Places flow backwards first: a result is computed
// where it is wanted, in the caller's buffer or in its part of a Concat, and reshapes are views. Going
// forwards, the rest take over a buffer that is no longer needed or get a new one. Wherever a tensor did not
// end up in the place that is required of it, it is copied, so the first phase is only ever an optimisation.
#include "lower/lower.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/storage.h"
#include "lower/chain.h"

namespace onnxcc {
namespace {

using Views = std::vector<View>;

View PartOf(View whole, int axis, const Expr& start) {
  whole.offset = whole.offset + start * whole.strides[axis];
  return whole;
}

Statements Unless(const Expr& condition, RunError error) {
  return When(!condition, {{.kind = Statement::kFail, .number = static_cast<int>(error)}});
}

class GraphLowering {
 public:
  GraphLowering(Assembler& assembler, const LowerOptions& options, const Graph& graph)
      : assembler_(assembler), options_(options), graph_(graph) {
    for (int time = 0; time < std::ssize(graph.nodes); ++time) {
      const Node& node = *graph.nodes[time];
      for (Value input : node.inputs) NoteUse(input, time);
      if (const auto* size = node.As<SizeOp>()) inner_sizes_.push_back(size->symbol);
    }
    for (Value result : graph.results) NoteUse(result, INT_MAX);
  }

  // The first `writable` parameters may be overwritten.
  void SetParameters(const Views& views, size_t writable) {
    for (size_t k = 0; k < views.size(); ++k) {
      if (k < writable) writable_.insert(views[k].buffer);
      Define(graph_.parameters[k], views[k]);
    }
  }

  Statements Into(const Views& results) {
    for (size_t k = 0; k < results.size(); ++k) Want(graph_.results[k], results[k], false);
    LowerNodes();
    for (size_t k = 0; k < results.size(); ++k)
      Append(out_, assembler_.Copy(graph_.results[k], views_.at(graph_.results[k]), results[k]));
    return std::move(out_);
  }

  // The results replace the carried parameters, which they may be views of.
  Statements Around(const Views& carried) {
    LowerNodes();
    Views sources;
    for (size_t k = 0; k < carried.size(); ++k) {
      const Value result = graph_.results[k];
      sources.push_back(views_.at(result));
      const bool endangered = std::ranges::count(carried, sources[k].buffer, &View::buffer) &&
                              sources[k].buffer != carried[k].buffer;
      if (endangered) sources[k] = CopyOf(result, assembler_.Allocate(result));
    }
    for (size_t k = 0; k < carried.size(); ++k)
      Append(out_, assembler_.Copy(graph_.results[k], sources[k], carried[k]));
    return std::move(out_);
  }

 private:
  struct Wish {
    View view;
    bool exclusive;  // The place will be overwritten, so the tensor can have no other reader.
  };

  void NoteUse(Value value, int time) {
    ++uses_[value];
    last_use_[value] = time;
  }

  void Want(Value value, const View& view, bool exclusive) {
    if (value.node->As<ParameterOp>() || ConstantOf(value) || (exclusive && uses_[value] > 1)) return;
    // A size that is found on the way may not be known yet when the tensor is computed.
    for (const Expr& e : Joined(view.strides, {view.offset})) {
      if (std::ranges::any_of(inner_sizes_, [&](const Expr& size) {
            return Uses(e, size) && !Uses(Product(value.shape()), size);
          }))
        return;
    }
    wishes_.emplace(value, Wish{view, exclusive});
  }

  View Fresh(Value value) {
    View view = assembler_.Allocate(value);
    writable_.insert(view.buffer);
    return view;
  }

  void PassWishesBack(const Node& node) {
    if (const auto* concat = node.As<ConcatOp>()) {
      if (!wishes_.contains(node.value())) wishes_.emplace(node.value(), Wish{Fresh(node.value()), false});
      const Wish wish = wishes_.at(node.value());
      needed_until_[wish.view.buffer] = std::max(needed_until_[wish.view.buffer], last_use_[node.value()]);
      Expr start = 0;
      for (Value part : node.inputs) {
        Want(part, PartOf(wish.view, concat->axis, start), wish.exclusive);
        start = start + part.dim(concat->axis);
      }
    } else if (node.types.size() == 1 && wishes_.contains(node.value())) {
      const Wish wish = wishes_.at(node.value());
      if (node.As<UpdateOp>() && !ReadsInitial(node)) Want(node.inputs[0], wish.view, true);
      if ((node.As<ReshapeOp>() || node.As<CheckOp>()) && IsDense(wish.view, node.value().shape())) {
        Want(node.inputs[0], {wish.view.buffer, wish.view.offset, Strides(node.inputs[0].shape())},
             wish.exclusive);
      }
    }
  }

  void Define(Value value, const View& view) {
    views_[value] = view;
    needed_until_[view.buffer] = std::max(needed_until_[view.buffer], last_use_[value]);
  }

  View CopyOf(Value value, const View& to) {
    Append(out_, assembler_.Copy(value, views_.at(value), to));
    return to;
  }

  View DenseView(Value value) {
    return IsDense(views_.at(value), value.shape()) ? views_.at(value) : CopyOf(value, Fresh(value));
  }
  View PlaceFor(Value value) { return wishes_.contains(value) ? wishes_.at(value).view : Fresh(value); }

  bool FillsBuffer(Value value) {
    const View& view = views_.at(value);
    return view.offset == 0 && assembler_.program().buffers[view.buffer].bytes == CapacityBytes(value) &&
           IsDense(view, value.shape());
  }

  // Whether one of the inputs of the current step fills a buffer that nothing else will read.
  bool Dies(Value value, const Values& inputs) {
    const int buffer = views_.at(value).buffer;
    const auto aliases = [&](Value input) { return views_.at(input).buffer == buffer; };
    return options_.in_place && writable_.contains(buffer) && needed_until_[buffer] <= now_ &&
           FillsBuffer(value) && std::ranges::count_if(inputs, aliases) == 1;
  }
  bool Dies(const Node& node, size_t k) { return Dies(node.inputs[k], node.inputs); }

  View PlaceForCompute(const Node& node) {
    const Value result = node.value();
    for (size_t k = 0; k < node.inputs.size() && !wishes_.contains(result); ++k) {
      const Value input = node.inputs[k];
      if (Dies(node, k) && CanOverwrite(node, input)) {
        return {views_.at(input).buffer, 0, Strides(result.shape())};
      }
    }
    return PlaceFor(result);
  }

  Views ViewsOf(const Values& values) const {
    Views views;
    for (Value value : values) views.push_back(views_.at(value));
    return views;
  }

  void LowerNodes() {
    for (size_t k = graph_.nodes.size(); k-- > 0;) PassWishesBack(*graph_.nodes[k]);
    const ChainChoice* chain = nullptr;
    for (now_ = 0; now_ < std::ssize(graph_.nodes); ++now_) {
      const Node& node = *graph_.nodes[now_];
      if (options_.chains.contains(&node)) chain = &options_.chains.at(&node);
      if (chain && node.As<ComputeOp>()) {
        if (&node == chain->stages.back().node) LowerStages(*std::exchange(chain, nullptr));
        continue;
      }
      const Views results = std::visit([&](const auto& op) { return LowerNode(node, op); }, node.kind);
      for (int k = 0; k < std::ssize(results); ++k) Define(node.value(k), results[k]);
    }
  }

  void LowerStages(const ChainChoice& choice) {
    std::vector<const Stage*> stages;
    for (const Stage& stage : choice.stages) stages.push_back(&stage);
    Chain chain(
        stages, [&](Value value) { return last_use_[value] > now_; }, assembler_.target());
    const Values inputs(chain.tensors.begin() + std::ssize(stages), chain.tensors.end());
    for (int k = 0; k < std::ssize(stages); ++k) {
      if (!chain.rows.IsInner(k)) Define(chain.tensors[k], PlaceFor(chain.tensors[k]));
    }
    const auto overlaps = chain.FindOverlaps([&](Value value) {
      return assembler_.program().buffers[views_.at(value).buffer].place == Buffer::kArena &&
             (std::ranges::count(inputs, value) ? Dies(value, inputs) : FillsBuffer(value));
    });
    absl::flat_hash_map<Value, View> views;
    for (const Stage* stage : chain.stages) {
      for (const Values& values : {stage->node->inputs, stage->node->values()}) {
        for (const Value value : values) {
          if (views_.contains(value)) views.emplace(value, views_.at(value));
        }
      }
    }
    Append(out_, LowerChain(assembler_, std::move(chain), choice.roomy, std::move(views), overlaps));
  }

  // These return where the results are.
  static Views LowerNode(const Node&, const ParameterOp&) { return {}; }
  Views LowerNode(const Node& node, const ConstantOp&) { return {assembler_.Weights(node.value())}; }

  // A slice needs no copy, where the memory that it lies in is kept long enough anyway.
  std::optional<View> AsView(const Node& node) {
    const Value slice = node.value();
    const Expr start = options_.in_place && !wishes_.contains(slice) ? SliceStart(node) : Expr();
    if (!start.defined()) return std::nullopt;
    const Value source = node.inputs[0];
    const View& whole = views_.at(source);
    const bool lasts = CapacityBytes(slice) == CapacityBytes(source) || !writable_.contains(whole.buffer) ||
                       needed_until_[whole.buffer] >= last_use_[slice];
    if (!lasts || !IsDense(whole, source.shape())) return std::nullopt;
    return View{whole.buffer, whole.offset + start, Strides(slice.shape())};
  }

  Views LowerNode(const Node& node, const ComputeOp&) {
    if (const std::optional<View> view = AsView(node)) return {*view};
    const View place = PlaceForCompute(node);
    Append(out_, assembler_.Run(node, ViewsOf(node.inputs), place));
    return {place};
  }

  Views LowerNode(const Node& node, const ReshapeOp&) {
    const View source = DenseView(node.inputs[0]);
    return {{source.buffer, source.offset, Strides(node.value().shape())}};
  }

  Views LowerNode(const Node& node, const ConcatOp& op) {
    const View whole = wishes_.at(node.value()).view;
    Expr start = 0;
    for (Value part : node.inputs) {
      CopyOf(part, PartOf(whole, op.axis, start));
      start = start + part.dim(op.axis);
    }
    return {whole};
  }

  Views LowerNode(const Node& node, const UpdateOp&) {
    const bool in_place = !wishes_.contains(node.value()) && !ReadsInitial(node) && Dies(node, 0);
    const View place = CopyOf(node.inputs[0], in_place ? views_.at(node.inputs[0]) : PlaceFor(node.value()));
    Append(out_, assembler_.Run(node, ViewsOf(node.inputs), place));
    return {place};
  }

  Views LowerNode(const Node& node, const SizeOp& op) {
    const Expr size = assembler_.ScalarAt(views_.at(node.inputs[0]));
    Append(out_, Unless(size >= op.symbol.range().min && size <= op.symbol.range().max, RunError::kSize));
    out_.push_back({Statement::kDefine, {op.symbol, size}});
    return {};
  }

  Views LowerNode(const Node& node, const CheckOp& op) {
    Append(out_, Unless(assembler_.ScalarAt(views_.at(node.inputs[1])), op.error));
    return {views_.at(node.inputs[0])};
  }

  Views LowerNode(const Node& node, const IfOp& op) {
    Views results;
    for (Value result : node.values()) results.push_back(PlaceFor(result));
    const auto branch = [&](const Graph& graph) {
      GraphLowering lowering(assembler_, options_, graph);
      lowering.SetParameters(ViewsOf({node.inputs.begin() + 1, node.inputs.end()}), 0);
      return lowering.Into(results);
    };
    Statements first = branch(op.then_branch);
    Append(out_,
           When(assembler_.ScalarAt(views_.at(node.inputs[0])), std::move(first), branch(op.else_branch)));
    return results;
  }

  Views LowerNode(const Node& node, const LoopOp& op) {
    Views parameters = ViewsOf(node.inputs);
    const size_t carried = node.types.size();
    for (size_t k = 0; k < carried; ++k) {
      if (!Dies(node, k)) parameters[k] = CopyOf(node.inputs[k], Fresh(node.inputs[k]));
    }
    GraphLowering body(assembler_, options_, op.body);
    body.SetParameters(parameters, carried);
    parameters.resize(carried);
    Exprs header = {op.counter, op.trips};
    if (op.conditional) header.push_back(assembler_.ScalarAt(parameters[0]));
    out_.push_back({Statement::kFor, header, body.Around(parameters)});
    return parameters;
  }

  Views LowerNode(const Node& node, const CallOp&) {
    Views inputs;
    for (Value input : node.inputs) inputs.push_back(DenseView(input));
    Views results;
    for (Value result : node.values()) {
      results.push_back(wishes_.contains(result) && IsDense(wishes_.at(result).view, result.shape())
                            ? wishes_.at(result).view
                            : Fresh(result));
    }
    out_.push_back(assembler_.CallOutside(node, inputs, results));
    return results;
  }

  Assembler& assembler_;
  const LowerOptions& options_;
  const Graph& graph_;
  Exprs inner_sizes_;
  absl::flat_hash_map<Value, int> uses_;
  absl::flat_hash_map<Value, int> last_use_;
  absl::flat_hash_map<Value, Wish> wishes_;
  absl::flat_hash_map<Value, View> views_;
  absl::flat_hash_set<int> writable_;           // Buffers that this graph may overwrite,
  absl::flat_hash_map<int, int> needed_until_;  // and the last node that reads each.
  int now_ = 0;
  Statements out_;
};

}  // namespace

Program Lower(const Graph& graph, const Target& target, const LowerOptions& options) {
  Assembler assembler(target, options.economy, options.compact_below, options.sketch);
  const auto ports = [&](const Values& values, std::vector<int>& buffers) {
    Views views;
    for (Value value : values) {
      const bool lasts = &values == &graph.parameters && IsFixed(value);
      views.push_back(
          assembler.Allocate(value, options.io_in_arena && !lasts ? Buffer::kArena : Buffer::kCaller));
      buffers.push_back(views.back().buffer);
    }
    return views;
  };
  Program& program = assembler.program();
  GraphLowering lowering(assembler, options, graph);
  lowering.SetParameters(
      ports(graph.parameters, program.inputs),
      options.io_in_arena ? std::ranges::count_if(graph.parameters, std::not_fn(IsFixed)) : 0);
  program.body = lowering.Into(ports(graph.results, program.outputs));
  return std::move(program);
}

}  // namespace onnxcc
