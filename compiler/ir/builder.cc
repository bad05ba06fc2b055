#include "ir/builder.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <atomic>
#include <ranges>

#include "ir/evaluate.h"
#include "support/error.h"

namespace onnxcc {
namespace {

thread_local GraphBuilder* current_builder = nullptr;
thread_local Origins current_origins;

// No tensor holds indices, so they are stored as i64.
Expr Stored(const Expr& e) { return e.dtype() == DType::kIndex ? Cast(DType::kI64, e) : e; }

void CheckShape(const Shape& shape) {
  for (const Expr& dim : shape) {
    ONNXCC_CHECK(dim.dtype() == DType::kIndex && !dim.Contains(Op::kLoad) && !dim.Contains(Op::kAxis), dim);
  }
  ElementCount(Capacities(shape));  // It refuses a shape that is negative or too large.
}

// `x` with dimensions that should equal its own, where only the run can tell.
Value Relabelled(Value x, const Shape& shape, const Expr& fits) {
  if (Proven(fits)) return AddNode(ReshapeOp{}, {x}, {{x.dtype(), shape}}).value();
  // The check comes last and a formula does the copy, so that nothing before it can overrun.
  const Value copy =
      Compute(shape, [&](const Indices& i) { return x(Unflatten(Flatten(i, shape), x.shape())); });
  return Checked(copy, fits, RunError::kShape);
}

}  // namespace

GraphBuilder::GraphBuilder() : outer_(std::exchange(current_builder, this)) {}
GraphBuilder::~GraphBuilder() { current_builder = outer_; }

GraphBuilder& GraphBuilder::Current() {
  ONNXCC_CHECK(current_builder != nullptr);
  return *current_builder;
}

void GraphBuilder::Append(std::shared_ptr<const Node> node) {
  if (node->As<ParameterOp>()) graph_.parameters.push_back(node->value());
  graph_.nodes.push_back(std::move(node));
}

// Liveness goes from the last node to the first. A Size has no result, and is live if its symbol is.
Graph GraphBuilder::Finish(Values results) const {
  Graph graph{graph_.parameters, {}, std::move(results)};
  absl::flat_hash_set<const Node*> live;
  absl::flat_hash_set<Expr> symbols;
  for (Value result : graph.results) live.insert(result.node);
  for (size_t k = graph_.nodes.size(); k-- > 0;) {
    const auto& node = graph_.nodes[k];
    const auto* size = node->As<SizeOp>();
    const bool is_live = size ? symbols.contains(size->symbol) : live.contains(node.get());
    if (!is_live && !node->As<ParameterOp>()) continue;
    graph.nodes.push_back(node);
    for (Value input : node->inputs) live.insert(input.node);
    for (const Expr& symbol : FreeSymbols(*node)) symbols.insert(symbol);
  }
  std::ranges::reverse(graph.nodes);
  // A constant may have been appended more than once.
  absl::flat_hash_set<const Node*> seen;
  std::erase_if(graph.nodes, [&](const auto& node) { return !seen.insert(node.get()).second; });
  return graph;
}

OriginScope::OriginScope(Origins origins) : outer_(std::exchange(current_origins, std::move(origins))) {}
OriginScope::~OriginScope() { current_origins = std::move(outer_); }

const Node& AddNode(Node::Kind kind, Values inputs, std::vector<TensorType> types, const Node* original) {
  static std::atomic<int64_t> count;
  for (const TensorType& type : types) CheckShape(type.shape);
  auto node = std::make_shared<Node>(
      Node{std::move(kind), std::move(inputs), std::move(types), current_origins, ++count});
  node->lineage = original ? original->lineage : node->serial;
  for (const Expr& e : ExpressionsOf(*node)) {
    for (const Expr& load : Collect(e, Op::kLoad)) {
      if (!std::ranges::count(node->inputs, load.tensor())) node->inputs.push_back(load.tensor());
    }
  }
  GraphBuilder::Current().Append(node);
  return *node;
}

Value Parameter(TensorType type) { return AddNode(ParameterOp{}, {}, {std::move(type)}).value(); }

Value Constant(Tensor tensor) {
  TensorType type{tensor.dtype(), ToShape(tensor.dims())};
  return AddNode(ConstantOp{std::move(tensor)}, {}, {std::move(type)}).value();
}

Value Compute(const Shape& shape, const Formula& formula) {
  CheckShape(shape);
  return Compute(shape, ComputeOp{formula(Axes(shape))});
}

Value Compute(const Shape& shape, ComputeOp op, const Node* original) {
  op.result = Stored(op.result);
  if (op.term.defined()) {
    CheckShape(op.window);
    const Expr accumulator = Accumulator(op.term.dtype());
    const Expr count = Product(op.window);
    // A reduction over one term or none, or one that the result ignores, needs no loop.
    if (count == 0 || count == 1 || !Uses(op.result, accumulator)) {
      const Expr reduced = count == 1 ? op.term : Identity(op.reducer, op.term.dtype());
      op = {Substitute(op.result, {accumulator}, {reduced})};
    }
  }
  const DType dtype = op.result.dtype();
  return AddNode(std::move(op), {}, {{dtype, shape}}, original).value();
}

Value Reduce(Reducer reducer, const Shape& shape, const Shape& window, const Term& term) {
  CheckShape(Joined(shape, window));
  const Expr element = Stored(term(Axes(shape), Axes(window, static_cast<int>(shape.size()))));
  const DType wide = ArithmeticType(element.dtype());
  return Compute(shape, {Cast(element.dtype(), Accumulator(wide)), Cast(wide, element), window, reducer});
}

Value Reshape(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  CheckShape(shape);
  const Expr fits = Eq(Product(x.shape()), Product(shape));
  if (Proven(!fits)) Invalid("cannot reshape ", ShapeText(x.shape()), " to ", ShapeText(shape));
  return x.node->As<ReshapeOp>() ? Reshape(x.node->inputs[0], shape) : Relabelled(x, shape, fits);
}

Value Concat(const Values& parts, int64_t axis) {
  if (parts.empty()) Invalid("nothing to concatenate");
  Shape shape = parts[0].shape();
  parts[0].dim(axis);  // It refuses an axis that does not exist.
  if (axis < 0) axis += parts[0].rank();
  shape[axis] = 0;
  Values kept;
  for (Value part : parts) {
    Expr fits = Bool(part.dtype() == parts[0].dtype() && part.rank() == parts[0].rank());
    for (int k = 0; k < part.rank() && !Proven(!fits); ++k) {
      if (k != axis) fits = fits && Eq(part.dim(k), shape[k]);
    }
    if (Proven(!fits)) {
      Invalid("cannot concatenate ", TypeOf(parts[0]), " and ", TypeOf(part), " along axis ", axis);
    }
    const Shape own = With(shape, axis, part.dim(axis));
    shape[axis] = shape[axis] + part.dim(axis);
    if (part.dim(axis) != 0) kept.push_back(own == part.shape() ? part : Relabelled(part, own, fits));
  }
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];
  return AddNode(ConcatOp{static_cast<int>(axis)}, kept, {{parts[0].dtype(), shape}}).value();
}

Value Update(Value initial, const Shape& domain, const std::function<Write(const Indices& i)>& write) {
  CheckShape(domain);
  Write w = write(Axes(domain));
  if (std::ssize(w.indices) != initial.rank())
    Invalid("expected a tensor of rank ", w.indices.size(), ", not ", ShapeText(initial.shape()));
  if (w.value.dtype() == DType::kIndex || w.value.Is(Op::kConst)) w.value = Cast(initial.dtype(), w.value);
  if (w.value.dtype() != initial.dtype())
    Invalid("cannot write ", w.value.dtype(), " into ", initial.dtype());
  for (Expr& index : w.indices) index = Cast(DType::kIndex, index);
  if (Product(domain) == 0) return initial;
  return AddNode(UpdateOp{domain, w.indices, w.value, w.guard}, {initial}, {TypeOf(initial)}).value();
}

Value Walk(Value start, int64_t limit, int64_t most_steps,
           const std::function<Expr(const Indices& i, const Expr& position)>& next) {
  const Shape domain = Joined(start.shape(), {most_steps});
  CheckShape(domain);
  if (Product(domain) == 0) return start;
  const Indices i = Axes(start.shape());
  const Expr position = Cast(DType::kIndex, State(start.dtype(), i));
  const UpdateOp op{domain, i, next(i, Min(position, limit)), position < limit, limit};
  return AddNode(op, {start}, {TypeOf(start)}).value();
}

Expr RunTimeSize(const Expr& size, Interval range, const std::string& name) {
  const Value scalar = Compute({}, ComputeOp{Cast(DType::kI64, size)});
  if (const auto known = TryEvaluate(scalar); known && range.Contains({known->At(0), known->At(0)}))
    return known->At(0);
  Expr symbol = Symbol(name, range);
  AddNode(SizeOp{symbol}, {scalar}, {});
  return symbol;
}

Value Checked(Value x, const Expr& condition, RunError error) {
  if (Proven(condition)) return x;
  const Value holds = Compute({}, ComputeOp{condition});
  if (const auto known = TryEvaluate(holds); known && known->At(0)) return x;
  return AddNode(CheckOp{error}, {x, holds}, {TypeOf(x)}).value();
}

}  // namespace onnxcc
