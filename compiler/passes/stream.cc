// A tensor slides if what it holds at one call is what it held at the call before, moved along one axis, plus
// a few fresh frames at the end. The streamed input slides, and so does a formula that does the same at every
// position of tensors that slide. Only its fresh frames are computed, and those of its older frames that a
// reader still reaches are kept as state:
//
//   %y[30] = sum [3] %x[i0 + i1]    with a hop of 1    %line[3] = concat(%history[2], %x[1])
//                                                      %y[1] = sum [3] %line[i0 + i1]
//                                                      %next_history[2] = %line[i0 + 1]
//
// Any other reader, such as a final pool or dense layer, is computed whole from the kept frames.
#include "passes/stream.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "analysis/views.h"
#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/passes.h"
#include "passes/quantize.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// How a tensor slides. A frame is one position along `axis`, of which the window has `length`.
struct Sliding {
  int64_t axis;
  int64_t length;
  int64_t fresh;                // The frames at the end that each call adds.
  int64_t first_read = length;  // The oldest frame that any reader reaches.

  int64_t first_fresh() const { return length - fresh; }
  int64_t history() const { return std::max<int64_t>(first_fresh() - first_read, 0); }
};

int64_t LengthOf(const Expr& axis) { return axis.range().max + 1; }

// An average pool divides by a table of its windows' sizes. Where that is the same all along an axis, it
// should not seem to depend on the position.
Expr WithoutUnusedIndices(const Expr& e) {
  if (!e.Is(Op::kLoad) || !IsConstantFormula(e)) return e;
  Expr load = e;
  for (const Expr& axis : Collect(e, Op::kAxis)) {
    const Expr first = Substitute(load, {axis}, {0});
    if (Proven(Compacted(Eq(load, first)))) load = first;
  }
  return load;
}

// Each layer as one formula over the positions that matter, with its channels last.
Graph AsLayers(const Graph& graph) {
  const Graph fused = Fuse(ChooseLayouts(HoistQuantize(Simplified(graph))));
  const Graph spelled = Rewrite(fused, [](const Node& node, const Node&) -> std::optional<Values> {
    if (!IsView(node) || !StaticDims(node.value().shape()) || !StaticDims(node.inputs[0].shape()))
      return std::nullopt;
    return Values{SpelledOut(node)};
  });
  return Rewrite(CropToWhatIsRead(spelled), [](const Node& node, const Node&) -> std::optional<Values> {
    if (!node.As<ComputeOp>()) return std::nullopt;
    ComputeOp op = *node.As<ComputeOp>();
    op.result = Transform(op.result, WithoutUnusedIndices);
    return Values{Compute(node.value().shape(), op)};
  });
}

// Finds the tensors that slide, and how far back each is read.
class SlidingAnalysis {
 public:
  SlidingAnalysis(const Graph& graph, absl::flat_hash_map<Value, Sliding> inputs, Strings& notes)
      : sliding_(std::move(inputs)),
        varying_(graph.parameters.begin(), graph.parameters.end()),
        notes_(notes) {
    for (const auto& node : graph.nodes) Visit(*node);
    std::ranges::for_each(graph.results, [&](Value result) { ReadWhole(result); });
  }

  const Sliding* Of(Value tensor) const {
    const auto found = sliding_.find(tensor);
    return found == sliding_.end() ? nullptr : &found->second;
  }

  // The formula of a Compute over the positions that one call computes.
  ComputeOp FreshFormula(const Node& node) const {
    const Sliding* own = Of(node.value());
    if (!own) return *node.As<ComputeOp>();
    const Expr fresh = Axis(static_cast<int>(own->axis), own->fresh) + own->first_fresh();
    return MapFormula(*node.As<ComputeOp>(), [&](const Expr& e) {
      return Substitute(e, {Axes(node.value().shape())[own->axis]}, {fresh});
    });
  }

 private:
  Expr FrameOf(const Expr& load) const { return load.operand(Of(load.tensor())->axis); }

  void ReadWhole(Value tensor) {
    if (Of(tensor)) sliding_.at(tensor).first_read = 0;
  }

  void Visit(const Node& node) {
    if (std::ranges::none_of(node.inputs, [&](Value input) { return varying_.contains(input); })) return;
    for (const Value value : node.values()) varying_.insert(value);
    if (std::ranges::none_of(node.inputs, [&](Value input) { return Of(input); })) return;
    if (!node.As<ComputeOp>()) {
      std::ranges::for_each(node.inputs, [&](Value input) { ReadWhole(input); });
      return NoteWhole(node);
    }
    if (const std::optional<Sliding> own = HowItSlides(node)) sliding_.emplace(node.value(), *own);
    for (const Expr& load : LoadsOf(FreshFormula(node))) {
      if (!Of(load.tensor())) continue;
      int64_t& first_read = sliding_.at(load.tensor()).first_read;
      first_read = std::clamp<int64_t>(FrameOf(load).range().min, 0, first_read);
    }
  }

  void NoteWhole(const Node& node) {
    AddNew(notes_,
           {Cat("--stream: ", LayerName(node),
                " needs its whole window, so it and the layers after it are computed again at each hop")});
  }

  // Nothing, if each call has to compute all of the node.
  std::optional<Sliding> HowItSlides(const Node& node) {
    const ComputeOp& op = *node.As<ComputeOp>();
    const Indices axes = Axes(node.value().shape());
    Exprs loads = LoadsOf(op);
    std::erase_if(loads, [&](const Expr& load) { return !Of(load.tensor()); });
    const Indices along = AxesUsed(FrameOf(loads[0]), axes);
    const std::optional<int64_t> fresh = along.size() == 1 ? FreshFrames(node, along[0]) : std::nullopt;
    if (!fresh) {
      // A final pool or dense layer is meant to read the window, and a Flatten before it costs nothing.
      if (!along.empty() && (op.term.defined() || !op.result.Is(Op::kLoad))) NoteWhole(node);
      return std::nullopt;
    }
    const Sliding own{along[0].payload(), LengthOf(along[0]), *fresh};
    if (own.fresh >= own.length) return std::nullopt;
    ExpectNoEdges(node, along[0], loads);
    return own;
  }

  // By how many positions a hop moves the result along `axis`. Nothing, if it changes in another way too.
  std::optional<int64_t> FreshFrames(const Node& node, const Expr& axis) const {
    if (!StaticDims(ExtentsOf({axis}))) return std::nullopt;
    // For each operand that slides, its fresh frames and the stride at which it is read.
    std::vector<std::pair<int64_t, int64_t>> moves;
    for (const Expr& load : LoadsOf(*node.As<ComputeOp>())) {
      const Sliding* operand = Of(load.tensor());
      if (!operand && (varying_.contains(load.tensor()) || Uses(load, axis))) return std::nullopt;
      if (!operand) continue;
      const int64_t stride = Coefficient(FrameOf(load), axis).value_or(0).AsInt().value_or(0);
      const auto uses_axis = [&](const Expr& index) { return Uses(index, axis); };
      if (stride <= 0 || std::ranges::count_if(load.operands(), uses_axis) > 1) return std::nullopt;
      moves.emplace_back(operand->fresh, stride);
    }
    // All operands must move the result by the same distance.
    for (const auto& [frames, stride] : moves) {
      if (frames * moves[0].second != moves[0].first * stride) return std::nullopt;
    }
    const auto [frames, stride] = moves[0];
    if (frames % stride != 0 && frames / stride < LengthOf(axis)) {
      Unsupported(LayerName(node), " has a stride of ", stride, ", but a hop brings it ", frames,
                  frames == 1 ? " new frame" : " new frames", "\n  choose a hop that is ",
                  stride / std::gcd(frames, stride), " times as long, or a multiple of that");
    }
    return frames / stride;
  }

  // At an edge the window's model sees padding, where a stream has seen real frames.
  void ExpectNoEdges(const Node& node, const Expr& axis, const Exprs& loads) const {
    Exprs elements;
    bool pads = false;
    for (const Expr& load : loads) {
      elements.push_back(Accumulator(load.dtype()));
      pads |= !Interval{0, Of(load.tensor())->length - 1}.Contains(FrameOf(load).range());
    }
    // With stand-ins for the loads, the axis is left only in tests for padding and in counts of real frames.
    const ComputeOp& op = *node.As<ComputeOp>();
    for (const Expr& formula : {op.term, op.result})
      pads |= formula.defined() && Uses(Substitute(formula, loads, elements), axis);
    if (!pads) return;
    Unsupported(LayerName(node),
                " pads the window at its edge, and the outputs depend on the padded frames, so no stream can "
                "equal the window\n  use valid convolutions, or causal ones whose receptive field fits the "
                "window and of which only the last step is read");
  }

  absl::flat_hash_map<Value, Sliding> sliding_;
  absl::flat_hash_set<Value> varying_;  // All that depends on an input.
  Strings& notes_;
};

// Builds the graph of one hop.
class HopBuilder {
 public:
  HopBuilder(const Graph& window, const SlidingAnalysis& analysis, Model& model)
      : window_(window), analysis_(analysis), model_(model) {}

  Graph Build() {
    for (const Value parameter : window_.parameters) {
      const OriginScope origins(parameter.node->origins);
      fresh_[parameter] = Parameter({parameter.dtype(), FreshShape(parameter)});
    }
    for (const auto& node : window_.nodes) {
      const OriginScope origins(node->origins);
      if (!node->As<ParameterOp>()) AddNode(*node);
      for (const Value value : node->values()) KeepHistory(value);
    }
    Values results = Whole(window_.results);
    results.insert(results.end(), next_histories_.begin(), next_histories_.end());
    return builder_.Finish(results);
  }

 private:
  Shape FreshShape(Value tensor) const {
    const Sliding* own = analysis_.Of(tensor);
    return own ? With(tensor.shape(), own->axis, own->fresh) : tensor.shape();
  }

  // A delay line has its frames along the first axis, so that each is one run of memory.
  static Exprs FramesFirst(const Exprs& list, const Sliding& sliding) {
    return Inserted(Without(list, sliding.axis), 0, list[sliding.axis]);
  }

  // An element of a tensor of the window's graph, from the fresh frames or from the delay line.
  Expr ElementAt(Value tensor, const Indices& indices) const {
    const Sliding* own = analysis_.Of(tensor);
    if (!own) return fresh_.at(tensor)(indices);
    const Expr frame = indices[own->axis] - own->first_fresh();
    if (own->history() == 0 || Proven(frame >= 0)) return fresh_.at(tensor)(With(indices, own->axis, frame));
    return lines_.at(tensor)(FramesFirst(With(indices, own->axis, frame + own->history()), *own));
  }

  Values Whole(Values tensors) const {
    for (Value& tensor : tensors) {
      tensor = analysis_.Of(tensor)
                   ? ComputeOrForward(tensor.shape(), {ElementAt(tensor, Axes(tensor.shape()))})
                   : fresh_.at(tensor);
    }
    return tensors;
  }

  void AddNode(const Node& node) {
    if (!node.As<ComputeOp>()) {
      const Node& copy = WithInputs(node, Whole(node.inputs));
      for (int k = 0; k < std::ssize(node.types); ++k) fresh_[node.value(k)] = copy.value(k);
      return;
    }
    const auto redirected = [&](const Expr& formula) {
      Exprs loads = formula.defined() ? Collect(formula, Op::kLoad) : Exprs();
      Exprs elements;
      for (const Expr& load : loads) {
        Indices indices = load.operands();
        for (Expr& index : indices) index = Substitute(index, Part(loads, 0, std::ssize(elements)), elements);
        elements.push_back(ElementAt(load.tensor(), indices));
      }
      return Substitute(formula, loads, elements);
    };
    const Value fresh =
        Compute(FreshShape(node.value()), MapFormula(analysis_.FreshFormula(node), redirected));
    fresh_[node.value()] = fresh;
  }

  // Adds a state for the older frames of `tensor` that a reader reaches, and the delay line that reads it.
  void KeepHistory(Value tensor) {
    const Sliding* own = analysis_.Of(tensor);
    if (!own || own->history() == 0) return;
    const std::string name = Cat("history", next_histories_.size());
    const OriginScope origins({{"", name}});
    const Value fresh = fresh_.at(tensor);
    const Shape shape = FramesFirst(fresh.shape(), *own);
    const Indices i = Axes(shape);
    const Value frames = ComputeOrForward(shape, {fresh(Inserted(Without(i, 0), own->axis, i[0]))});
    const Value history = Parameter({tensor.dtype(), With(shape, 0, own->history())});
    const Value line = lines_[tensor] = Concat({history, frames}, 0);
    next_histories_.push_back(
        Compute(history.shape(), [&](const Indices& at) { return line(With(at, 0, at[0] + own->fresh)); }));
    model_.states.push_back({model_.inputs.size(), model_.outputs.size()});
    model_.inputs.push_back({name, "It holds the earlier frames that a layer still needs."});
    model_.outputs.push_back({"next_" + name});
  }

  const Graph& window_;
  const SlidingAnalysis& analysis_;
  Model& model_;
  GraphBuilder builder_;
  // The fresh frames of a tensor that slides, and all of any other.
  absl::flat_hash_map<Value, Value> fresh_;
  // The delay line of a tensor: its history and its fresh frames together.
  absl::flat_hash_map<Value, Value> lines_;
  Values next_histories_;
};

}  // namespace

int64_t AxisOf(const Stream& stream, Value input) {
  return stream.axis + (stream.axis < 0 ? input.rank() : 0);
}

size_t PortOf(const Model& model, const Stream& stream) {
  const size_t port = model.InputNamed(stream.input);
  const Value input = model.graph.parameters[port];
  const int64_t axis = AxisOf(stream, input);
  if (axis < 0 || axis >= input.rank())
    Fail(Fault::kUsage, "'", stream.input, "' is ", TypeOf(input), ", which has no axis ", stream.axis);
  if (!StaticDims(input.shape()))
    Unsupported("'", stream.input, "' is ", TypeOf(input), "\n  fix its dimensions with --dim or --shape");
  if (stream.hop > input.dim(axis).payload()) {
    Fail(Fault::kUsage, "a hop of ", stream.hop, " is longer than the window: '", stream.input, "' is ",
         TypeOf(input));
  }
  return port;
}

Model Streamed(Model model, const std::vector<Stream>& streams, Strings& notes) {
  const Graph window = AsLayers(model.graph);
  absl::flat_hash_map<Value, Sliding> inputs;
  for (const Stream& stream : streams) {
    const size_t port = PortOf(model, stream);
    const Value input = window.parameters[port];
    const int64_t axis = AxisOf(stream, input);
    const int64_t length = input.dim(axis).payload();
    inputs.emplace(input, Sliding{axis, length, stream.hop});
    model.inputs[port].note += Cat("Each call takes the next ", stream.hop, " of a window's ", length,
                                   " frames along axis ", axis, ". ");
  }
  const SlidingAnalysis analysis(window, std::move(inputs), notes);
  const auto saves_work = [&](const auto& node) {
    return MacsOf(*node) > 0 && RegionsOf(*node).empty() && analysis.Of(node->value());
  };
  if (MacsOf(window) > 0 && std::ranges::none_of(window.nodes, saves_work))
    notes.emplace_back("--stream: no product slides along this axis, so a hop costs as much as a window");
  model.graph = HopBuilder(window, analysis, model).Build();
  return model;
}

}  // namespace onnxcc
