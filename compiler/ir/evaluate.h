// The interpreter: folds constants, packs weights, and is the oracle of the tests.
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

// One node that uses no outer symbol.
std::vector<Tensor> Evaluate(const Node& node, const std::vector<Tensor>& inputs);
// The same for any node, but nothing if it needs the run, stops it, or costs too much time or memory.
std::optional<std::vector<Tensor>> TryEvaluate(const Node& node, const std::vector<Tensor>& inputs);

// The elements of `value`, if they follow from constants alone. The graph is not changed.
std::optional<Tensor> TryEvaluate(Value value);

}  // namespace onnxcc
