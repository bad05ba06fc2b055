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
    if (holds(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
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
    const int64_t slope = ConstantSlope(slack, axis);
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

// How the remainder of a bounded interior is covered.
enum class Tail : uint8_t {
  kTailSteps,  // In steps of `tail_step`.
  kHalves,     // With at most one tile of each smaller power of two, and then in such steps.
};

// The loops along an axis whose extent is known only at run time.
class BoundedTiles {
 public:
  BoundedTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t tail_step,
               const Exprs& comparisons, const PeeledBody& body)
      : context_(context),
        axis_(axis),
        extent_(axis.operand(0)),
        size_(size),
        tail_step_(tail_step),
        body_(body),
        interior_(FindInterior(axis, comparisons)),
        lead_(RoundUp(interior_.first, tail_step)),
        length_(interior_.known.empty() ? extent_ : Max(interior_.end - lead_, 0)),
        tiles_(length_ / size),
        covered_(tiles_ * size) {}

  Statements Lower(Tail tail) && {
    Statements out = WholeTiles();
    if (interior_.known.empty() && extent_ % size_ == 0) return out;
    Statements rest = tail == Tail::kHalves ? HalvingTiles() : Statements{};
    Append(rest, Edges());
    // The first thread has the fewest whole tiles, so it takes the rest.
    Append(out, When(context_.InFirstPart({axis_}), std::move(rest)));
    return out;
  }

 private:
  Statements WholeTiles() {
    if (tiles_.range().max <= 0) return {};
    const Expr tile = context_.NewAxis(tiles_);
    const auto [first, end] = ShareOf(context_, axis_, tiles_);
    return Span(tile, first, end, body_({lead_ + tile * size_, size_, interior_.known}));
  }

  // One tile for each bit that is set in the length of the remainder, but the lowest.
  Statements HalvingTiles() {
    Statements out;
    const auto largest = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size_ - 1)));
    for (int64_t count = largest; count > 1; count /= 2) {
      const Expr taken = length_ % size_ / count % 2;
      if (taken == 0) continue;
      // The start is a loop variable, so that the addresses inside stay simple. It keeps what alignment it
      // has.
      const int64_t unit = std::gcd(size_, 2 * count);
      const Expr at = context_.NewAxis(length_.range().max / unit + 1);
      Append(out, Span(at, covered_ / unit, covered_ / unit + taken,
                       body_({lead_ + at * unit, count, interior_.known})));
      covered_ = tiles_ * size_ + length_ % size_ / count * count;
    }
    return out;
  }

  // What lies before the interior and after its tiles. One copy of the body serves both, in a loop over the
  // two sides.
  Statements Edges() {
    const Expr steps = CeilDiv(extent_, tail_step_);
    const Expr step = context_.NewAxis(steps);
    const Expr side = context_.NewAxis(lead_ > 0 ? 2 : 1);
    const Expr before = lead_ > 0 ? Eq(side, 0) : Bool(false);
    const Expr count = tail_step_ == 1 ? 1 : Min(extent_ - step * tail_step_, tail_step_);
    const Expr first = Select(before, 0, (lead_ + covered_) / tail_step_);
    const Expr end = Select(before, Min(steps, lead_ / tail_step_), steps);
    return For(side, Span(step, first, end, body_({step * tail_step_, count})));
  }

  KernelContext& context_;
  const Expr axis_;
  const Expr extent_;
  const int64_t size_;
  const int64_t tail_step_;
  const PeeledBody& body_;
  const Interior interior_;
  const int64_t lead_;  // Where the first whole tile starts.
  const Expr length_;   // Of the interior, from there on.
  const Expr tiles_;
  Expr covered_;  // How much of that length has tiles so far.
};

}  // namespace

std::pair<Expr, Expr> ShareOf(const KernelContext& context, const Expr& axis, const Expr& count) {
  if (!context.IsParallel(axis)) return {0, count};
  return {count * context.Part() / context.parts(), count * (context.Part() + 1) / context.parts()};
}

Statements ForShare(const KernelContext& context, const Expr& axis, Statements body) {
  const auto [first, end] = ShareOf(context, axis, axis.operand(0));
  return Span(axis, first, end, std::move(body));
}

Statements ForTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t tail_step,
                    const TileBody& body) {
  if (axis.Is(Op::kConst)) return body(0, 1);
  const PeeledBody plain = [&](const PeeledTile& tile) { return body(tile.start, tile.count); };
  if (axis.operand(0).AsInt()) return ForFixedTiles(context, axis, size, {}, plain);
  return BoundedTiles(context, axis, size, tail_step, {}, plain).Lower(Tail::kTailSteps);
}

Statements ForPeeledTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t tail_step,
                          const Exprs& comparisons, const PeeledBody& body) {
  if (axis.Is(Op::kConst)) return body({0, 1});
  if (axis.operand(0).AsInt()) return ForFixedTiles(context, axis, size, comparisons, body);
  if (context.compact())
    return BoundedTiles(context, axis, size, tail_step, {}, body).Lower(Tail::kTailSteps);
  const Tail tail = tail_step == 1 ? Tail::kHalves : Tail::kTailSteps;
  return BoundedTiles(context, axis, size, tail_step, comparisons, body).Lower(tail);
}

}  // namespace onnxcc
