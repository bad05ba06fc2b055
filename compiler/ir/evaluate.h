// The interpreter of graphs. It folds constants, packs weights, calibrates, and is the oracle of the tests.
//
//   evaluate.cc           walks a graph, runs its branches and loops, and limits the work
//   evaluate_kernels.cc   computes the elements of one node
//   row_interpreter.cc    evaluates an expression at many points at once
//   evaluate_constant.cc  finds out whether a tensor follows from constants
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "support/error.h"

namespace onnxcc {

// Thrown where the generated code would return `code`.
class RunFailure : public Error {
 public:
  explicit RunFailure(RunError code);
  RunError code() const { return code_; }

 private:
  RunError code_;
};

// Run-time sizes are taken from the shapes of `inputs`.
std::vector<Tensor> Evaluate(const Graph& graph, const std::vector<Tensor>& inputs);

// Whether a node follows from its inputs alone: it is no parameter, calls no outside code, and uses no symbol
// from outside itself.
bool IsSelfContained(const Node& node);
// Evaluates a node that is self-contained, whatever that costs.
std::vector<Tensor> Evaluate(const Node& node, const std::vector<Tensor>& inputs);
// Returns nothing if the node is not self-contained, stops the run, or costs too much time or memory.
std::optional<std::vector<Tensor>> TryEvaluate(const Node& node, const std::vector<Tensor>& inputs);

// The elements of `value`, if they follow from constants alone and within the same limits. The graph is not
// changed.
std::optional<Tensor> TryEvaluate(Value value);

}  // namespace onnxcc
