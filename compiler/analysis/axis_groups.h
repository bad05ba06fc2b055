// Finds the axes that index one another one to one, and so can only change their extent together. It is a
// union-find over the axes of all nodes. Here the channels of `a` and the window of `b` form a group:
//
//   %a: f32[8] = reduce sum [4] %x[i1] * %v[i0, i1]
//   %b: f32[2] = reduce sum [8] %a[i1] * %w[i0, i1]
//
// A constant joins no group, since each reader can be given a copy of its own.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

// An axis of a node's result or, numbered after those, of its window.
using NodeAxis = std::pair<const Node*, int>;
Expr ExtentOf(const NodeAxis& axis);

// The axis of its input that a Reshape leaves as `axis`.
std::optional<int> ReshapedAxis(const Node& reshape, int axis);

// A group is free if its extent is fixed, and its axes belong to formulas and reshapes, are no part of the
// graph's results, appear only as whole indices of loads, and are reduced only by sums.
class AxisGroups {
 public:
  explicit AxisGroups(const Graph& graph);

  bool IsFree(const NodeAxis& axis) const;
  std::vector<std::vector<NodeAxis>> FreeGroups() const;  // In the order of the graph.

 private:
  static constexpr int kPinned = 0;  // The group of all axes that are not free.

  int NumberOf(const NodeAxis& axis) const;
  int Root(int number) const;
  void Join(int a, int b);
  void Pin(Value x);
  void Add(const Node& node);
  void AddFormula(const Node& node);
  void AddReshape(const Node& node);

  absl::flat_hash_map<NodeAxis, int> numbers_;
  std::vector<NodeAxis> axes_ = {{}};
  std::vector<int> parents_ = {kPinned};
};

}  // namespace onnxcc
