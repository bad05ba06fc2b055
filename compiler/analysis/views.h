// What a pass that changes element types must know about views.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "ir/graph.h"

namespace onnxcc {

// A view has the element type of its inputs, so tensors that views connect must change their type together.
// This removes from `chosen` each tensor that is connected to one that is not chosen.
void KeepViewsWhole(const Graph& graph, absl::flat_hash_set<Value>& chosen);

// A Reshape or a Concat as a formula.
Value SpelledOut(const Node& view);

}  // namespace onnxcc
