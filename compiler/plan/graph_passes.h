// The planner's changes to the Graph itself. Unlike those of passes/, they follow from the cost model or from
// the budget. Each keeps the parameters and the meaning, reaches into regions, and drops what is dead. In the
// order below, they are in winograd.cc, blocking.cc, schedule.cc, order.cc, sink_into_loops.cc and
// spell_views.cc.
#pragma once

#include <optional>

#include "ir/graph.h"
#include "plan/tiling.h"
#include "target/target.h"

namespace onnxcc {

// Computes large 3x3 convolutions with fewer products, for larger weights and somewhat larger rounding
// errors. The direct convolutions that remain for exceptional tiles are marked in `tilings` as rare.
Graph ApplyWinograd(const Graph& graph, const Target& target, Tilings& tilings);

// Keeps the operands of large products in the caches. Data whose channels lie far apart is copied with them
// innermost, and a long window is cut into slices. With `may_widen`, much-read data of 16-bit floats is
// copied to f32.
Graph BlockForCaches(const Graph& graph, const Target& target, const Tilings& tilings, bool may_widen);

// Gives each reduction a tiling, and packs its weights in the order in which the tiles read them. Without
// `choose`, the tiling is the best in the cost model.
Graph TileAndPack(const Graph& graph, const Target& target, Tilings& tilings, const TilingLimits& limits = {},
                  const TilingChoice& choose = {});

// Runs the nodes in the order that needs the least memory at its peak, with the kernels of each attention
// block side by side. With `ports_in_arena`, the inputs and outputs count towards that peak.
Graph OrderForMemory(const Graph& graph, bool ports_in_arena);

// Lets each trip of a loop compute the row that it reads of a tensor from before the loop. That is slower and
// smaller. Returns nothing if there is no such tensor.
std::optional<Graph> SinkIntoLoops(const Graph& graph);

// Turns reshapes and concatenations into formulas, so that chains can pass through them.
Graph SpellOutViews(const Graph& graph);

}  // namespace onnxcc
