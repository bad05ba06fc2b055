// The search for a register tile. It is exhaustive: each pair of axes for the columns and the rows, with each
// vector unit or dot instruction of the target, at each size that fits the registers. plan/tile_operands.h
// looks at a pair of axes, and plan/tile_costs.h prices the tiles.
#pragma once

#include <optional>
#include <vector>

#include "plan/tiling.h"

namespace onnxcc {

// The tilings that fit the target's registers, of which there is at least one. The first is the cheapest,
// unless one that is nearly as cheap has a scratch buffer nearer to the limit. The others follow by their
// cost. Without `dots`, no dot instruction is tried.
std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, const TilingLimits& limits,
                                std::optional<DotInputs> dots);

}  // namespace onnxcc
