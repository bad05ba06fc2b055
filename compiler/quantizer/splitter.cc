// Integer lowering knows two forms of a formula. One is fixed-point arithmetic: a sum of elements and
// products of two, perhaps under a clamp or a leaky Relu. The other is any function of a single element,
// which becomes a table. The splitter descends from the root, keeps as much as has one of these forms, and
// cuts each operand that does not fit into a tensor of its own, which is split in turn.
#include "quantizer/splitter.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/shape.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

bool IsClamp(const Expr& e) { return e.Is(Op::kMin) || e.Is(Op::kMax); }
bool IsArithmetic(const Expr& e) { return IsBasicArithmetic(e) || e.Is(Op::kNeg); }

// An element of a tensor that will be rounded, or that holds integers already.
bool IsElement(const Expr& e) {
  const Expr x = UnpaddedElement(e);
  if (x.Is(Op::kCast)) return Bits(x.operand(0).dtype()) <= 16 && !HasFloat(x.operand(0));
  return x.Is(Op::kLoad) || IsDequantizedElement(x);
}

bool IsLeaf(const Expr& e) { return IsConstantFormula(e) || IsElement(e) || e.Is(Op::kAccumulator); }

// The `y` of `y < 0 ? slope * y : y` and its like, or undefined.
Expr LeakyOperand(const Expr& e) {
  if (!e.Is(Op::kSelect) || (!e.operand(0).Is(Op::kLt) && !e.operand(0).Is(Op::kLe))) return {};
  const Expr& test = e.operand(0);
  const size_t side = test.operand(1).AsDouble() == 0 ? 0 : 1;
  const Expr& y = test.operand(side);
  const auto is_multiple = [&](const Expr& x) {
    const auto is_factor = [&](const Expr& factor) { return factor == y || IsConstantFormula(factor); };
    return x == y ||
           (x.Is(Op::kMul) && x.operand(0) != x.operand(1) && std::ranges::all_of(x.operands(), is_factor));
  };
  const bool leaks =
      test.operand(1 - side).AsDouble() == 0 && is_multiple(e.operand(1)) && is_multiple(e.operand(2));
  return leaks && y.dtype() == DType::kF32 ? y : Expr();
}

// One element or the accumulator, plus constants.
bool IsShiftedLeaf(const Expr& e) {
  if (!e.Is(Op::kAdd)) return IsLeaf(e);
  return (IsConstantFormula(e.operand(1)) && IsShiftedLeaf(e.operand(0))) ||
         (IsConstantFormula(e.operand(0)) && IsShiftedLeaf(e.operand(1)));
}

// Whether fixed-point arithmetic can compute `e` as it stands.
bool IsFixedPoint(const Expr& e) {
  if (IsClamp(e) && e.operand(0).Is(Op::kConst)) return IsFixedPoint(e.operand(1));
  if (IsClamp(e) && e.operand(1).Is(Op::kConst)) return IsFixedPoint(e.operand(0));
  const Expr leaking = LeakyOperand(e);
  return leaking.defined() ? IsShiftedLeaf(leaking) : Splitter::IsSum(e);
}

// Whether `e` is the same function of `part` at every position.
bool IsDecidedBy(const Expr& e, const Expr& part) {
  const Expr stand_in = Axis(kSpareAxes, kIndexLimit);
  const Expr rest = Substitute(e, {part}, {Bitcast(DType::kF32, Cast(DType::kI32, stand_in))});
  return IsConstantFormula(rest) && Collect(rest, Op::kAxis) == Exprs{stand_in};
}

// The innermost `x` for which `e` is f(x), where f is more than a sum or a clamp. Else undefined.
Expr ArgumentOfFunction(const Expr& e) {
  for (const Expr& part : Subexpressions({e})) {
    if (part == e || part.dtype() != DType::kF32 || IsConstantFormula(part) || !IsDecidedBy(e, part))
      continue;
    return IsFixedPoint(Substitute(e, {part}, {Accumulator(DType::kF32)})) ? Expr() : part;
  }
  return {};
}

// The largest part of an epilogue that is fixed-point arithmetic and holds every use of the accumulator.
Expr SumOfEpilogue(const Expr& result) {
  const Expr accumulator = Accumulator(DType::kF32);
  Expr largest = accumulator;
  for (const Expr& part : Subexpressions({result})) {
    if (part.dtype() != DType::kF32 || !part.Contains(Op::kAccumulator) || !IsFixedPoint(part)) continue;
    const Expr stand_in = Cast(DType::kF32, Axis(kSpareAxes, kIndexLimit));
    if (!Substitute(result, {part}, {stand_in}).Contains(Op::kAccumulator)) largest = part;
  }
  return largest;
}

// Appends the factors of `e`, and the tests under which it is not zero.
void CollectFactors(const Expr& e, Exprs& factors, Expr& guard) {
  if (IsTooLargeAsTree(e)) {
    factors.push_back(e);
  } else if (e.Is(Op::kMul) && !IsConstantFormula(e)) {
    for (const Expr& operand : e.operands()) CollectFactors(operand, factors, guard);
  } else if (const Expr inside = UnpaddedElement(e); inside != e && inside.Is(Op::kMul)) {
    guard = guard && e.operand(0);
    CollectFactors(e.operand(1), factors, guard);
  } else {
    factors.push_back(e);
  }
}

bool IsSumOfProducts(const Expr& e) {
  if (IsLeaf(e)) return true;
  if (!IsArithmetic(e)) return false;
  if (e.Is(Op::kDiv)) return IsConstantFormula(e.operand(1)) && IsSumOfProducts(e.operand(0));
  if (e.Is(Op::kMul) && std::ranges::none_of(e.operands(), IsConstantFormula)) {
    return std::ranges::all_of(e.operands(),
                               [](const Expr& x) { return IsElement(x) && UnpaddedElement(x) == x; });
  }
  return std::ranges::all_of(e.operands(), IsSumOfProducts);
}

}  // namespace

bool Splitter::IsSum(const Expr& e) { return IsLeaf(e) || (!IsTooLargeAsTree(e) && IsSumOfProducts(e)); }

Value Splitter::Add(const Shape& shape, const ComputeOp& op, Role role) {
  const Value value = Compute(shape, op);
  roles_[value.node->lineage] = role;
  return value;
}

Value Splitter::AddMap(const Shape& shape, const Expr& formula) {
  if (formula.dtype() != DType::kF32) return Add(shape, {WithCutOperands(formula)}, Role::kSum);
  if (IsConstantFormula(formula)) return Add(shape, {formula}, Role::kFloat);
  if (UnpaddedElement(formula).Is(Op::kLoad)) return Add(shape, {formula}, Role::kMovement);
  return Add(shape, {AsLayer(formula)}, ArgumentOfFunction(formula).defined() ? Role::kFunction : Role::kSum);
}

// A load of a new tensor that holds `e`.
Expr Splitter::Cut(const Expr& e) {
  if (IsConstantFormula(e) || (IsElement(e) && UnpaddedElement(e) == e)) return e;
  if (const auto found = cuts_.find(e); found != cuts_.end()) return found->second;
  Indices axes = Collect(e, Op::kAxis);
  std::ranges::sort(axes, {}, &Expr::payload);
  const Shape shape = ExtentsOf(axes);
  const Expr load = AddMap(shape, Substitute(e, axes, Axes(shape)))(axes);
  return cuts_[e] = load;
}

// For what is no float itself, such as a comparison.
Expr Splitter::WithCutOperands(const Expr& e) {
  if (e.operands().empty() || e.Is(Op::kAxis)) return e;
  if (const auto found = with_cut_operands_.find(e); found != with_cut_operands_.end()) return found->second;
  Exprs operands = e.operands();
  for (Expr& operand : operands) {
    const bool can_be_cut = operand.dtype() == DType::kF32 && !operand.Contains(Op::kAccumulator);
    operand = can_be_cut ? Cut(operand) : WithCutOperands(operand);
  }
  return with_cut_operands_[e] = WithOperands(e, operands);
}

// `e` in a form that integer lowering knows.
Expr Splitter::AsLayer(const Expr& e) {
  if (IsFixedPoint(e)) return e;
  if (const Expr argument = ArgumentOfFunction(e); argument.defined())
    return Substitute(e, {argument}, {Cut(argument)});
  if (const Expr leaking = LeakyOperand(e); leaking.defined())
    return Substitute(e, {leaking}, {Cut(leaking)});
  if (IsTooLargeAsTree(e) && !IsArithmetic(e)) return WithCutOperands(e);
  if (IsClamp(e)) return WithOperands(e, {AsLayer(e.operand(0)), AsLayer(e.operand(1))});
  if (e.Is(Op::kSelect))
    return Select(WithCutOperands(e.operand(0)), AsLayer(e.operand(1)), AsLayer(e.operand(2)));
  return IsArithmetic(e) ? AsSum(e) : WithCutOperands(e);
}

// The arithmetic `e` in a form for which IsSum() holds. A division becomes a product with a table of
// reciprocals.
Expr Splitter::AsSum(const Expr& e) {
  if (IsSum(e)) return e;
  const auto of_operand = [&](const Expr& x) {
    if (IsArithmetic(x) && !IsTooLargeAsTree(e) && !ArgumentOfFunction(x).defined()) return AsSum(x);
    return IsLeaf(x) ? x : Cut(x);
  };
  if (e.Is(Op::kNeg)) return -of_operand(e.operand(0));
  const Expr& a = e.operand(0);
  const Expr& b = e.operand(1);
  if (e.Is(Op::kDiv) && !IsConstantFormula(b)) return Cut(a) * Cut(1 / Cut(b));
  if (e.Is(Op::kMul) && !IsConstantFormula(a) && !IsConstantFormula(b)) return Cut(a) * Cut(b);
  return WithOperands(e, {of_operand(a), of_operand(b)});
}

Expr Splitter::AsFactor(const Expr& e) {
  if (IsElement(e)) return e;
  return UnpaddedElement(e) == e ? Cut(e) : Select(e.operand(0), AsFactor(e.operand(1)), 0);
}

// A sum adds one element or the product of two, or an element times a weight. A factor that is the same all
// over the window, such as a channel's gate, moves behind the sum.
ComputeOp Splitter::WithSplitTerm(const Shape& shape, ComputeOp op) {
  if (op.reducer != Reducer::kSum) {
    const bool padded = op.term.Is(Op::kSelect) && !op.term.operand(0).Contains(Op::kLoad) &&
                        op.term.operand(2) == Identity(op.reducer, DType::kF32);
    op.term = padded ? Select(op.term.operand(0), Cut(op.term.operand(1)), op.term.operand(2)) : Cut(op.term);
    return op;
  }
  Exprs factors;
  Expr guard = Bool(true);
  CollectFactors(op.term, factors, guard);
  const auto varies = [&](const Expr& e) { return !AxesUsed(e, Axes(op.window, std::ssize(shape))).empty(); };
  Expr weight = Const(DType::kF32, 1);
  Expr sum = Accumulator(DType::kF32);
  Exprs data;
  for (const Expr& factor : factors) {
    if (IsConstantFormula(factor)) {
      weight = weight * factor;
    } else if (varies(factor)) {
      data.push_back(factor);
    } else {
      sum = sum * factor;
    }
  }
  if (data.empty()) return op;
  // The term has room for two factors, of which weights take one. Further data is multiplied beforehand.
  const size_t most_data = varies(weight) ? 1 : 2;
  for (; data.size() > most_data; data.pop_back())
    data[data.size() - 2] = data[data.size() - 2] * data.back();
  const Expr product = Select(guard, AsFactor(data[0]), 0);
  op.result = Substitute(op.result, {Accumulator(DType::kF32)}, {varies(weight) ? sum : sum * weight});
  if (varies(weight)) return WithWeightTable(shape, op, product, weight);
  op.term = data.size() > 1 ? product * AsFactor(data[1]) : product;
  return op;
}

Value Splitter::Split(const Shape& shape, ComputeOp op) {
  if (!op.term.defined()) return AddMap(shape, op.result);
  if (op.term.dtype() != DType::kF32) {
    op.term = WithCutOperands(op.term);
    return Add(shape, op, Role::kSum);
  }
  op = WithSplitTerm(shape, op);
  const Expr accumulator = Accumulator(DType::kF32);
  const Expr whole = op.result;
  op.result = op.reducer == Reducer::kSum ? SumOfEpilogue(whole) : accumulator;
  const Value reduced = Add(shape, op, op.reducer == Reducer::kSum ? Role::kSum : Role::kMovement);
  return op.result == whole ? reduced : AddMap(shape, Substitute(whole, {op.result}, {reduced(Axes(shape))}));
}

}  // namespace onnxcc
