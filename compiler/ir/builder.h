// Building graphs. The functions here append to the innermost GraphBuilder of the thread, so that a formula
// needs no context argument. A product of two matrices is
//
//   const GraphBuilder builder;
//   const Value a = Parameter({DType::kF32, {2, 3}});
//   const Value b = Parameter({DType::kF32, {3, 4}});
//   const Value c = Sum({2, 4}, {3}, [&](auto i, auto r) { return a(i[0], r[0]) * b(r[0], i[1]); });
//   const Graph graph = builder.Finish({c});
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ir/graph.h"
#include "ir/shape.h"

namespace onnxcc {

class GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder();

  static GraphBuilder& Current();
  void Append(std::shared_ptr<const Node> node);
  // The graph of the nodes that `results` need, and of all parameters. Nodes that it leaves out stay alive
  // as long as the builder.
  Graph Finish(Values results) const;
  // All nodes that were appended, the dead ones too.
  const Graph& everything() const { return graph_; }

 private:
  Graph graph_;
  GraphBuilder* outer_;
};

// Names where the nodes built during its lifetime come from.
class OriginScope {
 public:
  explicit OriginScope(Origins origins);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  Origins outer_;
};

// Appends any node. Tensors that its formulas load are added to `inputs`. A copy names its `original`.
const Node& AddNode(Node::Kind kind, Values inputs, std::vector<TensorType> types,
                    const Node* original = nullptr);

Value Parameter(TensorType type);
Value Constant(Tensor tensor);

using Formula = std::function<Expr(const Indices& i)>;
using Term = std::function<Expr(const Indices& i, const Indices& r)>;

// out[i] = formula(i). A formula of type kIndex gives an i64 tensor.
Value Compute(const Shape& shape, const Formula& formula);
Value Compute(const Shape& shape, ComputeOp op, const Node* original = nullptr);
// out[i] = term(i, r) reduced over all r in `window`, in any order. Narrow floats accumulate in f32.
Value Reduce(Reducer reducer, const Shape& shape, const Shape& window, const Term& term);
inline Value Sum(const Shape& shape, const Shape& window, const Term& term) {
  return Reduce(Reducer::kSum, shape, window, term);
}

// Refuses static shapes of another size. Where only the run can tell, it is checked there.
Value Reshape(Value x, const Shape& shape);
// Refuses parts whose types or other dimensions differ.
Value Concat(const Values& parts, int64_t axis);

struct Write {
  Indices indices;
  Expr value;
  Expr guard = Bool(true);
};
// See UpdateOp. In `write`, State(initial.dtype(), indices) reads the tensor as written so far.
Value Update(Value initial, const Shape& domain, const std::function<Write(const Indices& i)>& write);

// Replaces each element of `start`, an unsigned position, by next(i, position) for as long as it is below
// `limit`. The caller promises that this takes at most `most_steps`, that `next` is greater than a position
// below the limit, and that it is 0 at the limit. The generated code then needs no counter, and may overlap
// several walks.
Value Walk(Value start, int64_t limit, int64_t most_steps,
           const std::function<Expr(const Indices& i, const Expr& position)>& next);

// Turns an integer computed from the data into a dimension. Outside `range` the run stops.
Expr RunTimeSize(const Expr& size, Interval range, const std::string& name = "n");
// `x`, but the run stops with `error` unless `condition` holds. The condition uses no axis.
Value Checked(Value x, const Expr& condition, RunError error);

// The bodies below may use any outer value, which is then captured. What they return must have the same
// types in both branches, or the types of `initial`, and no dimension that is defined inside.
Values If(Value condition, const std::function<Values()>& then_branch,
          const std::function<Values()>& else_branch);
using LoopBody = std::function<Values(const Expr& counter, const Values& carried)>;
Values Loop(const Expr& trips, const Values& initial, const LoopBody& body);
// A loop that also ends once initial[0], a bool scalar, has become false.
Values While(const Expr& most_trips, const Values& initial, const LoopBody& body);

// These take open graphs, whose nodes still read outer values, and close them over what they capture. They
// serve callers that must see a body before they can choose its results. The parameters of an open loop body
// are its carried tensors.
Values If(Value condition, const Graph& then_branch, const Graph& else_branch);
Values Loop(LoopOp open_loop, const Values& initial);

}  // namespace onnxcc
