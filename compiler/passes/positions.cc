// Where every reader of a tensor asks for the same position of an axis, only that position is computed. The
// positions are found from the last node to the first. Under --last, they reach back through the final layer
// of a decoder, as far as the attention that reads all tokens:
//
//   %h: f32[T, 8] = tanh(%x[i0, i1])                 %h: f32[1, 8] = tanh(%x[T - 1, i1])
//   %y: f32[8] = exp(%h[T - 1, i0])          ->      %y: f32[8] = exp(%h[0, i0])
//
// A position may depend on a run-time size, which the numeric intervals of crop.cc cannot.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// For each axis of a tensor, the only position that is read, or else an undefined Expr.
class SinglePositions {
 public:
  // All of a tensor is read.
  explicit SinglePositions(const Shape& shape) : positions_(shape.size()) {}
  // A tensor is read at these indices.
  SinglePositions(const Shape& shape, const Indices& read) : positions_(shape.size()) {
    for (size_t k = 0; k < read.size(); ++k) {
      if (IsSingle(read[k], shape[k])) positions_[k] = read[k];
    }
  }

  // Adds another reader. Only the positions on which both agree remain.
  void Include(const SinglePositions& other) {
    for (size_t k = 0; k < positions_.size(); ++k) {
      if (positions_[k] != other.positions_[k]) KeepWhole(k);
    }
  }
  void KeepWhole(size_t axis) { positions_[axis] = {}; }
  bool any() const { return std::ranges::any_of(positions_, &Expr::defined); }

  Shape Cut(Shape shape) const { return Replacing(std::move(shape), Exprs(positions_.size(), 1)); }
  Indices InWhole(Indices in_cut) const { return Replacing(std::move(in_cut), positions_); }
  Indices InCut(Indices in_whole) const {
    return Replacing(std::move(in_whole), Exprs(positions_.size(), 0));
  }

 private:
  // The position may use only the symbols of the extent, since others may not yet be defined at the producer.
  static bool IsSingle(const Expr& position, const Expr& extent) {
    const auto is_in_extent = [&](const Expr& symbol) { return Uses(extent, symbol); };
    return extent != 1 && IsUniformIndex(position) &&
           std::ranges::all_of(Collect(position, Op::kSymbol), is_in_extent) &&
           Proven(InBounds({position}, {extent}));
  }

  Exprs Replacing(Exprs list, const Exprs& replacements) const {
    for (size_t k = 0; k < list.size(); ++k) {
      if (positions_[k].defined()) list[k] = replacements[k];
    }
    return list;
  }

  Exprs positions_;
};

using PositionMap = absl::flat_hash_map<Value, SinglePositions>;

// The formula of a Compute or a Reshape over what is left of its shape.
ComputeOp CutFormula(const Node& node, const SinglePositions& positions) {
  const Shape& shape = node.value().shape();
  const Indices at = positions.InWhole(Axes(positions.Cut(shape)));
  if (node.As<ReshapeOp>()) return {ElementOf(node, at)};
  return MapFormula(*node.As<ComputeOp>(), [&](const Expr& e) { return Substitute(e, Axes(shape), at); });
}

bool HasCutForm(const Node& node) { return (node.As<ComputeOp>() || IsView(node)) && !IsFixed(node.value()); }

PositionMap FindSinglePositions(const Graph& graph) {
  PositionMap found;
  const auto read = [&](Value tensor, const SinglePositions& positions) {
    found.try_emplace(tensor, positions).first->second.Include(positions);
  };
  const auto read_whole = [&](const Values& tensors) {
    for (const Value tensor : tensors) read(tensor, SinglePositions(tensor.shape()));
  };
  read_whole(graph.results);
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    if (!HasCutForm(node) || !found.contains(node.value())) {
      read_whole(node.inputs);
      continue;
    }
    const auto* concat = node.As<ConcatOp>();
    if (concat) found.at(node.value()).KeepWhole(concat->axis);
    const SinglePositions own = found.at(node.value());
    if (IsView(node) && !own.any()) {
      read_whole(node.inputs);
    } else if (concat) {
      for (const Value part : node.inputs) read(part, {part.shape(), own.InWhole(Axes(part.shape()))});
    } else {
      for (const Expr& load : LoadsOf(CutFormula(node, own)))
        read(load.tensor(), {load.tensor().shape(), load.operands()});
    }
  }
  return found;
}

Value Cut(const Node& node, const SinglePositions& positions) {
  const auto* concat = node.As<ConcatOp>();
  if (concat == nullptr) return Compute(positions.Cut(node.value().shape()), CutFormula(node, positions));
  Values parts;
  for (const Value part : node.inputs)
    parts.push_back(
        Compute(positions.Cut(part.shape()), [&](const Indices& i) { return part(positions.InWhole(i)); }));
  return Concat(parts, concat->axis);
}

}  // namespace

// A cut tensor gets a stand-in of its old shape (see ir/rewrite.h), which Fuse() inlines into the readers.
Graph KeepPositionsThatAreRead(const Graph& graph) {
  PositionMap found;
  ForEachGraph(graph, [&](const Graph& region) { found.merge(FindSinglePositions(region)); });
  bool changed = false;
  const Graph cut = Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (!HasCutForm(original) || !found.contains(original.value()) || !found.at(original.value()).any())
      return std::nullopt;
    const SinglePositions& positions = found.at(original.value());
    const Value part = Cut(node, positions);
    changed = true;
    return Values{Compute(node.value().shape(), [&](const Indices& i) { return part(positions.InCut(i)); })};
  });
  return changed ? Fuse(cut) : graph;
}

}  // namespace onnxcc
