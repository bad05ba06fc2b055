// An Update can write only one tensor. So that tensor is flattened, the record is put behind its elements,
// and each write becomes several steps along a further axis of the domain. For x[j] *= v[i], they are:
//
//   step 0:  record[i] = x[j]      step 1:  x[j] = x[j] * v[i]
#include "ops/training/tape.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "ops/algebra.h"
#include "ops/form.h"

namespace onnxcc {
namespace {

// The flat position of `at`. An index outside the shape maps to -1, so that it cannot reach the record.
Indices Slot(const Indices& at, const Shape& shape) {
  return {Select(InBounds(at, shape), Flatten(at, shape), -1)};
}

// The elements of `x`, then room for `notes` more.
Value WithRoom(Value x, const Expr& notes) {
  return Concat({Reshape(x, {Product(x.shape())}), Full({notes}, Const(x.dtype(), 0))}, 0);
}

// Does `steps` in turn at each point of the domain of `update`, which it takes in the order of `points`.
Value RunSteps(Value vector, const UpdateOp& update, const Indices& points, const std::vector<Write>& steps) {
  return Update(vector, Joined(update.domain, {steps.size()}), [&](const Indices& i) {
    Expr slot = steps[0].indices[0];
    Expr value = steps[0].value;
    for (size_t k = 1; k < steps.size(); ++k) {
      slot = Select(Eq(i.back(), k), steps[k].indices[0], slot);
      value = Select(Eq(i.back(), k), steps[k].value, value);
    }
    const auto placed = [&](const Expr& e) { return Substitute(e, Axes(update.domain), points); };
    return Write{{placed(slot)}, placed(value), placed(update.guard)};
  });
}

}  // namespace

Values RecordReads(const UpdateOp& update, Value initial, const Exprs& reads) {
  const Shape& shape = initial.shape();
  const Indices i = Axes(update.domain);
  const Expr points = Product(update.domain);
  const auto tape_start = [&](size_t k) { return Product(shape) + points * k; };
  std::vector<Write> steps;
  Exprs flat_reads;
  for (const Expr& read : reads) {
    flat_reads.push_back(State(initial.dtype(), Slot(read.operands(), shape)));
    steps.push_back({{tape_start(steps.size()) + Flatten(i, update.domain)}, flat_reads.back()});
  }
  steps.push_back({Slot(update.indices, shape), Substitute(update.value, reads, flat_reads)});
  const Value end = RunSteps(WithRoom(initial, points * reads.size()), update, i, steps);
  Values tapes;
  for (size_t k = 0; k < reads.size(); ++k)
    tapes.push_back(Reshape(Slice(end, 0, tape_start(k), points), update.domain));
  return tapes;
}

// From the last write to the first: note the adjoint of its target, clear that, and add to the adjoint of
// each element that it read.
UndoneWrites UndoWrites(const UpdateOp& update, const Exprs& reads, const Exprs& slopes, Value adjoint) {
  const DType type = adjoint.dtype();
  const Shape& shape = adjoint.shape();
  const Expr size = Product(shape);
  const Expr points = Product(update.domain);
  Indices i = Axes(update.domain);
  const Indices note = {size + Flatten(i, update.domain)};
  const Indices target = Slot(update.indices, shape);
  std::vector<Write> steps = {{note, State(type, target)}, {target, Const(type, 0)}};
  for (size_t k = 0; k < reads.size(); ++k) {
    const Indices source = Slot(reads[k].operands(), shape);
    steps.push_back({source, State(type, source) + slopes[k] * State(type, note)});
  }
  for (size_t k = 0; k < i.size(); ++k) i[k] = update.domain[k] - 1 - i[k];
  const Value end = RunSteps(WithRoom(adjoint, points), update, i, steps);
  return {Reshape(Slice(end, 0, 0, size), shape), Reshape(Slice(end, 0, size, points), update.domain)};
}

Values RunTrip(const LoopOp& loop, const Expr& trip, const Values& arguments) {
  const auto set = [&](Expr& e) { e = e.defined() ? Substitute(e, {loop.counter}, {trip}) : e; };
  const Graph body = Rewrite(loop.body, [&](const Node& node, const Node&) -> std::optional<Values> {
    if (std::ranges::count(FreeSymbols(node), loop.counter) == 0) return std::nullopt;
    for (const TensorType& type : node.types) {
      if (Uses(Product(type.shape), loop.counter))
        Unsupported("a shape in its body changes from trip to trip");
    }
    Node::Kind kind = node.kind;
    if (auto* compute = std::get_if<ComputeOp>(&kind)) {
      std::ranges::for_each(compute->window, set);
      set(compute->result);
      set(compute->term);
    } else if (auto* update = std::get_if<UpdateOp>(&kind)) {
      std::ranges::for_each(update->domain, set);
      std::ranges::for_each(update->indices, set);
      set(update->value);
      set(update->guard);
    } else if (auto* inner = std::get_if<LoopOp>(&kind)) {
      set(inner->trips);
    }
    return AddNode(std::move(kind), node.inputs, node.types).values();
  });
  return Inline(body, arguments);
}

RecordedTrips RecordTrips(const LoopOp& loop, const Values& inputs) {
  const auto count = std::ssize(loop.body.results);
  const int64_t most = loop.trips.range().max;
  Values initial(inputs.begin(), inputs.begin() + count);
  for (int64_t k = 0; k < count; ++k) {
    if (most >= kIndexLimit / std::max<int64_t>(ElementCount(Capacities(inputs[k].shape())), 1)) {
      Unsupported("its trips are too many to record; give it a constant trip count");
    }
    initial.push_back(Full(Joined({loop.trips}, inputs[k].shape()), Const(inputs[k].dtype(), 0)));
  }
  initial.push_back(ScalarOf(0));
  const LoopBody record = [&](const Expr& trip, const Values& carried) {
    Values arguments = inputs;
    std::copy_n(carried.begin(), count, arguments.begin());
    Values next = RunTrip(loop, trip, arguments);
    for (int64_t k = 0; k < count; ++k) next.push_back(WithRow(carried[count + k], trip, carried[k]));
    next.push_back(ScalarOf(trip + 1));
    return next;
  };
  const Values last =
      loop.conditional ? While(loop.trips, initial, record) : Loop(loop.trips, initial, record);
  return {loop.conditional ? RunTimeSize(last.back()(), {0, most}, "trips") : loop.trips,
          Values(last.begin() + count, last.end() - 1)};
}

}  // namespace onnxcc
