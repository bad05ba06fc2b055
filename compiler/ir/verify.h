// The invariants that every pass may assume and must keep.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Tensors and symbols are defined once and before their uses, regions are closed, each node has the inputs
// and types that its kind asks for, and formulas use only their own axes and no operation of a Program. A
// symbol that no node defines is a size that the caller passes. Throws an internal error that names the node.
void Verify(const Graph& graph);

}  // namespace onnxcc
