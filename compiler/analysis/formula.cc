#include "analysis/formula.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

bool IsZeroPadding(const Expr& e) {
  if (!e.Is(Op::kSelect) || e.operand(2).AsDouble() != 0) return false;
  const Expr& test = e.operand(0);
  return !test.Contains(Op::kLoad) && !test.Contains(Op::kAccumulator);
}

// Takes one from `budget` for each float operation on each path, and stops as soon as it is used up.
bool FitsAsTree(const Expr& e, int& budget) {
  if (!IsFloat(e.dtype()) || e.operands().empty() || e.Is(Op::kLoad)) return true;
  if (--budget < 0) return false;
  return std::ranges::all_of(e.operands(), [&](const Expr& operand) { return FitsAsTree(operand, budget); });
}

}  // namespace

UseCounts CountUses(const Graph& graph) {
  UseCounts uses;
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      for (Value input : node->inputs) ++uses[input];
    }
    for (Value result : region.results) ++uses[result];
  });
  return uses;
}

ComputeOp MapFormula(ComputeOp op, const std::function<Expr(const Expr&)>& f) {
  if (op.term.defined()) op.term = f(op.term);
  op.result = f(op.result);
  return op;
}

Expr MapEachLoad(const Expr& e, const std::function<Expr(const Expr& load)>& f) {
  return Transform(e, [&](const Expr& part) { return part.Is(Op::kLoad) ? f(part) : part; });
}

Expr InlineLoadsOf(const Expr& e, const std::function<bool(Value)>& chosen) {
  return MapEachLoad(e, [&](const Expr& load) {
    return chosen(load.tensor()) ? ElementOf(*load.tensor().node, load.operands()) : load;
  });
}

const ComputeOp* ElementwiseFormulaBehind(const Expr& e) {
  const auto* op = e.Is(Op::kLoad) ? e.tensor().node->As<ComputeOp>() : nullptr;
  return op != nullptr && !op->term.defined() ? op : nullptr;
}

Exprs LoadsOf(const ComputeOp& op) {
  return Joined(Collect(op.term, Op::kLoad), Collect(op.result, Op::kLoad));
}

Indices WindowAxes(const Node& compute) {
  return Axes(compute.As<ComputeOp>()->window, compute.value().rank());
}

Indices AllAxes(const Node& compute) { return Joined(Axes(compute.value().shape()), WindowAxes(compute)); }

Expr BiasedSum(const Expr& result, bool (*is_known)(const Expr&)) {
  for (const Expr& sum : Collect(result, Op::kAdd)) {
    if (!sum.operand(0).Is(Op::kAccumulator) || !is_known(sum.operand(1))) continue;
    const Expr placeholder = State(sum.dtype(), {});
    if (!Substitute(result, {sum}, {placeholder}).Contains(Op::kAccumulator)) return sum;
  }
  return {};
}

Expr WithoutRepeatedGuards(const Expr& e) {
  return Transform(e, [](const Expr& part) {
    if (!part.Is(Op::kSelect)) return part;
    const Exprs known = Conjuncts(part.operand(0));
    const Expr chosen = Assuming(known, part.operand(1));
    return Select(part.operand(0), chosen, part.operand(2));
  });
}

Expr UnpaddedElement(const Expr& e) { return IsZeroPadding(e) ? UnpaddedElement(e.operand(1)) : e; }

Exprs PaddingTests(const Expr& e) {
  return IsZeroPadding(e) ? Joined({e.operand(0)}, PaddingTests(e.operand(1))) : Exprs();
}

bool IsUniformIndex(const Expr& index) {
  return !index.Contains(Op::kAxis) && !index.Contains(Op::kLoad) && !index.Contains(Op::kAccumulator);
}

Expr PositionOf(const Expr& load) { return Flatten(load.operands(), load.tensor().shape()); }

bool ReadsInOrder(const Expr& load, const Shape& shape) {
  const Shape& source = load.tensor().shape();
  return Product(source) == Product(shape) && PositionOf(load) == Flatten(Axes(shape), shape) &&
         Proven(InBounds(load.operands(), source));
}

Exprs Divisions(const Exprs& roots) {
  Exprs found = Subexpressions(roots);
  std::erase_if(found, [](const Expr& e) {
    return e.dtype() != DType::kIndex || !(e.Is(Op::kDiv) || e.Is(Op::kMod)) || !e.Contains(Op::kAxis);
  });
  return found;
}

int64_t SplitFactor(const Exprs& roots, const Expr& axis) {
  if (!axis.Is(Op::kAxis)) return 1;
  for (const Expr& division : Divisions(roots)) {
    const int64_t divisor = division.operand(1).AsInt().value_or(0);
    if (division.operand(0) == axis && divisor > 1 && axis.operand(0) % divisor == 0) return divisor;
  }
  return 1;
}

bool CanMerge(const Exprs& roots, const Expr& outer, const Expr& inner) {
  const Expr extent = inner.operand(0);
  const Expr both = Axis(-1, outer.operand(0) * extent);
  return std::ranges::all_of(roots, [&](const Expr& root) {
    return Divisions({Substitute(root, {outer, inner}, {both / extent, both % extent})}).size() <=
           Divisions({root}).size();
  });
}

bool IsTooLargeAsTree(const Expr& e) {
  int budget = 512;  // About twice the operations that fusion allows a formula.
  return !FitsAsTree(e, budget);
}

bool IsConstantFormula(const Expr& e) {
  return !e.Contains(Op::kSymbol) && !e.Contains(Op::kAccumulator) && !e.Contains(Op::kState) &&
         std::ranges::all_of(Collect(e, Op::kLoad),
                             [](const Expr& load) { return ConstantOf(load.tensor()); }) &&
         StaticDims(ExtentsOf(Collect(e, Op::kAxis)));
}

Indices AxesUsed(const Expr& e, const Indices& axes) {
  Indices used = axes;
  const Exprs all = Collect(e, Op::kAxis);
  std::erase_if(used, [&](const Expr& axis) { return !std::ranges::count(all, axis); });
  return used;
}

Shape ExtentsOf(const Indices& axes) {
  Shape extents;
  for (const Expr& axis : axes) extents.push_back(axis.Is(Op::kAxis) ? axis.operand(0) : 1);
  return extents;
}

bool OnlyCopies(const Shape& shape, const ComputeOp& op) {
  return op.result.Is(Op::kLoad) && ReadsInOrder(op.result, shape);
}

bool CanOverwrite(const Node& compute, Value input) {
  const ComputeOp& op = *compute.As<ComputeOp>();
  const auto harmless = [&](const Expr& load) {
    return load.tensor() != input || (ReadsInOrder(load, compute.value().shape()) && !Uses(op.term, load));
  };
  return input.dtype() == compute.value().dtype() && std::ranges::all_of(LoadsOf(op), harmless);
}

int64_t CasesAlong(const Expr& e, const Expr& axis) {
  constexpr int64_t kMostCases = 8;
  if (!axis.Is(Op::kAxis)) return 1;
  for (const Expr& select : Collect(e, Op::kSelect)) {
    const Expr& test = select.operand(0);
    if (select.dtype() == DType::kIndex || !test.Is(Op::kEq) || test.Contains(Op::kElement) ||
        test.Contains(Op::kLoad) || Collect(test, Op::kAxis) != Exprs{axis})
      continue;
    const Exprs remainders = Collect(test, Op::kMod);
    const Expr& period = remainders.empty() ? axis.operand(0) : remainders[0].operand(1);
    if (const auto cases = period.AsInt(); cases && *cases <= kMostCases) return *cases;
  }
  return 1;
}

Expr RareCondition(const Expr& result) {
  for (const Expr& select : Collect(result, Op::kSelect)) {
    if (select.operand(1).Is(Op::kAccumulator)) return select.operand(0);
  }
  return Bool(true);
}

std::optional<int64_t> SampledChannels(const ComputeOp& op, const Shape& shape) {
  constexpr int64_t kFewestChannels = 8;
  const auto is_sampled = [](const Expr& index) {
    return index.Contains(Op::kLoad) && !IsFixedFormula(index);
  };
  const Indices axes = Axes(shape);
  const Exprs loads = LoadsOf(op);
  for (const Expr& load : loads) {
    if (std::ranges::count_if(load.operands(), is_sampled) < 2) continue;
    if (!op.term.defined() && std::ranges::count(loads, load.tensor(), &Expr::tensor) == 1) continue;
    for (int64_t k = 0; k < std::ssize(axes); ++k) {
      const auto uses = [&](const Expr& index) { return Uses(index, axes[k]); };
      const bool plain = std::ranges::count(load.operands(), axes[k]) == 1 &&
                         std::ranges::count_if(load.operands(), uses) == 1;
      if (plain && Proven(shape[k] >= kFewestChannels)) return k;
    }
  }
  return std::nullopt;
}

std::optional<Factors> FactorsOf(const ComputeOp& op) {
  if (op.reducer != Reducer::kSum || !op.term.Is(Op::kMul)) return std::nullopt;
  const Expr& a = op.term.operand(0);
  const Expr& b = op.term.operand(1);
  if (a == b || !a.Contains(Op::kLoad) || !b.Contains(Op::kLoad)) return std::nullopt;
  return IsFixedFormula(a) ? Factors{b, a} : Factors{a, b};
}

int64_t MacsOf(const Node& node) {
  int64_t macs = 0;
  for (const Graph* region : RegionsOf(node)) macs = std::max(macs, MacsOf(*region));
  if (const auto* loop = node.As<LoopOp>()) {
    const int64_t trips = loop->conditional ? 1 : std::max<int64_t>(loop->trips.range().max, 0);
    return trips > 0 && macs > kMostMacs / trips ? kMostMacs : macs * trips;
  }
  const auto* op = node.As<ComputeOp>();
  if (!op || !FactorsOf(*op)) return macs;
  return ElementCount(Capacities(Joined(node.value().shape(), op->window)));
}

int64_t MacsOf(const Graph& graph) {
  int64_t macs = 0;
  for (const auto& node : graph.nodes) macs = std::min(kMostMacs, macs + MacsOf(*node));
  return macs;
}

}  // namespace onnxcc
