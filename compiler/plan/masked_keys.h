// Causal attention without its dead half.
#pragma once

#include <vector>

#include "plan/tile_group.h"

namespace onnxcc {

// `regions` holds each stage's tile, with one range for each loop. Where a mask hides all keys past some
// position from every query of the tile, this adds a range that ends there to the stages that run along the
// keys. Returns whether it did.
bool SkipMaskedKeys(const TileGroup& group, std::vector<Region>& regions);

}  // namespace onnxcc
