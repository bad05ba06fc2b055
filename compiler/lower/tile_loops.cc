// Along an axis of a fixed size, every tile's position is known, so the simplifier decides its comparisons
// and the tiles that agree with the middle one form the loop. Along a bounded axis, the comparisons are
// solved for the interior instead. With tiles of 6 and a 3-tap window padded by 1, a width W is covered by
//
//   tiles of 6 from 1, then at most one of 4 and one of 2, while they end before W - 1: no tests
//   single steps for position 0 and for what is left: with their tests
#include "lower/tile_loops.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/polynomial.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Up to this many tiles at an edge are written out one by one.
constexpr int64_t kMostEdgeTiles = 2;
// The interior must hold for every position of the other axes in a comparison, so they must be short.
constexpr int64_t kLongestOtherAxis = 64;

// The first of [begin, end) where a predicate that turns true once holds, or `end`.
int64_t FirstWhere(int64_t begin, int64_t end, const std::function<bool(int64_t)>& holds) {
  while (begin < end) {
    const int64_t middle = (begin + end) / 2;
    holds(middle) ? end = middle : begin = middle + 1;
  }
  return begin;
}

Statements ForFixedTiles(KernelContext& context, const Expr& axis, int64_t size, const Exprs& comparisons,
                         const PeeledBody& body) {
  const int64_t extent = axis.operand(0).payload();
  const int64_t tiles = extent / size;
  const auto [own_first, own_end] = ShareOf(context, axis, CeilDiv(extent, size));
  Statements out;
  const auto loop = [&, own_first = own_first, own_end = own_end](int64_t first, int64_t end, int64_t count) {
    if (first == end) return;
    const Expr tile = context.NewAxis(end - first);
    Append(out, Span(tile, Max(own_first - first, 0), Min(own_end, end) - first,
                     body({(first + tile) * size, count})));
  };
  const Expr within = context.NewAxis(size);
  const auto outcomes = [&](int64_t tile) {
    std::vector<std::optional<int64_t>> all;
    for (const Expr& comparison : comparisons)
      all.push_back(Substitute(comparison, {axis}, {within + tile * size}).AsInt());
    return all;
  };
  const auto interior = outcomes(tiles / 2);
  const int64_t begin = FirstWhere(0, tiles / 2, [&](int64_t tile) { return outcomes(tile) == interior; });
  const int64_t end = FirstWhere(tiles / 2, tiles, [&](int64_t tile) { return outcomes(tile) != interior; });
  const auto edge = [&](int64_t first, int64_t last) {
    if (last - first > kMostEdgeTiles) return loop(first, last, size);
    for (int64_t tile = first; tile < last; ++tile) loop(tile, tile + 1, size);
  };
  edge(0, begin);
  loop(begin, end, size);
  edge(end, tiles);
  if (extent % size != 0) loop(tiles, tiles + 1, extent % size);
  return out;
}

// The positions [first, end) of a bounded axis at which all of `known` hold.
struct Interior {
  int64_t first = 0;
  Expr end;
  Exprs known;
};

// The least value of `e` over the short axes in it, or undefined if it has others.
Expr LeastOverAxes(Expr e) {
  for (const Expr& axis : Collect(e, Op::kAxis)) {
    const std::optional<int64_t> slope = Coefficient(e, axis).value_or(axis).AsInt();
    if (!slope || axis.range().max >= kLongestOtherAxis) return {};
    e = Substitute(e, {axis}, {*slope < 0 ? axis.range().max : 0});
  }
  return e;
}

Expr AtBounds(const Expr& e) {
  const Exprs symbols = Collect(e, Op::kSymbol);
  Exprs bounds;
  for (const Expr& symbol : symbols) bounds.emplace_back(symbol.range().max);
  return Substitute(e, symbols, bounds);
}

// Only comparisons that hold in the middle of the longest axis are taken for edges.
Interior FindInterior(const Expr& axis, const Exprs& comparisons) {
  Interior interior{.end = axis.operand(0)};
  const int64_t middle = axis.range().max / 2;
  for (const Expr& comparison : comparisons) {
    // The comparison is `slope * axis + rest >= 0`.
    const Expr slack = SlackOf(comparison);
    const int64_t slope = Coefficient(slack, axis).value_or(0).AsInt().value_or(0);
    const Expr rest = slope == 0 ? Expr() : LeastOverAxes(slack - axis * slope);
    if (!rest.defined() || !Proven(AtBounds(rest) + slope * middle >= 0)) continue;
    if (slope > 0) {
      const int64_t first = CeilDiv(-rest, slope).range().max;
      if (first > middle) continue;
      interior.first = std::max(interior.first, first);
    } else {
      interior.end = Min(interior.end, rest / -slope + 1);
    }
    interior.known.push_back(comparison);
  }
  return interior;
}

// How the remainder of a bounded axis is covered before the steps of `fine` take over.
enum class Tail : uint8_t { kFineSteps, kHalves };

Statements ForBoundedTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t fine, Tail tail,
                           const Exprs& comparisons, const PeeledBody& body) {
  const Expr extent = axis.operand(0);
  const Interior interior = FindInterior(axis, comparisons);
  const int64_t lead = RoundUp(interior.first, fine);
  const Expr room = interior.known.empty() ? extent : Max(interior.end - lead, 0);
  const Expr tiles = room / size;

  Statements out;
  if (tiles.range().max > 0) {
    const Expr tile = context.NewAxis(tiles);
    const auto [first, end] = ShareOf(context, axis, tiles);
    out = Span(tile, first, end, body({lead + tile * size, size, interior.known}));
  }
  if (interior.known.empty() && extent % size == 0) return out;

  Statements rest;
  Expr covered = tiles * size;
  const int64_t largest =
      tail == Tail::kHalves ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size - 1))) : 0;
  for (int64_t count = largest; count > 1; count /= 2) {
    const Expr taken = room % size / count % 2;
    if (taken == 0) continue;
    // The start is a loop variable, so that the addresses inside stay simple. It keeps what alignment it has.
    const int64_t unit = std::gcd(size, 2 * count);
    const Expr at = context.NewAxis(room.range().max / unit + 1);
    Append(rest,
           Span(at, covered / unit, covered / unit + taken, body({lead + at * unit, count, interior.known})));
    covered = tiles * size + room % size / count * count;
  }

  // One copy of the body serves both edges, as a loop over the two sides.
  const Expr steps = CeilDiv(extent, fine);
  const Expr step = context.NewAxis(steps);
  const Expr side = context.NewAxis(lead > 0 ? 2 : 1);
  const Expr before = lead > 0 ? Eq(side, 0) : Bool(false);
  const Expr count = fine == 1 ? 1 : Min(extent - step * fine, fine);
  Append(rest, For(side, Span(step, Select(before, 0, (lead + covered) / fine),
                              Select(before, Min(steps, lead / fine), steps), body({step * fine, count}))));
  // The first thread has the fewest whole tiles.
  Append(out, When(context.IsParallel(axis) ? Eq(context.Part(), 0) : Bool(true), std::move(rest)));
  return out;
}

}  // namespace

std::pair<Expr, Expr> ShareOf(const KernelContext& context, const Expr& axis, const Expr& count) {
  if (!context.IsParallel(axis)) return {0, count};
  return {count * context.Part() / context.parts(), count * (context.Part() + 1) / context.parts()};
}

Statements ForTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t fine,
                    const TileBody& body) {
  if (axis.Is(Op::kConst)) return body(0, 1);
  const PeeledBody plain = [&](const PeeledTile& tile) { return body(tile.start, tile.count); };
  if (axis.operand(0).AsInt()) return ForFixedTiles(context, axis, size, {}, plain);
  return ForBoundedTiles(context, axis, size, fine, Tail::kFineSteps, {}, plain);
}

Statements ForPeeledTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t fine,
                          const Exprs& comparisons, const PeeledBody& body) {
  if (axis.Is(Op::kConst)) return body({0, 1});
  if (axis.operand(0).AsInt()) return ForFixedTiles(context, axis, size, comparisons, body);
  if (context.compact()) return ForBoundedTiles(context, axis, size, fine, Tail::kFineSteps, {}, body);
  return ForBoundedTiles(context, axis, size, fine, fine == 1 ? Tail::kHalves : Tail::kFineSteps, comparisons,
                         body);
}

}  // namespace onnxcc
