// A quantised model arrives as float arithmetic between Dequantize and Quantize. This pass makes integer code
// of it. First the scales move out of each reduction (quantize_reduce.cc). Then each Quantize is replaced, by
// the first of these that applies:
//
//   - nothing, or an offset and a clamp, where that is all it does to one 8-bit element;
//   - fixed-point arithmetic, for sums of scaled integers and for Softmax;
//   - a table, for any other function of one 8-bit element;
//   - the same for each side of a Select, Min or Max;
//   - a table with interpolation, for a function of one 16-bit element.
//
// What is left stays float. For example:
//
//   quantize(tanh(dequantize(%x[i0], s, z)), t, y)      becomes      %table[u8(%x[i0])]
#include "passes/quantize.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

constexpr int64_t kByteValues = 256;

bool HasSixteenBits(DType type) { return type == DType::kI16 || type == DType::kU16; }

// The innermost part of `e`, of a type that `is_wanted`, of which `e` is a function: the same at every
// position, and with no other input.
std::optional<Expr> SoleElement(const Expr& e, bool (*is_wanted)(DType) = IsByte) {
  for (const Expr& part : Subexpressions({e})) {
    if (!is_wanted(part.dtype()) || part == e || IsConstantFormula(part)) continue;
    // A literal would not do: a zero can fold the other inputs away.
    const Expr any = Axis(kSpareAxes, kByteValues);
    const Expr rest = Substitute(e, {part}, {Cast(part.dtype(), any)});
    const Exprs axes = Collect(rest, Op::kAxis);
    if ((axes.empty() || axes == Exprs{any}) && IsConstantFormula(rest)) return part;
  }
  return std::nullopt;
}

// `e` for each encoding of `element`.
Tensor TableOf(const Expr& e, const Expr& element) {
  const Expr position = Axis(0, kByteValues);
  return Grid({position}).Evaluate(Substitute(e, {element}, {Cast(element.dtype(), position)}));
}

// The table as `element` plus an offset, clamped, if that is what it holds.
std::optional<Expr> AsShift(const Tensor& table, const Expr& element) {
  const auto at = [&](int64_t q) { return table.Int(q & (kByteValues - 1)); };
  const auto [first, last] = RangeOf(element.dtype());
  const int64_t low = at(first);
  const int64_t high = at(last);
  if (low > high) return std::nullopt;
  int64_t start = first;
  while (start < last && at(start + 1) == low) ++start;
  for (int64_t q = first; q <= last; ++q) {
    if (at(q) != std::clamp(q - start + low, low, high)) return std::nullopt;
  }
  return Cast(table.dtype(), Clamp(Cast(DType::kI32, element) - (start - low), low, high));
}

// Replaces each Quantize in a formula, from the outermost inwards.
class Lowering {
 public:
  explicit Lowering(BoundedSum known) : known_(std::move(known)) {}

  Expr operator()(const Expr& e) {
    if (!e.Contains(Op::kQuantize)) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    const Expr lowered = IsPlainQuantize(e) ? LowerQuantize(e) : LowerOperands(e);
    return done_[e] = lowered;
  }

 private:
  static bool IsPlainQuantize(const Expr& e) {
    return e.Is(Op::kQuantize) && IsPositiveLiteral(e.operand(1)) && e.operand(2).Is(Op::kConst) &&
           Bits(e.dtype()) <= 16 && !IsConstantFormula(e);
  }

  Expr LowerOperands(const Expr& e) {
    Exprs operands = e.operands();
    for (Expr& operand : operands) operand = (*this)(operand);
    return WithOperands(e, operands);
  }

  Expr LowerQuantize(const Expr& e) {
    if (const auto element = SoleElement(e)) return OfOneElement(e, *element);
    const Expr& x = e.operand(0);
    const bool undoes_dequantize = IsDequantizedElement(x) && Part(x.operands(), 1) == Part(e.operands(), 1);
    if (undoes_dequantize) return (*this)(x.operand(0));
    if (const auto softmax = IntegerSoftmax(e)) return *softmax;
    Expr outer = LowerOperands(e);
    if (!outer.Is(Op::kQuantize)) return outer;
    if (const auto fixed = FixedPoint(outer, known_)) return *fixed;
    const Expr split = OnEachSide(outer);
    if (!HasFloat(split)) return split;
    const auto element = SoleElement(outer, HasSixteenBits);
    return element ? Interpolated(outer, *element).value_or(outer) : outer;
  }

  Expr OfOneElement(const Expr& e, const Expr& element) {
    const Tensor table = TableOf(e, element);
    const Expr q = (*this)(element);
    if (const auto shift = AsShift(table, q)) return *shift;
    // Arithmetic vectorises and a table does not, but one table can stand for a chain of steps.
    const bool is_one_step = Collect(e, Op::kQuantize).size() == Collect(element, Op::kQuantize).size() + 1;
    if (is_one_step) {
      if (const auto fixed = FixedPoint(Substitute(e, {element}, {q}), {})) return *fixed;
    }
    return Constant(table)(Cast(DType::kU8, q));
  }

  // Quantize is monotonic, so it commutes with Min and Max.
  Expr OnEachSide(const Expr& e) {
    const Expr& x = e.operand(0);
    if (!x.Is(Op::kSelect) && !x.Is(Op::kMin) && !x.Is(Op::kMax)) return e;
    Exprs operands = x.operands();
    for (Expr& side : operands) {
      if (!IsFloat(side.dtype())) {
        side = WithIntegerComparisons(side);
        continue;
      }
      side = Quantize(side, e.operand(1), e.operand(2));
      side = IsConstantFormula(side) ? Compacted(side) : (*this)(side);
    }
    return WithOperands(x, operands);
  }

  BoundedSum known_;
  absl::flat_hash_map<Expr, Expr> done_;
};

// Fusion ends a formula at each Quantize. Layers that together are a function of one element are joined here.
std::optional<Values> JoinUnaryLayers(const Node& node, const Node&) {
  constexpr size_t kLongestChain = 200;
  const auto is_layer = [](const Node& n) {
    const auto* op = n.As<ComputeOp>();
    return op != nullptr && !op->term.defined() && op->result.Is(Op::kQuantize);
  };
  if (!is_layer(node)) return std::nullopt;
  const Expr& own = node.As<ComputeOp>()->result;
  const Expr joined = InlineLoadsOf(own, [&](Value tensor) {
    return is_layer(*tensor.node) && SoleElement(tensor.node->As<ComputeOp>()->result);
  });
  if (joined == own || Subexpressions({joined}).size() > kLongestChain) return std::nullopt;
  const auto element = SoleElement(joined);
  if (!element || !element->Is(Op::kLoad)) return std::nullopt;
  Origins origins;
  for (const Value input : node.inputs) {
    if (is_layer(*input.node) && input != element->tensor()) origins = Merged(origins, input.node->origins);
  }
  const OriginScope scope(Merged(origins, node.origins));
  return Values{Compute(node.value().shape(), ComputeOp{joined})};
}

// Reads through the earlier layers that have turned out only to dequantise or to pad bytes.
Expr ThroughTrivialLayers(const Expr& formula) {
  return WithoutRepeatedGuards(Transform(formula, [](const Expr& e) {
    const ComputeOp* op = ElementwiseFormulaBehind(e);
    if (op == nullptr) return e;
    const Expr& result = op->result;
    const bool pads = result.Is(Op::kSelect) && IsByte(result.dtype()) && result.operand(1).Is(Op::kLoad) &&
                      result.operand(2).Is(Op::kConst);
    const bool trivial = (pads || IsDequantizedElement(result)) && Collect(result, Op::kLoad).size() == 1 &&
                         Divisions({result}).empty();
    return trivial ? ElementOf(*e.tensor().node, e.operands()) : e;
  }));
}

std::optional<Values> LowerNode(const Node& node, const Node&) {
  const auto* before = node.As<ComputeOp>();
  if (before == nullptr) return std::nullopt;
  const Shape& shape = node.types[0].shape;
  ComputeOp op = MapFormula(*before, ThroughTrivialLayers);
  if (op.term.defined()) op.term = WithIntegerComparisons(Lowering({})(op.term));
  const BoundedSum known = ReduceIntegers(shape, op);
  op.result = WithIntegerComparisons(Lowering(known)(op.result));
  if (const Expr real = op.result; IsDequantizedElement(real)) {
    // The integers are stored, so that the readers can be integer too.
    op.result = real.operand(0);
    const Value q = ComputeOrForward(shape, op);
    op = {Dequantize(q(Axes(shape)), real.operand(1), real.operand(2))};
  }
  if (op.result == before->result && op.term == before->term) return std::nullopt;
  return Values{ComputeOrForward(shape, op)};
}

}  // namespace

Graph LowerQuantization(const Graph& graph, DType activation_type) {
  const Graph joined = Rewrite(HoistQuantize(graph), JoinUnaryLayers);
  return Rewrite(StoreActivationsAs(joined, activation_type), LowerNode);
}

Expr Centered(const Expr& q, const Expr& zero) {
  if (q.Is(Op::kSelect) && q.operand(2) == zero) return Select(q.operand(0), Centered(q.operand(1), zero), 0);
  return Cast(DType::kI32, q) - Cast(DType::kI32, zero);
}

bool HasFloat(const Expr& e) {
  return std::ranges::any_of(Subexpressions({e}), [](const Expr& part) { return IsFloat(part.dtype()); });
}

bool IsDequantizedElement(const Expr& e) {
  return e.Is(Op::kDequantize) && (IsByte(e.operand(0).dtype()) || HasSixteenBits(e.operand(0).dtype())) &&
         e.operand(1).Is(Op::kConst) && e.operand(2).Is(Op::kConst) && !IsConstantFormula(e);
}

bool IsPositiveLiteral(const Expr& e) {
  const double value = e.AsDouble().value_or(0);
  return value > 0 && std::isfinite(value);
}

}  // namespace onnxcc
