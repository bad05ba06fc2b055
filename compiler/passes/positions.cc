// A backward slice to single positions. Where every reader of a tensor asks for the same position of an axis,
// only that position is computed. Under --last, this reaches back through the final layer of a decoder, as
// far as the attention that reads all tokens:
//
//   %h: f32[T, 8] = tanh(%x[i0, i1])                 %h: f32[1, 8] = tanh(%x[T - 1, i1])
//   %y: f32[8] = exp(%h[T - 1, i0])          ->      %y: f32[8] = exp(%h[0, i0])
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
  SinglePositions(const Shape& shape, const Indices& read) : shape_(shape), positions_(shape.size()) {
    for (size_t k = 0; k < read.size(); ++k) {
      if (IsSingle(read[k], shape[k])) positions_[k] = read[k];
    }
  }

  void Include(const Indices& read) {
    for (size_t k = 0; k < positions_.size(); ++k) {
      if (read.empty() || positions_[k] != read[k]) Release(k);
    }
  }
  void Release(size_t axis) { positions_[axis] = {}; }
  bool any() const { return std::ranges::any_of(positions_, &Expr::defined); }

  Shape Cut(Shape shape) const { return Replacing(std::move(shape), Exprs(shape_.size(), 1)); }
  Indices InWhole(Indices in_cut) const { return Replacing(std::move(in_cut), positions_); }
  Indices InCut(Indices in_whole) const { return Replacing(std::move(in_whole), Exprs(shape_.size(), 0)); }

 private:
  // It must be known wherever the extent is.
  static bool IsSingle(const Expr& position, const Expr& extent) {
    const auto is_in_extent = [&](const Expr& symbol) { return Uses(extent, symbol); };
    return extent != 1 && !position.Contains(Op::kAxis) && !position.Contains(Op::kLoad) &&
           !position.Contains(Op::kAccumulator) &&
           std::ranges::all_of(Collect(position, Op::kSymbol), is_in_extent) &&
           Proven(InBounds({position}, {extent}));
  }

  Exprs Replacing(Exprs list, const Exprs& replacements) const {
    for (size_t k = 0; k < list.size(); ++k) {
      if (positions_[k].defined()) list[k] = replacements[k];
    }
    return list;
  }

  Shape shape_;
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
  const auto read = [&](Value tensor, const Indices& at) {
    found.try_emplace(tensor, tensor.shape(), at).first->second.Include(at);
  };
  for (const Value result : graph.results) read(result, {});
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    if (!HasCutForm(node) || !found.contains(node.value())) {
      for (const Value input : node.inputs) read(input, {});
      continue;
    }
    if (const auto* concat = node.As<ConcatOp>()) found.at(node.value()).Release(concat->axis);
    const SinglePositions own = found.at(node.value());
    if (node.As<ComputeOp>() || (node.As<ReshapeOp>() && own.any())) {
      for (const Expr& load : LoadsOf(CutFormula(node, own))) read(load.tensor(), load.operands());
    } else {
      for (const Value part : node.inputs)
        read(part, own.any() ? own.InWhole(Axes(part.shape())) : Indices());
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

// A cut tensor is followed by a formula of its old shape, which `fuse` then takes into the readers.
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
