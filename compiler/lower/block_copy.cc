// A loop that only copies or fills becomes a call:
//
//   for i < 96: out[8 + i] = x[i]    becomes    copy_bytes(&out[8], &x[0], 96 * sizeof(*x))
//
// Where the C library is slow at that, as on microcontrollers, the run is cut into pieces so small that the C
// compiler moves them itself.
#include <algorithm>

#include "ir/polynomial.h"
#include "lower/loops.h"

namespace onnxcc {

std::optional<Statements> LowerAsBlockCopy(KernelContext& context, const Nest& nest, const Expr& axis) {
  constexpr int64_t kLaneBytes = 4;
  constexpr int64_t kPiecesPerTrip = 4;
  const auto adjacent = [&](const Expr& e) {
    return e.Is(Op::kElement) && Coefficient(e.operand(1), axis) == Expr(1);
  };
  const int64_t element_bytes = Bits(nest.store.dtype()) / 8;
  if (element_bytes == 0 || !adjacent(nest.store)) return std::nullopt;
  // memcpy forbids copying a block onto itself, which cannot happen on the way to the im2col buffer.
  const bool may_overlap = context.overwrites() && nest.store.operand(0) != context.scratch();
  const bool copies = adjacent(nest.result) && !may_overlap;
  const bool fills = element_bytes == 1 && IsInteger(nest.store.dtype()) && !Uses(nest.result, axis);
  if (!copies && !fills) return std::nullopt;

  const auto move = [&](const Expr& start, const Expr& count) -> Statements {
    const auto at = [&](const Expr& e) {
      return Address(e.operand(0), Substitute(e.operand(1), {axis}, {start}));
    };
    if (copies) return {RuntimeCall("copy_bytes", {at(nest.store), at(nest.result), count * element_bytes})};
    return {RuntimeCall("fill_bytes", {at(nest.store), nest.result, count})};
  };
  if (context.target().style.has_fast_memcpy) {
    const auto [first, end] = ShareOf(context, axis, axis.operand(0));
    return move(first, end - first);
  }
  const int64_t piece =
      std::max<int64_t>(kLaneBytes * context.target().WidestUnit().lanes / element_bytes, 1);
  return ForTiles(context, axis, piece * kPiecesPerTrip, piece, [&](const Expr& start, const Expr& count) {
    if (!count.AsInt()) return move(start, count);
    Statements moves;
    for (int64_t done = 0; done < count.payload(); done += piece)
      Append(moves, move(start + done, Min(count - done, piece)));
    return moves;
  });
}

}  // namespace onnxcc
