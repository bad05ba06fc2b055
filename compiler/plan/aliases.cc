// Destinations flow backwards first: a tensor is computed where it is wanted, in the place of a result or in
// its part of a Concat. Going forwards, reshapes and slices become views, and the rest get storage of their
// own. Whoever follows this analysis copies a tensor that did not end up where it is required, so a
// destination is only ever an optimisation.
#include "plan/aliases.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"

namespace onnxcc {
namespace {

// If the node copies one run of its only input, the element at which that starts.
std::optional<Expr> SliceStart(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  if (!op || !op->result.Is(Op::kLoad) || node.inputs.size() != 1 || Bits(op->result.dtype()) < 8)
    return std::nullopt;
  const Shape& shape = node.value().shape();
  Expr start = PositionOf(op->result) - Flatten(Axes(shape), shape);
  const bool run = !start.Contains(Op::kAxis) && !start.Contains(Op::kLoad) &&
                   !start.Contains(Op::kAccumulator) &&
                   Proven(InBounds(op->result.operands(), node.inputs[0].shape()));
  return run ? std::optional(start) : std::nullopt;
}

View Reshaped(const View& dense, const Shape& shape) { return {dense.buffer, dense.offset, Strides(shape)}; }

}  // namespace

Boundary DenseBoundary(const Graph& graph, bool in_arena) {
  Boundary boundary;
  for (const Value parameter : graph.parameters) {
    const bool owned = in_arena && !IsFixed(parameter) && RowsPerRead(parameter) == 0;
    boundary.parameters.push_back({Strides(parameter.shape()), owned});
  }
  for (const Value result : graph.results) boundary.results.push_back({Strides(result.shape()), in_arena});
  return boundary;
}

bool WorksInPlace(const Node& node, Value input) {
  if (node.As<ComputeOp>()) return CanOverwrite(node, input);
  return input == node.inputs[0] && !ReadsInitial(node);
}

Aliases::Aliases(const Graph& graph, const Boundary& boundary, AliasOptions options)
    : graph_(graph), options_(std::move(options)) {
  const int count = static_cast<int>(graph.nodes.size());
  const auto note_use = [&](Value value, int position) {
    ++uses_[value];
    last_use_[value] = position;
  };
  for (int position = 0; position < count; ++position) {
    const Node& node = *graph.nodes[position];
    for (const Value input : node.inputs) note_use(input, position);
    if (const auto* size = node.As<SizeOp>()) inner_sizes_.push_back(size->symbol);
  }
  for (const Value result : graph.results) note_use(result, count);

  for (size_t k = 0; k < graph.parameters.size(); ++k) {
    const Value parameter = graph.parameters[k];
    Define(parameter, NewStorage(Storage::kParameter, parameter, boundary.parameters[k]), kBeforeFirstNode);
  }
  for (size_t k = 0; k < boundary.results.size(); ++k) {
    Offer(graph.results[k], {NewStorage(Storage::kResult, graph.results[k], boundary.results[k])});
    storages_.back().first = storages_.back().last = count;
  }
  for (int position = count; position-- > 0;) PassDestinationBack(*graph.nodes[position]);
  for (int position = 0; position < count; ++position) {
    const Node& node = *graph.nodes[position];
    if (node.As<ParameterOp>()) continue;
    for (const Value result : node.values()) Define(result, Place(node, result), position);
  }
}

int Aliases::LastUse(Value value) const {
  const auto found = last_use_.find(value);
  return found == last_use_.end() ? kBeforeFirstNode : found->second;
}

View Aliases::NewStorage(Storage::Kind kind, Value tensor, const Boundary::Place& place) {
  storages_.push_back({kind, tensor, place.owned});
  return {static_cast<int>(storages_.size()) - 1, 0, place.strides};
}

View Aliases::NewTemporary(Value tensor) {
  return NewStorage(Storage::kTemporary, tensor, {.strides = Strides(tensor.shape()), .owned = true});
}

// Makes `destination` the place for a tensor, unless it has one already or cannot be computed there.
void Aliases::Offer(Value value, const Destination& destination) {
  if (value.node->As<ParameterOp>() || ConstantOf(value) || (destination.exclusive && uses_[value] > 1))
    return;
  // A size that is found on the way may not be known yet when the tensor is computed.
  for (const Expr& e : Joined(destination.view.strides, {destination.view.offset})) {
    const auto comes_later = [&](const Expr& size) {
      return Uses(e, size) && !Uses(Product(value.shape()), size);
    };
    if (std::ranges::any_of(inner_sizes_, comes_later)) return;
  }
  destinations_.emplace(value, destination);
}

void Aliases::PassDestinationBack(const Node& node) {
  if (node.types.size() != 1) return;
  const Value result = node.value();
  const auto* concat = node.As<ConcatOp>();
  if (concat && !destinations_.contains(result))
    destinations_.emplace(result, Destination{NewTemporary(result)});
  if (!destinations_.contains(result)) return;
  const auto [view, exclusive] = destinations_.at(result);
  if (concat) {
    storages_[view.buffer].last = std::max(storages_[view.buffer].last, LastUse(result));
    View part_view = view;
    for (const Value part : node.inputs) {
      Offer(part, {part_view, exclusive});
      part_view.offset = part_view.offset + part.dim(concat->axis) * view.strides[concat->axis];
    }
  } else if (node.As<UpdateOp>() && !ReadsInitial(node)) {
    Offer(node.inputs[0], {.view = view, .exclusive = true});
  } else if (node.As<CheckOp>()) {
    Offer(node.inputs[0], {view, exclusive});
  } else if (node.As<ReshapeOp>() && IsDense(view, result.shape())) {
    Offer(node.inputs[0], {Reshaped(view, node.inputs[0].shape()), exclusive});
  }
}

// A slice needs no copy, where the memory that it lies in is kept long enough anyway.
std::optional<View> Aliases::AsSlice(const Node& node) const {
  if (RowsPerRead(node) > 0 || !options_.reuse) return std::nullopt;
  const std::optional<Expr> start = SliceStart(node);
  if (!start || destinations_.contains(node.value())) return std::nullopt;
  const Value slice = node.value();
  const Value source = node.inputs[0];
  const Storage& storage = StorageOf(source);
  if (options_.grouped ? options_.grouped->contains(&node) : storage.owned) return std::nullopt;
  const bool lasts =
      CapacityBytes(slice) == CapacityBytes(source) || !storage.owned || storage.last >= LastUse(slice);
  if (!lasts || !IsDense(ViewOf(source), source.shape())) return std::nullopt;
  return View{ViewOf(source).buffer, ViewOf(source).offset + *start, Strides(slice.shape())};
}

View Aliases::Place(const Node& node, Value result) {
  if (node.As<ConstantOp>()) return NewStorage(Storage::kWeights, result, {Strides(result.shape())});
  if (node.As<CheckOp>()) return ViewOf(node.inputs[0]);
  if (node.As<ReshapeOp>()) {
    const View source = ViewOf(node.inputs[0]);
    return IsDense(source, node.inputs[0].shape()) ? Reshaped(source, result.shape()) : NewTemporary(result);
  }
  if (const std::optional<View> slice = AsSlice(node)) return *slice;
  const auto found = destinations_.find(result);
  // A loop writes its results again and again, and sorts and outside code write dense tensors.
  const bool takes_destination =
      found != destinations_.end() && !node.As<LoopOp>() &&
      (!(node.As<CallOp>() || node.As<SortOp>()) || IsDense(found->second.view, result.shape()));
  return takes_destination ? found->second.view : NewTemporary(result);
}

void Aliases::Define(Value value, const View& view, int position) {
  views_[value] = view;
  Storage& storage = storages_[view.buffer];
  storage.first = std::min(storage.first, position);
  storage.last = std::max({storage.last, position, LastUse(value)});
}

bool Aliases::IsSliceView(const Node& node) const {
  return node.As<ComputeOp>() && node.inputs.size() == 1 && !destinations_.contains(node.value()) &&
         ViewOf(node.value()).buffer == ViewOf(node.inputs[0]).buffer;
}

bool Aliases::FillsStorage(Value value) const {
  const View& view = ViewOf(value);
  return view.offset == 0 && CapacityBytes(StorageOf(value).tensor) == CapacityBytes(value) &&
         IsDense(view, value.shape());
}

bool Aliases::HasOwnStorage(Value value) const {
  return StorageOf(value).kind == Storage::kTemporary && StorageOf(value).tensor == value;
}

bool Aliases::DiesAt(int position, Value value, const Values& operands) const {
  const Storage& storage = StorageOf(value);
  const auto shares = [&](Value operand) { return &StorageOf(operand) == &storage; };
  return options_.reuse && storage.owned && storage.last <= position && FillsStorage(value) &&
         std::ranges::count_if(operands, shares) == 1;
}

std::optional<Value> Aliases::OverwrittenAt(int position) const {
  const Node& node = *graph_.nodes[position];
  if ((!node.As<ComputeOp>() && !node.As<UpdateOp>()) || !HasOwnStorage(node.value())) return std::nullopt;
  for (const Value input : node.inputs) {
    if (DiesAt(position, input, node.inputs) && WorksInPlace(node, input)) return input;
  }
  return std::nullopt;
}

}  // namespace onnxcc
