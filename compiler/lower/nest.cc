#include "lower/nest.h"

#include <algorithm>
#include <utility>

#include "analysis/formula.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// Up to this many tiles at an edge are written out one by one.
constexpr int64_t kMostEdgeTiles = 2;

// The first of [begin, end) where a predicate that turns true once holds, or `end`.
int64_t FirstWhere(int64_t begin, int64_t end, const std::function<bool(int64_t)>& holds) {
  while (begin < end) {
    const int64_t middle = (begin + end) / 2;
    holds(middle) ? end = middle : begin = middle + 1;
  }
  return begin;
}

}  // namespace

void Nest::Replace(const Exprs& from, const Exprs& to) {
  for (Expr* e : {&store, &result, &term}) *e = Substitute(*e, from, to);
}

Expr KernelContext::Scratch(DType type, int64_t elements) {
  if (!scratch_.defined()) scratch_ = Pointer("panel", type, elements);
  return scratch_;
}

void MergeAxes(KernelContext& context, Nest& nest, Indices& axes, const Expr& keep, Expr& follow) {
  std::erase_if(axes, [](const Expr& axis) { return axis.Is(Op::kConst); });
  for (int64_t k = std::ssize(axes) - 1; k > 0; --k) {
    const Expr outer = axes[k - 1];
    const Expr inner = axes[k];
    if (outer == keep || inner == keep || !CanMerge({nest.store, nest.result, nest.term}, outer, inner))
      continue;
    const Expr extent = inner.operand(0);
    const Expr both = context.NewAxis(outer.operand(0) * extent);
    nest.Replace({outer, inner}, {both / extent, both % extent});
    axes = With(Without(axes, k), k - 1, both);
    if (follow == outer || follow == inner) follow = both;
  }
}

int64_t CasesAlong(const Expr& e, const Expr& axis) {
  constexpr int64_t kMostCases = 8;
  if (!axis.Is(Op::kAxis) || !axis.operand(0).AsInt()) return 1;
  for (const Expr& select : Collect(e, Op::kSelect)) {
    const Expr& test = select.operand(0);
    if (select.dtype() == DType::kIndex || !test.Is(Op::kEq) || test.Contains(Op::kElement) ||
        test.Contains(Op::kLoad) || Collect(test, Op::kAxis) != Exprs{axis})
      continue;
    const Exprs remainders = Collect(test, Op::kMod);
    const int64_t cases =
        remainders.empty() ? axis.operand(0).payload() : remainders[0].operand(1).range().max;
    if (cases <= kMostCases) return cases;
  }
  return 1;
}

Exprs Comparisons(const Exprs& roots) {
  Exprs found = Subexpressions(roots);
  std::erase_if(found, [](const Expr& e) {
    return !(e.Is(Op::kLt) || e.Is(Op::kLe)) || e.operand(0).dtype() != DType::kIndex ||
           e.Contains(Op::kElement);
  });
  return found;
}

Statements ForTiles(KernelContext& context, const Expr& axis, int64_t size, int64_t fine,
                    const Exprs& comparisons, const TileBody& body) {
  if (axis.Is(Op::kConst)) return body(0, 1);
  Statements out;
  const auto loop = [&](const Expr& first, const Expr& count) {
    if (count == 0) return;
    const Expr tile = context.NewAxis(count);
    Append(out, For(tile, body((first + tile) * size, size)));
  };
  const Expr extent = axis.operand(0);
  if (!extent.AsInt()) {
    loop(0, extent / size);
    if (size == 1) return out;
    const Expr step = context.NewAxis(CeilDiv(extent % size, fine));
    const Expr start = extent / size * size + step * fine;
    const Expr count = fine == 1 ? 1 : Min(extent - start, fine);
    if (count.range().max > 0) Append(out, For(step, body(start, count)));
    return out;
  }

  const int64_t tiles = extent.payload() / size;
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
    if (last - first > kMostEdgeTiles) return loop(first, last - first);
    for (int64_t tile = first; tile < last; ++tile) loop(tile, 1);
  };
  edge(0, begin);
  loop(begin, end - begin);
  edge(end, tiles);
  if (extent.payload() % size != 0) Append(out, body(tiles * size, extent.payload() % size));
  return out;
}

Statements ForEachRun(Statements statements, const RunRewriter& rewrite) {
  Statements out;
  Statements run;
  for (Statement& statement : statements) {
    const bool compound = statement.kind == Statement::kFor || statement.kind == Statement::kIf;
    if (compound) {
      rewrite(std::exchange(run, {}), out);
      statement.body = ForEachRun(std::move(statement.body), rewrite);
      statement.otherwise = ForEachRun(std::move(statement.otherwise), rewrite);
    }
    run.push_back(std::move(statement));
    if (compound) rewrite(std::exchange(run, {}), out);
  }
  rewrite(std::move(run), out);
  return out;
}

}  // namespace onnxcc
