// Many checkpoints are trained in bf16 or f16 and exported as f32. Such a matrix can be stored in 16 bits
// again without changing any result, and a product of one row, which waits for its weights to come from main
// memory, then takes half the time:
//
//   sum(%x[i0, r0] * %w[r0, i1])   becomes   sum(%x[i0, r0] * f32(%narrow[r0, i1]))
#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Narrows each matrix that loses nothing by it and that a product of a single row may read. Embedding tables
// follow, since one of those matrices may be tied to them. A graph whose weights fit the caches is unchanged.
Graph NarrowExactWeights(const Graph& graph, const Target& target);

}  // namespace onnxcc
