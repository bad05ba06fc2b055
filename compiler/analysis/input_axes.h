// Questions about the inputs of a model.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

// ONNX does not say which axis of an input holds its channels, but the first layer shows it: its weights
// differ from channel to channel, and are the same at every position.
//
// For each axis of `input`, whether the first product that reads it has weights of its own for each index
// along that axis. Nothing, if the input reaches no product through movement, elementwise layers and pools.
std::optional<std::vector<bool>> AxesWithOwnWeights(const Graph& graph, Value input);

// Whether the caller hands over some input a few rows at a time.
bool ArrivesByRows(const Graph& graph);

}  // namespace onnxcc
