// Mixed precision: f32 tensors stored in 16 bits. Kernels widen them as they load, and compute in 32.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

struct Precision {
  DType weights = DType::kF32;
  DType activations = DType::kF32;
  std::vector<std::string> exempt;  // ONNX nodes, operator types and initializers that keep f32.

  // The 16-bit type in use that rounds most, or nothing if all is f32.
  std::optional<DType> Coarsest() const;
};

// Whether a node comes from one of the ONNX nodes, operator types or initializers in `names`.
bool IsNamedIn(const std::vector<std::string>& names, const Node& node);
// Refuses an exemption that names nothing in the graph.
void CheckExemptions(const Graph& graph, const std::vector<std::string>& exempt);

// Narrows the weights of products, and embedding tables. Notes those that must stay f32.
Graph NarrowWeights(const Graph& graph, const Precision& precision, std::vector<std::string>& notes);

// Narrows the tensors between the kernels of a fused graph.
Graph NarrowActivations(const Graph& graph, const Precision& precision, std::vector<std::string>& notes);

}  // namespace onnxcc
