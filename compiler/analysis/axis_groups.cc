#include "analysis/axis_groups.h"

#include <algorithm>
#include <map>

#include "analysis/formula.h"
#include "ir/rewrite.h"

namespace onnxcc {

Expr ExtentOf(const NodeAxis& axis) {
  const auto& [node, number] = axis;
  const int rank = node->value().rank();
  return number < rank ? node->value().dim(number) : node->As<ComputeOp>()->window[number - rank];
}

std::optional<int> ReshapedAxis(const Node& reshape, int axis) {
  const Shape& from = reshape.inputs[0].shape();
  const Shape& to = reshape.value().shape();
  for (int k = 0; k < std::ssize(from); ++k) {
    if (from[k] == to[axis] && Product(Part(from, 0, k)) == Product(Part(to, 0, axis))) return k;
  }
  return std::nullopt;
}

AxisGroups::AxisGroups(const Graph& graph) {
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) Add(*node);
    for (const Value result : region.results) Pin(result);
  });
}

bool AxisGroups::IsFree(const NodeAxis& axis) const { return Root(NumberOf(axis)) != kPinned; }

std::vector<std::vector<NodeAxis>> AxisGroups::FreeGroups() const {
  std::map<int, std::vector<NodeAxis>> by_root;
  for (int number = 0; number < std::ssize(axes_); ++number) by_root[Root(number)].push_back(axes_[number]);
  std::vector<std::vector<NodeAxis>> groups;
  for (auto& [root, group] : by_root) {
    if (root != kPinned) groups.push_back(std::move(group));
  }
  return groups;
}

int AxisGroups::NumberOf(const NodeAxis& axis) const {
  const auto found = numbers_.find(axis);
  return found == numbers_.end() ? kPinned : found->second;
}

int AxisGroups::Root(int number) const {
  while (parents_[number] != number) number = parents_[number];
  return number;
}

// The lower number becomes the root, so kPinned always stays one.
void AxisGroups::Join(int a, int b) {
  const auto [first, second] = std::minmax({Root(a), Root(b)});
  parents_[second] = first;
}

void AxisGroups::Pin(Value x) {
  for (int axis = 0; axis < x.rank(); ++axis) Join(NumberOf({x.node, axis}), kPinned);
}

void AxisGroups::Add(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  if (op == nullptr && !node.As<ReshapeOp>()) {
    for (const Value input : node.inputs) Pin(input);
    return;
  }
  const int rank = node.value().rank();
  const int64_t count = rank + (op != nullptr ? std::ssize(op->window) : 0);
  for (int axis = 0; axis < count; ++axis) {
    // An axis that gets no number counts as pinned.
    if (ExtentOf({&node, axis}).AsInt().value_or(0) < 2) continue;
    if (axis >= rank && op->reducer != Reducer::kSum) continue;
    const int number = static_cast<int>(axes_.size());
    numbers_[{&node, axis}] = number;
    parents_.push_back(number);
    axes_.emplace_back(&node, axis);
  }
  if (op != nullptr) {
    AddFormula(node);
  } else {
    AddReshape(node);
  }
}

// An axis that is a whole index of a load joins the axis that it reads. Any other use pins both.
void AxisGroups::AddFormula(const Node& node) {
  for (const Expr& e : Subexpressions(ExpressionsOf(node))) {
    const bool is_load = e.Is(Op::kLoad);
    for (int k = 0; k < std::ssize(e.operands()); ++k) {
      const Expr& operand = e.operand(k);
      const int own =
          operand.Is(Op::kAxis) ? NumberOf({&node, static_cast<int>(operand.payload())}) : kPinned;
      const bool whole = is_load && operand.Is(Op::kAxis) && operand.operand(0) == e.tensor().dim(k);
      if (whole && ConstantOf(e.tensor())) continue;  // Each reader can have a constant of its own.
      const int read = is_load ? NumberOf({e.tensor().node, k}) : kPinned;
      Join(own, read);
      if (!whole) Join(own, kPinned);
    }
  }
}

void AxisGroups::AddReshape(const Node& node) {
  const Value input = node.inputs[0];
  std::vector<bool> carried(input.rank());
  for (int axis = 0; axis < node.value().rank(); ++axis) {
    const std::optional<int> source = ReshapedAxis(node, axis);
    Join(NumberOf({&node, axis}), source ? NumberOf({input.node, *source}) : kPinned);
    if (source) carried[*source] = true;
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!carried[axis]) Join(NumberOf({input.node, axis}), kPinned);
  }
}

}  // namespace onnxcc
