// A walk keeps its position in a variable, and loops while that is below the limit. Each step waits for the
// loads of the one before, so a core that runs out of order takes several walks in turns. One that has ended
// then idles at the limit, where the step leads to 0:
//
//   while (min(a, b) < limit) {
//     a = max(a, next(min(a, limit)));
//     b = max(b, next(min(b, limit)));
//   }
#include "lower/walk.h"

#include <algorithm>

#include "ir/shape.h"
#include "lower/tile_loops.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// In a table of two children for each node, the carry of a comparison can pick the child. C compilers miss
// that.
Expr WithChildByCarry(KernelContext& context, const Expr& next, const Expr& node, Statements& out) {
  if (!next.Is(Op::kCast) || !next.operand(0).Is(Op::kElement)) return next;
  const Expr& element = next.operand(0);
  for (const Expr& test : Collect(element.operand(1), Op::kLe)) {
    const Expr rest = element.operand(1) - 2 * node - Cast(DType::kIndex, test);
    if (test.operand(0).dtype() != DType::kU32 || Uses(rest, node)) continue;
    const Expr child = Local(context.NewName("child"), DType::kIndex, 1, {0, 2 * node.range().max + 1});
    out.push_back(
        {Statement::kDefine, {child, Runtime("child_of", DType::kI32, 1, Joined({node}, test.operands()))}});
    return Cast(DType::kIndex, Element(element.operand(0), rest + child));
  }
  return next;
}

}  // namespace

Statements LowerWalks(KernelContext& context, const Indices& axes, const Expr& place, int64_t limit,
                      const std::function<Expr(const Expr& position)>& next) {
  Indices loops = axes;
  std::erase(loops, 0);
  const Expr inner = loops.empty() ? Expr(0) : loops.back();
  const int64_t walks = loops.empty() ? 1 : inner.operand(0).AsInt().value_or(1);
  const int64_t together = CeilDiv(walks, CeilDiv(walks, int64_t{context.target().style.overlapped_walks}));
  const auto walk = [&](const Expr& first, const Expr& count) {
    const bool alone = count == 1;
    Statements out;
    Statements steps;
    Statements stores;
    Expr least;
    for (int64_t k = 0; k < count.payload(); ++k) {
      const auto own = [&](const Expr& e) {
        return inner.Is(Op::kAxis) ? Substitute(e, {inner}, {first + k}) : e;
      };
      const Expr start = Cast(DType::kIndex, own(place));
      const Expr position = Local(context.NewName("position"), DType::kIndex, 1, start.range());
      const Expr node = Local(context.NewName("node"), DType::kIndex, 1, {0, alone ? limit - 1 : limit});
      out.push_back({Statement::kDeclare, {position, start}});
      steps.push_back({Statement::kDefine, {node, alone ? position : Min(position, limit)}});
      const Expr after = WithChildByCarry(context, own(next(node)), node, steps);
      steps.push_back({Statement::kAssign, {position, alone ? after : Max(position, after)}});
      stores.push_back({Statement::kAssign, {own(place), Cast(place.dtype(), position)}});
      least = k == 0 ? position : Min(least, position);
    }
    out.push_back({Statement::kWhile, {least < limit}, std::move(steps)});
    Append(out, std::move(stores));
    return out;
  };
  if (together > 1) loops.pop_back();
  Statements body = together > 1 ? ForTiles(context, inner, together, 1, walk) : walk(inner, 1);
  return ForAll(loops, std::move(body));
}

}  // namespace onnxcc
