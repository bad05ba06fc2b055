// What each tensor of a model is computed from, as far as rounding is concerned.
//
// A tensor reaches another either as a value, which passes its rounding errors on, or through a decision: a
// comparison, an index or a condition. In `Gather(labels, ArgMax(Softmax(x)))` the labels are the only value.
// The result of the Softmax is a score: its errors change nothing, except at a near tie.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>

#include "ir/model.h"
#include "passes/precision.h"

namespace onnxcc {

// What happens to a tensor's values on their way from the inputs and constants.
struct Upstream {
  bool has_floats = false;  // If not, they are whole numbers all the way, whatever the tensor's type.
  bool rounds = false;      // Some operation on the way is inexact.
  bool sums = false;        // Some reduction adds them up, in an order that no definition fixes.
  bool is_gradient = false;
  int64_t requantizations = 0;       // The tensors on the way that are quantised to 16 bits or fewer.
  bool rounds_to_bytes = false;      // One that depends on the inputs is quantised to 8 bits or fewer.
  std::optional<DType> model_half;   // The coarsest 16-bit float that the model itself rounds them to.
  std::optional<DType> option_half;  // The coarsest that --weight-type or --activation-type rounds them to.
};

// Whether two right implementations of this operation may give different results for the same operands.
bool IsInexact(const Expr& operation);

class Dataflow {
 public:
  // `model` must outlive it.
  Dataflow(const Model& model, Precision precision);

  Upstream UpstreamOf(const Values& tensors) const;
  // The rounded tensors on which the decisions behind `tensors` rest.
  absl::flat_hash_set<Value> ScoresOf(const Values& tensors) const;
  // The tensors whose values are requantised on their way to `tensors`.
  absl::flat_hash_set<Value> RequantizedBefore(const Values& tensors) const;
  // Whether a node's results depend on the model's inputs.
  bool Varies(const Node& node) const { return varying_.contains(&node); }

 private:
  // How a formula uses one of its parts.
  enum class Use : uint8_t {
    kValue,
    kDecision,
    kPiece,  // It chooses the piece of a float function, as the sign does in LeakyRelu.
  };
  struct Edge {
    Value source;
    Use use;
  };
  struct Vertex {
    Upstream own;  // What this tensor's node does, apart from its sources.
    std::vector<Edge> edges;
  };

  void AddGraph(const Graph& graph);
  void AddNode(const Node& node);
  void AddFormula(const Node& node, const Exprs& values, const Exprs& decisions);
  void AddRegion(const Node& node, const Graph& region, const Values& arguments);
  void Link(Value to, Value from, Use use = Use::kValue);
  // `roots` and what they reach over the edges that `follows` accepts.
  Values Reach(const Values& roots, const std::function<bool(const Vertex&, const Edge&)>& follows) const;
  Values ValueSources(const Values& roots) const;

  Precision precision_;
  absl::flat_hash_map<Value, Vertex> vertices_;
  absl::flat_hash_set<const Node*> varying_;
};

}  // namespace onnxcc
