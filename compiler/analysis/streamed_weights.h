// When a product waits for its weights to come from main memory, and not for its arithmetic.
#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Whether the weights of a whole graph are far more than the caches hold from one run to the next.
bool StreamsWeights(const Graph& graph, const Target& target);

// Whether a run may well have only one of the `rows` that share the weights of a product, as when a decoder
// makes one token.
bool MayBeSingleRow(const Expr& rows);

}  // namespace onnxcc
