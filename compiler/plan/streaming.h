// Products of one row with weights that come from main memory, as when a decoder makes one token. They wait
// for memory, not for arithmetic, and a core gets the most from it when it reads several runs of addresses at
// once and asks for each ahead. So a single row goes through a few panels of the same packed weights side by
// side.
#pragma once

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// If the reduction has one row in every run, makes its panels so narrow that a tile can span several.
Tiling WithPanelsForStreaming(const Node& reduction, Tiling tiling);

// Sets Tiling::streaming_vectors, if the reduction may have one row.
void AllowStreaming(const Node& reduction, Tiling& tiling, const Target& target);

}  // namespace onnxcc
