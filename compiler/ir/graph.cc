#include "ir/graph.h"

#include <algorithm>
#include <ostream>

#include "ir/shape.h"
#include "support/error.h"
#include "support/text.h"

namespace onnxcc {

DType Value::dtype() const { return node->types[result].dtype; }
const Shape& Value::shape() const { return node->types[result].shape; }
int Value::rank() const { return static_cast<int>(shape().size()); }

Expr Value::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank())
    Invalid("a tensor of shape ", ShapeText(shape()), " has no axis ", axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Values Node::values() const {
  Values all;
  for (int result = 0; result < std::ssize(types); ++result) all.push_back(value(result));
  return all;
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  return out << type.dtype << ShapeText(type.shape);
}

std::ostream& operator<<(std::ostream& out, const Origin& origin) {
  return origin.name.empty() ? out << origin.type : out << origin.type << " '" << origin.name << "'";
}

TensorType TypeOf(Value value) { return value.node->types[value.result]; }

std::vector<TensorType> TypesOf(const Values& values) {
  std::vector<TensorType> types;
  for (Value value : values) types.push_back(TypeOf(value));
  return types;
}

std::string LayerName(const Node& node) {
  Origins layers = node.origins;
  std::erase_if(layers, [](const Origin& origin) {
    return origin.type.empty() || origin.type == "Input" || origin.type.ends_with("uantizeLinear");
  });
  return layers.empty() ? "a layer" : Join(layers);
}

const Tensor* ConstantOf(Value value) {
  const auto* constant = value.node->As<ConstantOp>();
  return constant ? &constant->tensor : nullptr;
}

int64_t CapacityBytes(Value value) {
  return ByteSize(value.dtype(), ElementCount(Capacities(value.shape())));
}

Exprs ExpressionsOf(const Node& node) {
  Exprs all;
  if (const auto* compute = node.As<ComputeOp>()) {
    all = compute->window;
    if (compute->term.defined()) all.push_back(compute->term);
    all.push_back(compute->result);
  } else if (const auto* update = node.As<UpdateOp>()) {
    all = Joined(Joined(update->domain, update->indices), {update->value, update->guard});
  } else if (const auto* loop = node.As<LoopOp>()) {
    all = {loop->trips};
  }
  for (const TensorType& type : node.types) all = Joined(std::move(all), type.shape);
  return all;
}

bool ReadsInitial(const Node& update) {
  return std::ranges::any_of(Subexpressions(ExpressionsOf(update)),
                             [&](const Expr& e) { return e.tensor() == update.inputs[0]; });
}

std::vector<const Graph*> RegionsOf(const Node& node) {
  if (const auto* branches = node.As<IfOp>()) return {&branches->then_branch, &branches->else_branch};
  if (const auto* loop = node.As<LoopOp>()) return {&loop->body};
  return {};
}

Exprs FreeSymbols(const Node& node) {
  Exprs free;
  Exprs defined;
  const auto use = [&](const Exprs& symbols) {
    for (const Expr& symbol : symbols) {
      if (!std::ranges::count(defined, symbol) && !std::ranges::count(free, symbol)) free.push_back(symbol);
    }
  };
  for (const Expr& e : ExpressionsOf(node)) use(Collect(e, Op::kSymbol));
  for (Value input : node.inputs) {
    for (const Expr& dim : input.shape()) use(Collect(dim, Op::kSymbol));
  }
  if (const auto* loop = node.As<LoopOp>()) defined.push_back(loop->counter);
  for (const Graph* region : RegionsOf(node)) {
    for (const auto& inner : region->nodes) {
      use(FreeSymbols(*inner));
      if (const auto* size = inner->As<SizeOp>()) defined.push_back(size->symbol);
    }
  }
  return free;
}

Expr Identity(Reducer reducer, DType type) {
  if (reducer == Reducer::kMax) return Lowest(type);
  if (reducer == Reducer::kMin) return Highest(type);
  return Const(type, reducer == Reducer::kProduct);
}

Expr Combine(Reducer reducer, const Expr& accumulator, const Expr& term) {
  if (reducer == Reducer::kSum) return accumulator + term;
  if (reducer == Reducer::kProduct) return accumulator * term;
  // A NaN among the terms is passed over.
  return reducer == Reducer::kMax ? Max(term, accumulator) : Min(term, accumulator);
}

}  // namespace onnxcc
