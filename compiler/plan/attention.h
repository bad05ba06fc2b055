// The planner has no node for attention. It knows a block by its scores, the one product that is larger than
// both its factors. A group takes only consecutive nodes, so what lies inside the block without depending on
// the scores must move in front of it:
//
//   scores, softmax, values, output    becomes    values, scores, softmax, output
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// Whether a node multiplies two tensors of the run into one that is larger than both.
bool IsOuterProduct(const Node& node);

// Reorders the graph's own nodes, and not those of its regions.
void GatherAttentionBlocks(Graph& graph);

}  // namespace onnxcc
