// The nodes between the variables and the result are visited from last to first. Each passes its adjoint, the
// gradient of the result by its value, on to its inputs: a formula through the derivative by each of its
// loads, scattered back to where the load read. For example:
//
//   y[i] = sum over k of a[i, k] * x[k]   =>   dx[k] = sum over i of a[i, k] * dy[i]
#include "ops/training/gradient.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/rewrite.h"
#include "ops/checks.h"
#include "ops/training/adjoint.h"
#include "ops/training/derivative.h"
#include "ops/training/tape.h"

namespace onnxcc {
namespace {

bool Has(const Values& values, Value value) { return std::ranges::find(values, value) != values.end(); }

Value ZerosLike(Value x) { return Full(x.shape(), Const(x.dtype(), 0)); }

// The nodes that `results` need and that are younger than one of `sources`, oldest first.
std::vector<const Node*> NodesBetween(const Values& sources, Values results) {
  int64_t oldest = INT64_MAX;
  for (const Value source : sources) oldest = std::min(oldest, source.node->serial);
  std::vector<const Node*> nodes;
  absl::flat_hash_set<const Node*> seen;
  while (!results.empty()) {
    const Value value = results.back();
    results.pop_back();
    if (value.node->serial <= oldest || Has(sources, value) || !seen.insert(value.node).second) continue;
    nodes.push_back(value.node);
    results.insert(results.end(), value.node->inputs.begin(), value.node->inputs.end());
  }
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

// What each term of a reduction receives of `adjoint`, as a formula over the axes of the term.
Expr TermAdjoint(const ComputeOp& op, Value total, Value adjoint) {
  const Indices i = Axes(total.shape());
  const auto reduce = [&](Reducer reducer, const Expr& term) {
    return Reduce(reducer, total.shape(), op.window, [&](const Indices&, const Indices&) { return term; });
  };
  if (op.reducer == Reducer::kSum) return adjoint(i);
  if (op.reducer == Reducer::kProduct) {
    const Expr zero = Eq(op.term, 0);
    const Expr other_zeros = reduce(Reducer::kSum, Cast(DType::kI32, zero))(i) - Cast(DType::kI32, zero);
    const Expr factor = Select(zero, 1, op.term);
    return Select(Eq(other_zeros, 0), adjoint(i) * reduce(Reducer::kProduct, factor)(i) / factor, 0);
  }
  // Terms that tie for an extreme share its adjoint.
  const Expr wins = Eq(op.term, total(i));
  return Select(wins, (adjoint / reduce(Reducer::kSum, Cast(total.dtype(), wins)))(i), 0);
}

// A refusal that names its node already.
class NoGradient : public Error {
 public:
  NoGradient(const Origins& origins, std::string_view reason)
      : Error(Fault::kUnsupported,
              Cat("cannot differentiate ",
                  Join(origins, ", ", [](const Origin& o) { return Cat(o.type, " '", o.name, "'"); }), ": ",
                  reason)) {}
};

class Backward {
 public:
  // `seeds` are the adjoints of `results`, or undefined.
  Backward(const Values& results, const Values& seeds, const Values& variables)
      : variables_(variables), varied_(variables.begin(), variables.end()) {
    const std::vector<const Node*> nodes = NodesBetween(variables, results);
    for (const Node* node : nodes) MarkVaried(*node);
    for (size_t k = 0; k < results.size(); ++k) {
      if (seeds[k].defined()) Add(results[k], seeds[k]);
    }
    for (size_t k = nodes.size(); k-- > 0;) Visit(*nodes[k]);
  }

  Values Gradients() const {
    Values gradients;
    for (const Value x : variables_) gradients.push_back(AdjointOf(x));
    return gradients;
  }

 private:
  bool Varies(Value x) const { return IsFloat(x.dtype()) && varied_.contains(x); }

  Value AdjointOf(Value x) const { return adjoints_.contains(x) ? adjoints_.at(x) : ZerosLike(x); }

  // Those of `values` that depend on a variable, each listed once.
  Values Varying(const Values& values) const {
    Values varying;
    for (const Value x : values) {
      if (Varies(x) && !Has(varying, x)) varying.push_back(x);
    }
    return varying;
  }

  void MarkVaried(const Node& node) {
    if (Varying(node.inputs).empty()) return;
    // Its derivative is zero, which would stop all learning in silence.
    if (std::ranges::any_of(ExpressionsOf(node), [](const Expr& e) { return e.Contains(Op::kQuantize); })) {
      throw NoGradient(node.origins, "it rounds to a quantised type; use the float model");
    }
    for (const Value value : node.values()) varied_.insert(value);
  }

  void Add(Value x, Value share) {
    if (!Varies(x)) return;
    const auto [entry, added] = adjoints_.try_emplace(x, share);
    if (!added) entry->second = entry->second + share;
  }

  // A load at a loop's counter reaches one slice, and only that slice of the adjoint changes.
  void AddThroughLoad(const Expr& load, const Shape& domain, const Expr& share) {
    const Value x = load.tensor();
    Shape shape = x.shape();
    Indices indices = load.operands();
    Indices corner(x.rank(), 0);
    for (int k = 0; k < x.rank(); ++k) {
      if (indices[k].Contains(Op::kAxis) || !indices[k].Contains(Op::kSymbol)) continue;
      std::swap(corner[k], indices[k]);
      shape[k] = 1;
    }
    const Value slice = ScatterSum(shape, domain, indices, share);
    if (indices == load.operands()) return Add(x, slice);
    adjoints_[x] = Update(AdjointOf(x), shape, [&](Indices at) {
      const Expr element = slice(at);
      for (int k = 0; k < x.rank(); ++k) at[k] = at[k] + corner[k];
      return Write{at, State(x.dtype(), at) + element};
    });
  }

  void AddAll(const Values& values, const Values& shares) {
    for (size_t k = 0; k < values.size(); ++k) Add(values[k], shares[k]);
  }

  void Visit(const Node& node) {
    Values adjoints;
    for (const Value value : node.values()) {
      adjoints.push_back(adjoints_.contains(value) && !Has(variables_, value) ? adjoints_.at(value)
                                                                              : Value());
    }
    if (std::ranges::none_of(adjoints, &Value::defined)) return;
    Origins origins = node.origins;
    for (Origin& origin : origins) origin.type += "Grad";
    const OriginScope scope(origins);
    try {
      std::visit([&](const auto& op) { Through(op, node, adjoints); }, node.kind);
    } catch (const NoGradient&) {
      throw;
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported) throw;
      throw NoGradient(node.origins, error.what());
    }
  }

  // Passes `seed`, the adjoint of `formula` at each point of `domain`, to the tensors that it loads. `stored`
  // is a load of the formula's value, if that is kept.
  void ThroughLoads(const Expr& formula, const Shape& domain, const Expr& seed, const Expr& stored = {}) {
    for (const Expr& load : Collect(formula, Op::kLoad)) {
      if (!Varies(load.tensor())) continue;
      Expr share = Derivative(formula, load, seed);
      if (!share.defined()) continue;
      if (stored.defined()) share = Substitute(share, {formula}, {stored});
      AddThroughLoad(load, domain, share);
    }
  }

  void Through(const ComputeOp& op, const Node& node, const Values& adjoints) {
    const Shape& shape = node.types[0].shape;
    const Indices i = Axes(shape);
    Value adjoint = adjoints[0];
    if (!op.term.defined()) return ThroughLoads(op.result, shape, adjoint(i), node.value()(i));
    Value total = node.value();
    if (const Expr accumulator = Accumulator(op.term.dtype()); op.result != accumulator) {
      total = Compute(shape, {accumulator, op.term, op.window, op.reducer});
      const Expr epilogue = Substitute(op.result, {accumulator}, {total(i)});
      ThroughLoads(epilogue, shape, adjoint(i));
      if (!IsFloat(total.dtype())) return;
      const Expr share = Derivative(epilogue, total(i), adjoint(i));
      if (!share.defined()) return;
      adjoint = Compute(shape, ComputeOp{share});
    }
    ThroughLoads(op.term, Joined(shape, op.window), TermAdjoint(op, total, adjoint));
  }

  void Through(const ReshapeOp& /*op*/, const Node& node, const Values& adjoints) {
    Add(node.inputs[0], Reshape(adjoints[0], node.inputs[0].shape()));
  }

  void Through(const ConcatOp& op, const Node& node, const Values& adjoints) {
    Expr start = 0;
    for (const Value part : node.inputs) {
      Add(part, Slice(adjoints[0], op.axis, start, part.dim(op.axis)));
      start = start + part.dim(op.axis);
    }
  }

  void Through(const CheckOp& op, const Node& node, const Values& adjoints) {
    Add(node.inputs[0], Checked(adjoints[0], node.inputs[1](), op.error));
  }

  void Through(const UpdateOp& op, const Node& node, const Values& adjoints) {
    const Value adjoint = adjoints[0];
    const Exprs reads = Collect(op.value, Op::kState);
    Exprs places = Joined(op.indices, {op.guard});
    for (const Expr& read : reads) places = Joined(places, read.operands());
    if (std::ranges::any_of(places, [](const Expr& e) { return e.Contains(Op::kState); })) {
      Unsupported("its indices depend on what it has written");
    }
    // What the update read is always recorded. A record that no derivative uses is dropped as dead code.
    const Indices i = Axes(op.domain);
    Exprs recorded;
    for (const Value tape : RecordReads(op, node.inputs[0], reads)) recorded.push_back(tape(i));
    const Expr value = Substitute(op.value, reads, recorded);
    const Expr one = Const(adjoint.dtype(), 1);
    Exprs slopes;
    for (const Expr& read : recorded) {
      const Expr slope = Derivative(value, read, one);
      slopes.push_back(slope.defined() ? slope : Const(adjoint.dtype(), 0));
    }

    const auto is_index = [&](const Expr& axis) {
      return axis == 0 || std::ranges::count(op.indices, axis) > 0;
    };
    Expr seed = adjoint(op.indices);
    if (reads == Exprs{State(adjoint.dtype(), op.indices)} && slopes[0] == one) {
      Add(node.inputs[0], adjoint);  // It only adds.
    } else if (reads.empty() && std::ranges::all_of(i, is_index)) {
      // It writes no element twice.
      Add(node.inputs[0], Update(adjoint, op.domain, [&](const Indices&) {
            return Write{op.indices, 0, op.guard};
          }));
    } else {
      const UndoneWrites undone = UndoWrites(op, reads, slopes, adjoint);
      Add(node.inputs[0], undone.initial);
      seed = undone.written(i);
    }
    ThroughLoads(value, op.domain, Select(op.guard, seed, 0));
  }

  // The branch that was taken runs again, followed by its backward pass.
  void Through(const IfOp& op, const Node& node, const Values& adjoints) {
    const Values arguments = Part(node.inputs, 1);
    const Values varying = Varying(arguments);
    const auto backward = [&](const Graph& branch) {
      return [&] { return Backward(Inline(branch, arguments), adjoints, varying).Gradients(); };
    };
    AddAll(varying, If(node.inputs[0], backward(op.then_branch), backward(op.else_branch)));
  }

  // The loop runs again to record what each trip starts from. A second loop takes the trips from last to
  // first, each followed by its backward pass, and carries the adjoints of the carried and of the fixed
  // tensors.
  void Through(const LoopOp& op, const Node& node, const Values& adjoints) {
    const size_t count = adjoints.size();
    const Values fixed = Part(node.inputs, count);
    const Values varying = Varying(fixed);
    const RecordedTrips trips = RecordTrips(op, node.inputs);
    Values initial;
    for (size_t k = 0; k < count; ++k)
      initial.push_back(adjoints[k].defined() ? adjoints[k] : ZerosLike(node.inputs[k]));
    for (const Value x : varying) initial.push_back(ZerosLike(x));
    const Values last = Loop(trips.count, initial, [&](const Expr& step, const Values& carried) {
      const Expr trip = trips.count - 1 - step;
      Values before;
      for (const Value tape : trips.tapes) before.push_back(Pick(tape, 0, trip));
      const Values after = RunTrip(op, trip, Joined(before, fixed));
      // As results, the fixed tensors start from what the later trips gave them.
      return Backward(Joined(after, varying), carried, Joined(before, varying)).Gradients();
    });
    AddAll(Joined(Part(node.inputs, 0, count), varying), last);
  }

  // Parameters, constants, sizes and sorts are never visited, which leaves calls.
  void Through(const auto& /*op*/, const Node& node, const Values& adjoints) {
    if (!IsVariable(node.value())) Unsupported("it calls outside code");
    Add(node.inputs[0], adjoints[0]);
  }

  Values variables_;
  absl::flat_hash_set<Value> varied_;
  absl::flat_hash_map<Value, Value> adjoints_;
};

}  // namespace

// A call of no function: nothing can see through it.
Value Variable(Value x) { return AddNode(CallOp{}, {x}, {TypeOf(x)}).value(); }

bool IsVariable(Value x) { return x.node->As<CallOp>() != nullptr && x.node->As<CallOp>()->function.empty(); }

Graph WithoutVariables(const Graph& graph) {
  return Rewrite(graph, [](const Node& node, const Node&) -> std::optional<Values> {
    if (!IsVariable(node.value())) return std::nullopt;
    // Formulas would take in the elements of a constant, and it may yet be replaced.
    return ConstantOf(node.inputs[0]) ? AddNode(ReshapeOp{}, node.inputs, node.types).values() : node.inputs;
  });
}

Values Gradients(Value y, const Values& variables) {
  for (const Value x : Joined({y}, variables)) {
    if (!IsFloat(x.dtype())) Unsupported("gradients need floating-point tensors, not ", x.dtype());
  }
  return Backward({y}, {Full(y.shape(), Const(y.dtype(), 1))}, variables).Gradients();
}

Values Recomputed(const Values& values, const Values& from, const Values& to) {
  absl::flat_hash_map<Value, Value> changed;
  const auto mapped = [&](Values list) {
    for (Value& value : list) value = changed.contains(value) ? changed.at(value) : value;
    return list;
  };
  for (size_t k = 0; k < from.size(); ++k) changed.emplace(from[k], to[k]);
  for (const Node* node : NodesBetween(from, values)) {
    const Values inputs = mapped(node->inputs);
    if (inputs == node->inputs) continue;
    // No input leads to the node that defines a size, so it would keep its old value.
    if (!FreeSymbols(*node).empty()) Unsupported("run-time sizes cannot be computed again for other inputs");
    for (const Value value : WithInputs(*node, inputs).values())
      changed.emplace(node->value(value.result), value);
  }
  return mapped(values);
}

}  // namespace onnxcc
