// Inputs that arrive a few rows at a time. Each gets one copy, which all its readers read instead. That copy
// is a stage of a chain like any other, except that the caller does the copying.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "ir/graph.h"
#include "plan/groups.h"

namespace onnxcc {

// Whether `tensor` is an input that arrives by rows, or follows from one without a reduction.
bool ComesFromRows(Value tensor);

// Adds that copy for each input that arrives by rows.
Graph WithRowReads(const Graph& graph);

// Moves each of those copies, with what only converts it, down to its first reader. A chain is a run of
// consecutive nodes, so two images can then be in two chains.
void DelayRowReads(Graph& graph);

// The tensors that would hold a whole image: the copies, and what only converts or pads them.
absl::flat_hash_set<Value> ImagesInRows(const Graph& graph);

// Whether each sum of a product runs over all the rows that arrive, as in a dense first layer. A dot
// instruction cannot take those in turns.
bool SumsOverArrivingRows(const Node& reduction);
// Whether the axis `tap` of its window moves from one such row to the next.
bool RunsOverArrivingRows(const Node& reduction, const Expr& tap);

// Refuses groups with which an image would be whole after all, and names the layer that needs it so.
void ExpectRowsInChains(const Graph& graph, const Groups& groups);

}  // namespace onnxcc
