// Covering one axis with tiles: the loop over them, the remainder, the edges, and each thread's share.
#pragma once

#include <functional>
#include <utility>

#include "lower/nest.h"

namespace onnxcc {

// Which of `count` things along `axis` this thread takes, as [first, end): all of them unless the axis is
// parallel.
std::pair<Expr, Expr> ShareOf(const KernelContext& context, const Expr& axis, const Expr& count);

// A loop around `body` over this thread's share of `axis`.
Statements ForShare(const KernelContext& context, const Expr& axis, Statements body);

// Covers `axis` with tiles of `size`. A remainder that is known only at run time goes in steps of
// `tail_step`, which divides `size`. The count is a constant, except in such steps when `tail_step` is more
// than 1.
using TileBody = std::function<Statements(const Expr& start, const Expr& count)>;
Statements ForTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t tail_step,
                    const TileBody& body);

struct PeeledTile {
  Expr start;
  Expr count;
  Exprs known;  // Comparisons that hold throughout the tile, although its start does not show it.
};

// The same, but the tiles at the edges, where `comparisons` come out differently, get code of their own, so
// that those in the interior test nothing.
using PeeledBody = std::function<Statements(const PeeledTile&)>;
Statements ForPeeledTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t tail_step,
                          const Exprs& comparisons, const PeeledBody& body);

}  // namespace onnxcc
