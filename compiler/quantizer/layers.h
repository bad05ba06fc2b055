// The first step of quantisation cuts a float graph into layers. A layer is a formula that has an integer
// form once its inputs and its result are rounded, and its Role says which form that is.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "analysis/formula.h"
#include "ir/graph.h"
#include "support/text.h"

namespace onnxcc {

enum class Role : uint8_t {
  kFloat,     // It is exempt, has no integer form, or converts a float input.
  kMovement,  // Its elements are those of its operands, so they all share their levels.
  kSum,       // A sum of elements and of products of two, with constant factors. It may end in a clamp.
  kFunction,  // A function of one element, which becomes a table.
  // A softmax has an integer form only as a whole, so the tensors inside it are not rounded.
  kInsideSoftmax,
  kSoftmax,  // The last step of a softmax.
};

struct Layers {
  Role RoleOf(const Node& node) const;
  bool ComputesInIntegers(const Node& node) const {
    return RoleOf(node) != Role::kFloat && RoleOf(node) != Role::kMovement;
  }
  // The factors of a layer with weights, which are then one load of a [batch, window, own] table. See
  // ir/product.h.
  std::optional<Factors> WeightedProduct(const Node& node) const;

  Graph graph;
  absl::flat_hash_map<int64_t, Role> roles;  // By Node::lineage.
};

// `exempt` names the ONNX nodes, operator types and initializers whose layers stay float.
Layers SplitIntoLayers(const Graph& graph, const Strings& exempt);

// `op` with the term `data * weight`, and the weights in the table that WeightedProduct() describes.
ComputeOp WithWeightTable(const Shape& shape, ComputeOp op, const Expr& data, const Expr& weight);

}  // namespace onnxcc
