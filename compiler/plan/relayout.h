// Copies of an operand of the run in another order, so that vectors find it adjacent or the cache holds it. A
// depthwise layer on planar data needs one, and so does sampling an image at positions that come from the
// data. With vectors along the channels c:
//
//   %x[c, y, x]    becomes    %copy[y, x, c]
#pragma once

#include <cstdint>

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// Rows of a matrix that lie this far apart crowd into a few sets of the first cache.
inline constexpr int64_t kLeastCrowdedRowBytes = 1024;

// How many elements of its tensor a reduction reads through `load` and others like it, with repeats.
int64_t ReadsOf(const Node& reduction, const Expr& load);

// Whether a copy would serve, and would cost less than gathering the `reads` elements that `load` reads.
bool IsWorthRelayout(const Expr& load, const Expr& axis, int64_t reads, const Target& target);
// The same element from a copy whose innermost dimension is the one along `axis`.
Expr FromRelayout(const Expr& load, const Expr& axis);

// Whether an operand of the run, although adjacent along the columns, is better copied into panels: its rows
// are crowded, and many tiles read each.
bool IsWorthPanels(const Node& reduction, const Expr& load, const Tiling& tiling, const Target& target);

}  // namespace onnxcc
