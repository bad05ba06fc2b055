// Writes the nodes of a Graph in order. A Compute becomes its reduction, as a Conv, a MatMul or a Reduce
// operator, followed by its epilogue as elementwise operators:
//
//   %y = reduce sum [8] %x[i0, i2] * %w[i2, i1] then max(0.0, acc)      becomes      Relu(MatMul(x, w))
//
// A loop is written once for each trip, with its counter replaced by the trip's number.
#include "export/export.h"

#include <algorithm>
#include <array>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "export/formula.h"
#include "import/blockers.h"
#include "import/onnx/export.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// The first opset in which QuantizeLinear and DequantizeLinear take 16 and 4 bits.
constexpr int64_t kOpset = 21;
constexpr int64_t kIrVersion = 10;

Ints DimsOf(const Shape& shape) {
  const std::optional<Ints> dims = StaticDims(shape);
  if (!dims) Unsupported("its shape ", ShapeText(shape), " is not fixed");
  return *dims;
}

class GraphWriter {
 public:
  explicit GraphWriter(OnnxWriter& writer) : writer_(writer) {}

  std::vector<Named> Write(const Graph& graph, const std::vector<Named>& arguments) {
    for (size_t k = 0; k < arguments.size(); ++k) tensors_[graph.parameters[k]] = arguments[k];
    for (const auto& node : graph.nodes) {
      if (node->As<ParameterOp>() || node->As<ConstantOp>()) continue;
      if (!node->origins.empty()) writer_.BeginLayer(node->origins.back().name);
      const std::vector<Named> results = InContext(
          node->origins.empty() ? "a node" : Cat(node->origins.back()), [&] { return WriteNode(*node); });
      for (int k = 0; k < std::ssize(results); ++k) tensors_[node->value(k)] = results[k];
    }
    return NamesOf(graph.results);
  }

 private:
  std::vector<Named> NamesOf(const Values& values) {
    std::vector<Named> names;
    for (const Value value : values) {
      if (ConstantOf(value)) tensors_[value] = writer_.Initializer(*ConstantOf(value));
      names.push_back(tensors_.at(value));
    }
    return names;
  }

  // `e` in the present trip of each loop. The constants that it still needs as tensors get their names.
  Expr InThisTrip(const Expr& e) {
    const Expr own = Substitute(e, counters_, trips_);
    for (const Expr& load : own.defined() ? Collect(own, Op::kLoad) : Exprs()) {
      if (!IsConstantFormula(load)) NamesOf({load.tensor()});
    }
    return own;
  }

  std::vector<Named> WriteNode(const Node& node) {
    if (const auto* loop = node.As<LoopOp>()) return Unrolled(*loop, NamesOf(node.inputs));
    if (const auto* op = node.As<ComputeOp>())
      return {
          WriteCompute(node.value().shape(), MapFormula(*op, [&](const Expr& e) { return InThisTrip(e); }))};
    if (const auto* op = node.As<UpdateOp>()) return {WriteUpdate(node.inputs[0], *op)};
    if (node.As<CheckOp>()) return NamesOf({node.inputs[0]});
    if (!IsView(node)) Unsupported("it sorts, branches or has a size that depends on the data");
    const Ints dims = DimsOf(node.value().shape());
    const std::vector<Named> parts = NamesOf(node.inputs);
    const auto* concat = node.As<ConcatOp>();
    return {concat ? writer_.Add("Concat", parts, dims, {{"axis", int64_t{concat->axis}}})
                   : writer_.Reshaped(parts[0], dims)};
  }

  std::vector<Named> Unrolled(const LoopOp& loop, std::vector<Named> arguments) {
    if (loop.conditional || !loop.trips.AsInt()) Unsupported("the number of its steps is not fixed");
    counters_.push_back(loop.counter);
    for (int64_t trip = 0; trip < loop.trips.payload(); ++trip) {
      trips_.emplace_back(trip);
      std::ranges::copy(Write(loop.body, arguments), arguments.begin());
      trips_.pop_back();
    }
    counters_.pop_back();
    arguments.resize(loop.body.results.size());
    return arguments;
  }

  Named WriteCompute(const Shape& shape, const ComputeOp& op) {
    const Ints dims = DimsOf(shape);
    FormulaWriter epilogue(writer_, tensors_, Axes(shape));
    if (op.term.defined()) epilogue.Bind(Accumulator(op.term.dtype()), WriteReduction(shape, op));
    return writer_.Expanded(epilogue.Write(op.result), dims);
  }

  Named WriteReduction(const Shape& shape, const ComputeOp& op) {
    const Shape domain = Joined(shape, op.window);
    const int64_t rank = std::ssize(DimsOf(domain));
    if (FactorsOf(op)) return WriteProduct(writer_, tensors_, shape, op);
    constexpr std::array kNames = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"};
    const Named terms = FormulaWriter(writer_, tensors_, Axes(domain)).WriteInFull(op.term);
    return writer_.Add(kNames[static_cast<size_t>(op.reducer)],
                       {terms, writer_.List(Iota(std::ssize(shape), rank))}, DimsOf(shape),
                       {{"keepdims", int64_t{0}}});
  }

  // Only writes whose places are known, such as those of a recurrent layer's sequence.
  Named WriteUpdate(Value initial, const UpdateOp& op) {
    const Shape& shape = initial.shape();
    const Expr writes = InThisTrip(op.guard && InBounds(op.indices, shape));
    const Expr position = InThisTrip(Flatten(op.indices, shape));
    Named state = NamesOf({initial})[0];
    if (writes.AsInt() == 0) return state;
    if (!Proven(writes) || !IsConstantFormula(position) || op.value.Contains(Op::kState))
      Unsupported("its writes depend on the data or on each other");
    const Indices axes = Axes(op.domain);
    const int64_t count = ElementCount(DimsOf(op.domain));
    const Named values = FormulaWriter(writer_, tensors_, axes).WriteInFull(InThisTrip(op.value));
    const Named places = writer_.Initializer(TableOver(position, axes).Reshaped({count, 1}));
    const Named flat = writer_.Reshaped(state, {ElementCount(state.dims)});
    return writer_.Reshaped(
        writer_.Add("ScatterND", {flat, places, writer_.Reshaped(values, {count})}, flat.dims), state.dims);
  }

  OnnxWriter& writer_;
  NamedValues tensors_;
  // The counters of the loops that are being unrolled, and their present values.
  Exprs counters_;
  Exprs trips_;
};

}  // namespace

std::string ExportOnnx(const Model& model) {
  std::set<std::string> names;
  for (const auto* ports : {&model.inputs, &model.outputs}) {
    for (const Port& port : *ports) names.insert(port.name);
  }
  OnnxWriter writer(names);
  SourceGraph& graph = writer.graph();
  std::vector<Named> arguments;
  for (const Value parameter : model.graph.parameters) {
    const std::string& name = model.inputs[arguments.size()].name;
    arguments.push_back(
        {name, InContext(Cat("input '", name, "'"), [&] { return DimsOf(parameter.shape()); })});
    graph.inputs.push_back(Declare(name, TypeOf(parameter)));
  }
  for (const Named& result : GraphWriter(writer).Write(model.graph, arguments)) {
    const size_t k = graph.outputs.size();
    const std::string& name = model.outputs[k].name;
    graph.outputs.push_back(Declare(name, TypeOf(model.graph.results[k])));
    if (name != result.name)
      graph.nodes.push_back({.name = name, .type = "Identity", .inputs = {result.name}, .outputs = {name}});
  }
  return Serialize({.graph = std::move(graph), .opsets = {{"", kOpset}}, .ir_version = kIrVersion},
                   "quantized");
}

}  // namespace onnxcc
