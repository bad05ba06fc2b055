// From a Nest to loops. Each function covers one kind of nest, and its file opens with an example.
#pragma once

#include <optional>

#include "lower/nest.h"
#include "lower/tile_loops.h"

namespace onnxcc {

// A nest without a reduction.
Statements LowerMap(KernelContext& context, Nest nest);

// A map in square tiles, if it reads an operand across the order in which it writes.
std::optional<Statements> LowerTransposingMap(KernelContext& context, Nest nest);

// The innermost loop of a map as calls of memcpy or memset, if along `axis` it only copies adjacent elements
// or repeats one byte.
std::optional<Statements> LowerAsBlockCopy(KernelContext& context, const Nest& nest, const Expr& axis);

// A reduction. `column` and `row` are the axes of the nest that the tiling names, or the constant 0.
Statements LowerReduction(KernelContext& context, Nest nest, Tiling tiling, Expr column, Expr row);

// A reduction whose tiling has Tiling::rare set.
Statements LowerRareReduction(KernelContext& context, Nest nest, const Tiling& tiling, const Expr& column);

}  // namespace onnxcc
