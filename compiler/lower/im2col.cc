// Filling the im2col buffer. A row whose window lies wholly inside the tensor is copied without tests. Bytes
// that a dual MAC wants as 16-bit numbers are widened a word at a time, which leaves each four in the order
// 0, 2, 1, 3. For a vector instruction that takes such numbers, the whole buffer is put in that order
// afterwards.
#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/dot.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kWidenedWordsPerTrip = 12;

// Whether `comparison` holds throughout the window. It is affine, so the ends of the axes decide.
Expr HoldsEverywhere(const Expr& comparison, const Indices& window) {
  Expr all = comparison;
  for (const Expr& axis : AxesUsed(comparison, window)) {
    if (!Coefficient(comparison.operand(1) - comparison.operand(0), axis)) return Bool(false);
    all = Substitute(all, {axis}, {0}) && Substitute(all, {axis}, {axis.operand(0) - 1});
  }
  return all;
}

// The load that `value` only widens, if its bytes lie side by side along `axis`. Else undefined.
Expr AdjacentBytes(Expr value, const Expr& axis) {
  while (value.Is(Op::kCast) && RangeOf(value.dtype()).Contains(value.operand(0).range()))
    value = value.operand(0);
  const bool bytes = value.Is(Op::kElement) && (value.dtype() == DType::kI8 || value.dtype() == DType::kU8);
  return bytes && Coefficient(value.operand(1), axis) == Expr(1) ? value : Expr();
}

// The four elements from `first` on, in interleaved order.
Statements WidenFour(const Nest& nest, const Expr& axis, const Expr& first) {
  const auto at = [&](const Expr& e, int k) { return Substitute(e, {axis}, {first + k}); };
  const auto address = [&](const Expr& element, int k) {
    return Address(element.operand(0), at(element.operand(1), k));
  };
  const Expr bytes = AdjacentBytes(nest.result, axis);
  Statements out;
  for (int half = 0; half < 2; ++half) {
    Expr pair;
    if (bytes.defined()) pair = BytePair(bytes.dtype(), LoadUnalignedBytes(address(bytes, 0)), half);
    if (const auto fill = nest.result.AsInt())
      pair = ConstBits(DType::kI32, static_cast<int32_t>(static_cast<uint16_t>(*fill) * 0x10001U));
    if (pair.defined()) {
      out.push_back(RuntimeCall("store_pair", {address(nest.store, 2 * half), pair}));
    } else {
      for (int k = 0; k < 2; ++k)
        out.push_back({Statement::kAssign, {at(nest.store, 2 * half + k), at(nest.result, half + 2 * k)}});
    }
  }
  return out;
}

// Like LowerMap, but interleaved. The innermost axis is a multiple of four.
Statements WidenInterleaved(KernelContext& context, Nest nest) {
  MergeAxes(context, nest, nest.axes);
  const Expr axis = nest.axes.back();
  const auto run = [&](const Expr& value) {
    Nest own = nest;
    own.result = value;
    const bool by_words = value.AsInt() || AdjacentBytes(value, axis).defined();
    const int64_t words = by_words && !context.compact() ? kWidenedWordsPerTrip : 1;
    const int64_t per_trip = NearDivisor(axis.operand(0).payload() / kWordBytes, words);
    return ForTiles(context, axis, per_trip * kWordBytes, kWordBytes,
                    [&](const Expr& start, const Expr& count) {
                      Statements out;
                      for (int64_t done = 0; done < count.payload(); done += kWordBytes)
                        Append(out, WidenFour(own, axis, start + done));
                      return out;
                    });
  };

  // Where the whole run is data or the whole run is padding, one test decides which.
  const Exprs edges = Comparisons({nest.result});
  const auto padding = [&](const Expr& edge) { return Substitute(nest.result, {edge}, {Bool(false)}); };
  const bool uniform = !edges.empty() && std::ranges::all_of(edges, [&](const Expr& edge) {
    return !Uses(edge, axis) && padding(edge) == padding(edges[0]);
  });
  Statements out = uniform ? When(AllOf(edges), run(Assuming(edges, nest.result)), run(padding(edges[0])))
                           : run(nest.result);
  return ForAll(Part(nest.axes, 0, std::ssize(nest.axes) - 1), std::move(out));
}

}  // namespace

Statements FillIm2col(KernelContext& context, const TiledNest& nest, const Im2col& buffer) {
  const DType type = buffer.pointer.dtype();
  const Shape window = ExtentsOf(nest.window);
  const Expr row = context.NewAxis(buffer.rows);
  const Expr store = Element(buffer.pointer, row * buffer.length + Flatten(nest.window, window));
  const Expr data = Substitute(Cast(type, nest.term.operand(0)), {nest.row}, {buffer.first_row + row});
  const Exprs edges = Comparisons({data});
  const bool widens_words = nest.tiling.interleaved && type == DType::kI16;
  // Without padding, the rows may run on from one to the next.
  if (widens_words && edges.empty())
    return WidenInterleaved(context, {Joined({row}, nest.window), store, data});

  const auto copy = [&](const Expr& value) {
    const Nest map{nest.window, store, value};
    return widens_words ? WidenInterleaved(context, map) : LowerMap(context, map);
  };
  Expr interior = Bool(true);
  for (const Expr& edge : edges) interior = interior && HoldsEverywhere(edge, nest.window);
  Statements fill = When(interior, copy(Assuming(edges, data)), copy(data));
  // The taps past the end meet zero weights, but should not be read uninitialised.
  if (const int64_t taps = Product(window).payload(); buffer.length > taps) {
    const Expr past = context.NewAxis(buffer.length - taps);
    Append(fill,
           LowerMap(context,
                    {{past}, Element(buffer.pointer, row * buffer.length + taps + past), Const(type, 0)}));
  }
  Statements out = For(row, std::move(fill));
  if (nest.tiling.dot->ReordersData()) {
    const Exprs arguments = {Address(buffer.pointer, 0), buffer.rows * buffer.length};
    out.push_back(RuntimeCall(Cat("i32x", nest.tiling.lanes, "_interleave"), arguments));
  }
  return out;
}

}  // namespace onnxcc
