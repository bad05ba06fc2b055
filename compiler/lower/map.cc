// Elementwise kernels: split axes until addresses are affine, merge those that run on, keep the edges of
// padding out of the interior, and vectorise the innermost. Where the formula chooses among a few cases by
// an outer axis, the cases are unrolled and jammed into the innermost loop, where they share their work:
//
//   for c < 2, i < n: out[c][i] = c == 0 ? a[i] + b[i] : a[i] - b[i]
//
// becomes
//
//   for i < n, a vector at a time: out[0][i] = a[i] + b[i]; out[1][i] = a[i] - b[i]
#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "lower/loops.h"
#include "lower/vectorize.h"

namespace onnxcc {
namespace {

// An innermost scalar loop this short is written out.
constexpr int64_t kUnrolledExtent = 4;
// The most cases that are written out in one loop: a Winograd transform of 6 by 6 has them all.
constexpr int64_t kMostJammed = 36;
// A shorter axis gets vectors only if each element takes at least so many operations.
constexpr int64_t kMinVectorExtent = 4;
constexpr int kMinWorkForShortVector = 4;
// With no more operations than this, a scalar loop costs as much as its body.
constexpr int kMaxWorkOfLightBody = 2;

// Splits each axis that appears as `i / n` or `i % n` in two, so that the addresses become affine.
void SplitAxes(KernelContext& context, Nest& nest) {
  for (int64_t k = 0; k < std::ssize(nest.axes);) {
    const Expr axis = nest.axes[k];
    const bool will_be_jammed = CasesAlong(nest.result, axis) > 1 && k + 1 < std::ssize(nest.axes);
    const int64_t factor = will_be_jammed ? 1 : SplitFactor({nest.store, nest.result}, axis);
    if (factor == 1) {
      ++k;
      continue;
    }
    const Expr outer = context.NewAxis(axis.operand(0) / factor);
    const Expr inner = context.NewAxis(factor);
    context.InheritMark(axis, outer.Is(Op::kAxis) ? outer : inner);
    nest.Replace({axis}, {outer * factor + inner});
    nest.axes = Inserted(With(nest.axes, k, inner), k, outer);
  }
}

// The operations on positions that come from the data. Scalar code does them for each element too.
int PositionWork(const Expr& e, const Expr& axis) {
  return static_cast<int>(std::ranges::count_if(Subexpressions({e}), [&](const Expr& part) {
    const bool on_position = part.op() >= Op::kMin && part.op() <= Op::kSelect &&
                             (part.dtype() == DType::kIndex || part.operand(0).dtype() == DType::kIndex);
    return on_position && !part.Is(Op::kCast) && part.Contains(Op::kElement) && Uses(part, axis);
  }));
}

// The comparisons that bound the stretch of `axis` in which a position is not mirrored, wrapped or clamped.
Exprs PlainStretch(const Expr& e, const Expr& axis) {
  const auto bounds_axis = [&](const Expr& comparison) {
    if (!IsIndexComparison(comparison) || Collect(comparison, Op::kAxis) != Exprs{axis}) return false;
    return std::abs(ConstantSlope(SlackOf(comparison), axis)) == 1;
  };
  for (const Expr& select : Collect(e, Op::kSelect)) {
    Exprs parts = Conjuncts(select.operand(0));
    const bool is_position =
        select.dtype() == DType::kIndex && Coefficient(select.operand(1), axis) == Expr(1);
    if (is_position && std::ranges::all_of(parts, bounds_axis)) return parts;
  }
  return {};
}

// Names the largest parts of the results that read memory and are the same all along `axis`. A C compiler
// must assume that each store changes them.
Statements HoistInvariants(KernelContext& context, std::vector<Nest>& cases, const Expr& axis) {
  Statements definitions;
  absl::flat_hash_map<Expr, Expr> done;
  const std::function<Expr(const Expr&)> hoist = [&](const Expr& e) {
    if (!e.Contains(Op::kElement)) return e;
    if (const auto found = done.find(e); found != done.end()) return found->second;
    if (!Uses(e, axis)) {
      const Expr name = Local(context.NewName("t"), e.dtype(), 1, e.range());
      definitions.push_back({Statement::kDefine, {name, e}});
      return done[e] = name;
    }
    Exprs operands;
    for (const Expr& operand : e.operands()) {
      // A guarded load must stay behind its guard.
      const bool stays = e.Is(Op::kGuarded) && operands.size() == 1 && !Uses(operand, axis);
      operands.push_back(stays ? operand : hoist(operand));
    }
    return done[e] = WithOperands(e, operands);
  };
  for (Nest& nest : cases) nest.result = hoist(nest.result);
  return definitions;
}

// Lowers the part of `nest` in which `axis` lies in [first, end).
Statements LowerStretch(KernelContext& context, Nest nest, const Expr& axis,
                        const std::pair<Expr, Expr>& stretch,
                        const std::function<Statements(const Nest&)>& lower) {
  const auto& [first, end] = stretch;
  if (Proven(end <= first)) return {};
  const Expr within = context.NewAxis(Max(end - first, 0));
  nest.Replace({axis}, {first + within});
  std::ranges::replace(nest.axes, axis, within);
  context.InheritMark(axis, within);
  // A stretch of one position has no loop that threads could divide.
  return When(within.Is(Op::kConst) ? context.InFirstPart({axis}) : Bool(true), lower(nest));
}

class MapLowering {
 public:
  explicit MapLowering(KernelContext& context) : context_(context), target_(context.target()) {}

  // Lowers the outermost axis, and the others inside it. `peeled` outer axes have had their edges peeled.
  Statements Lower(Nest nest, int peeled = 0) {
    // Merging would hide the cases.
    const bool has_cases =
        std::ranges::any_of(nest.axes, [&](const Expr& axis) { return CasesAlong(nest.result, axis) > 1; });
    std::erase(nest.axes, 0);
    if (!has_cases) MergeAxes(context_, nest, nest.axes);
    if (nest.axes.empty()) return SingleStores(Cases(nest));
    const Expr axis = nest.axes.front();
    if (nest.axes.size() == 1)
      return Product(ExtentsOf(jammed_)) == 1 ? Innermost(nest, axis) : Loop(Cases(nest), axis);
    if (std::optional<Statements> interleaved = Interleaved(nest)) return *std::move(interleaved);
    Exprs edges = Comparisons({nest.result});
    std::erase_if(edges, [&](const Expr& edge) {
      return !Uses(edge, axis) || peeled >= target_.style.peeled_map_axes;
    });
    int64_t cases = context_.compact() ? 1 : CasesAlong(nest.result, axis);
    if (cases * Product(ExtentsOf(jammed_)).payload() > kMostJammed) cases = 1;
    return ForPeeledTiles(context_, axis, cases, 1, edges, [&](const PeeledTile& tile) {
      Nest inner = nest;
      inner.Assume(tile.known);
      jammed_.push_back(context_.NewAxis(tile.count));
      inner.Replace({axis}, {tile.start + jammed_.back()});
      inner.axes = Part(nest.axes, 1);
      Statements body = Lower(inner, peeled + !edges.empty());
      jammed_.pop_back();
      return body;
    });
  }

 private:
  // Unswitches the innermost loop: a condition that holds for all of it or not at all is tested once,
  // outside.
  Statements Innermost(const Nest& nest, const Expr& axis) {
    const bool chooses = nest.result.Is(Op::kSelect) || nest.result.Is(Op::kGuarded);
    if (!chooses || Uses(nest.result.operand(0), axis)) return Unswitched(nest, axis);
    const Expr& condition = nest.result.operand(0);
    Nest inside = nest;
    inside.result = Assuming(Conjuncts(condition), nest.result.operand(1));
    Nest outside = nest;
    outside.result = nest.result.operand(2);
    Statements otherwise = Unswitched(outside, axis);
    return When(condition, Unswitched(inside, axis), std::move(otherwise));
  }

  Statements Unswitched(const Nest& nest, const Expr& axis) {
    if (const Exprs inside = PlainStretch(nest.result, axis); !inside.empty() && !context_.compact())
      return AroundPlainStretch(nest, axis, inside);
    return CopyOrLoop(nest, axis);
  }

  Statements CopyOrLoop(const Nest& nest, const Expr& axis) {
    std::optional<Statements> copy = LowerAsBlockCopy(context_, nest, axis);
    return copy ? *std::move(copy) : Loop({nest}, axis);
  }

  // Three loops: before the positions at which `inside` holds, over them, and after them.
  Statements AroundPlainStretch(const Nest& nest, const Expr& axis, const Exprs& inside) {
    const Expr extent = axis.operand(0);
    Expr first = 0;
    Expr end = extent;
    for (const Expr& comparison : inside) {
      const Expr slack = SlackOf(comparison);
      const Expr rest = Substitute(slack, {axis}, {0});
      if (ConstantSlope(slack, axis) == 1) {
        first = Max(first, -rest);
      } else {
        end = Min(end, rest + 1);
      }
    }
    first = Min(first, extent);
    end = Max(end, first);
    Nest plain = nest;
    plain.Assume(inside);
    plain.Assume(inside);  // The tests of the loads have only now become the same comparisons.
    const auto lower = [&](const Nest& part) {
      return part.axes[0].Is(Op::kAxis) ? CopyOrLoop(part, part.axes[0]) : SingleStores({part});
    };
    Statements out = LowerStretch(context_, nest, axis, {0, first}, lower);
    Append(out, LowerStretch(context_, plain, axis, {first, end}, lower));
    Append(out, LowerStretch(context_, nest, axis, {end, extent}, lower));
    return out;
  }

  // Where the innermost axis is 2 or 4 long, vectors run along the one outside it and are zipped. Nothing, if
  // they cannot.
  std::optional<Statements> Interleaved(const Nest& nest) {
    if (nest.axes.size() != 2 || !target_.HasShuffles() || Product(ExtentsOf(jammed_)) != 1)
      return std::nullopt;
    const Expr& axis = nest.axes[0];
    const int64_t ways = nest.axes[1].operand(0).AsInt().value_or(0);
    const int lanes = target_.WidestUnit().lanes;
    const Expr& position = nest.store.operand(1);
    if ((ways != 2 && ways != 4) || axis.range().max + 1 < lanes ||
        Coefficient(position, axis) != Expr(ways) || Coefficient(position, nest.axes[1]) != Expr(1)) {
      return std::nullopt;
    }
    bool slow = false;
    Statements out =
        ForPeeledTiles(context_, axis, lanes, lanes, Comparisons({nest.result}), [&](const PeeledTile& tile) {
          const Expr lane = context_.NewAxis(tile.count.range().max);
          const auto at = [&](const Expr& e, int64_t way) {
            return Substitute(e, nest.axes, {tile.start + lane, way});
          };
          Exprs values;
          for (int64_t way = 0; way < ways; ++way)
            values.push_back(at(Assuming(tile.known, nest.result), way));
          Vectorizer vectorize(context_, lane, lanes, tile.count);
          Statements stores = vectorize.StoreInterleaved(at(nest.store, 0), values);
          const int work = ArithmeticCost(nest.result) * static_cast<int>(ways);
          slow |= vectorize.failed() || vectorize.gathers() * target_.style.operations_per_gather > work;
          return stores;
        });
    return slow ? std::nullopt : std::optional(std::move(out));
  }

  // A copy of the nest for each position along the jammed axes.
  std::vector<Nest> Cases(const Nest& nest) const {
    const Shape extents = ExtentsOf(jammed_);
    std::vector<Nest> cases(Product(extents).payload(), nest);
    for (int64_t k = 0; k < std::ssize(cases); ++k) cases[k].Replace(jammed_, Unflatten(k, extents));
    return cases;
  }

  // The innermost loop, with the stores of all cases in its body.
  Statements Loop(std::vector<Nest> cases, const Expr& axis) {
    int lanes = target_.WidestUnit().lanes;
    Exprs results;
    for (const Nest& nest : cases) {
      lanes = std::min(lanes, ChooseLanes(nest, axis));
      results.push_back(nest.result);
    }
    const int64_t unrolled = lanes == 1 && cases.size() == 1 ? ScalarUnrolling(cases[0], axis) : 1;
    const bool hoists = lanes > 1 && target_.HasShuffles() && axis.range().max >= lanes;
    Statements out = hoists ? HoistInvariants(context_, cases, axis) : Statements{};
    // A hoisted load may be out of bounds when the loop has no trips.
    const Expr runs = out.empty() ? Bool(true) : axis.operand(0) > 0;
    Append(out, ForPeeledTiles(context_, axis, lanes * unrolled, lanes, Comparisons(results),
                               [&](const PeeledTile& tile) {
                                 std::vector<Nest> own = cases;
                                 for (Nest& nest : own) nest.Assume(tile.known);
                                 return Stores(own, axis, tile.start, tile.count, lanes);
                               }));
    return When(runs, std::move(out));
  }

  // The stores of nests that have no axis left.
  Statements SingleStores(const std::vector<Nest>& cases) {
    return Stores(cases, /*axis=*/0, /*start=*/0, /*count=*/1, /*lanes=*/1);
  }

  // The stores for `count` positions from `start` on: one vector, or with one lane, as many scalars.
  Statements Stores(const std::vector<Nest>& cases, const Expr& axis, const Expr& start, const Expr& count,
                    int lanes) {
    Statements stores;
    for (int64_t k = 0; k < (lanes == 1 ? count.payload() : 1); ++k) {
      const Expr lane = lanes == 1 ? k : context_.NewAxis(count.range().max);
      Vectorizer vectorize(context_, lane, lanes, count);
      for (Nest nest : cases) {
        nest.Replace({axis}, {start + lane});
        stores.push_back(vectorize.Store(nest.store, nest.result));
      }
      if (!vectorize.failed()) continue;
      // What vectorises along the whole axis may still need a division in this stretch of it.
      const Expr element = context_.NewAxis(count);
      return For(element, Stores(cases, axis, start + element, /*count=*/1, /*lanes=*/1));
    }
    return stores;
  }

  int64_t ScalarUnrolling(const Nest& nest, const Expr& axis) const {
    const int64_t extent = axis.operand(0).AsInt().value_or(0);
    if (context_.compact() || extent == 0) return 1;
    if (extent <= kUnrolledExtent) return extent;
    const bool light =
        ArithmeticCost(nest.result) <= kMaxWorkOfLightBody && Comparisons({nest.result}).empty();
    return light ? std::min<int64_t>(extent, target_.style.map_steps_per_trip) : 1;
  }

  // The narrowest vector that covers the axis, or else the widest. It is 1 where vectors would not pay.
  int ChooseLanes(const Nest& nest, const Expr& axis) {
    int lanes = target_.WidestUnit().lanes;
    for (const VectorUnit& unit : target_.units) lanes = unit.lanes > axis.range().max ? unit.lanes : lanes;
    const int work = ArithmeticCost(nest.result);
    if (lanes == 1 || (axis.range().max + 1 < kMinVectorExtent && work < kMinWorkForShortVector)) return 1;
    Vectorizer trial(context_, axis, lanes, lanes);
    trial.Store(nest.store, nest.result);
    if (trial.failed()) {
      const bool scattered = Coefficient(nest.store.operand(1), axis) != Expr(1);
      context_.Remark(scattered ? "scalar: its results are not adjacent"
                                : "scalar: vectors lack " + trial.obstacle());
      return 1;
    }
    if (trial.gathers() * target_.style.operations_per_gather <= work + PositionWork(nest.result, axis))
      return lanes;
    context_.Remark("scalar: its operands are not adjacent, and it does little with them");
    return 1;
  }

  KernelContext& context_;
  const Target& target_;
  Indices jammed_;  // Outer axes whose cases are written out inside the innermost loop.
};

// The condition `axis < constant` on which a concatenation of fixed sizes chooses its first part, or
// undefined.
Expr ConcatenationSeam(const Nest& nest) {
  if (!nest.result.Is(Op::kSelect) || nest.result.operand(2).Is(Op::kConst)) return {};
  const Expr& choice = nest.result.operand(0);
  if (!choice.Is(Op::kLt) || !std::ranges::count(nest.axes, choice.operand(0))) return {};
  const Expr& axis = choice.operand(0);
  return choice.operand(1).AsInt() && axis.operand(0).AsInt() ? choice : Expr();
}

}  // namespace

Statements LowerMap(KernelContext& context, Nest nest) {
  // The parts of a concatenation get a loop each.
  if (const Expr choice = ConcatenationSeam(nest); choice.defined()) {
    const Expr& axis = choice.operand(0);
    const auto lower = [&](const Nest& part) { return LowerMap(context, part); };
    Statements out = LowerStretch(context, nest, axis, {0, choice.operand(1)}, lower);
    Append(out, LowerStretch(context, nest, axis, {choice.operand(1), axis.operand(0)}, lower));
    return out;
  }
  SplitAxes(context, nest);
  if (std::optional<Statements> tiled = LowerTransposingMap(context, nest)) return *std::move(tiled);
  return MapLowering(context).Lower(std::move(nest));
}

}  // namespace onnxcc
