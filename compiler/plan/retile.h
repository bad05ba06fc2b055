// A reduction gets its tiling while it is whole, and its operands are packed for that. A kernel step may then
// compute only a region of it, or be built for another instruction set. It needs a tile of its own that reads
// the same packing. For a band of two rows:
//
//   6x64 tile    becomes    2x64 tile
#pragma once

#include "plan/tiling.h"

namespace onnxcc {

// The columns of `whole` stay, as the weights are packed for them, but the rows can suit the region.
Tiling TilingOfRegion(const Node& reduction, const Tiling& whole, const Region& region, const Target& target,
                      const TilingLimits& limits);

// The tiling for one of Target::variants, whose vectors may be narrower than those of `whole`.
Tiling TilingOfVariant(const Node& reduction, const Tiling& whole, const Region& region,
                       const Target& variant, TilingLimits limits);

}  // namespace onnxcc
