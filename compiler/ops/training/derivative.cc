// Forward-mode differentiation of one expression: the seed travels from `part` up to the root, not down from
// it. A select then drops the side that it did not choose, and with it any infinity there, which a product
// with zero would turn into NaN. With the seed t, select(x > 0, log(x), 0) gives select(x > 0, t / x, 0).
#include "ops/training/derivative.h"

#include <absl/container/flat_hash_map.h>

#include <numbers>

#include "support/error.h"

namespace onnxcc {
namespace {

// Whether operand `k` of a minimum or maximum is its result. A tie goes to a constant, so that ReLU is flat
// at zero, and else to the first operand.
Expr Chosen(const Expr& e, size_t k) {
  const Expr& other = e.operand(1 - k);
  return k == 0 && !other.Is(Op::kConst) ? Eq(e, e.operand(0)) : Ne(e, other);
}

// `t` times the derivative of `e`, a function of one float.
Expr ThroughFunction(const Expr& e, const Expr& t) {
  const Expr& x = e.operand(0);
  switch (e.op()) {
    case Op::kCast:
      return Cast(e.dtype(), t);
    case Op::kNeg:
      return -t;
    case Op::kAbs:
      return Select(x > 0, t, Select(x < 0, -t, 0));
    case Op::kSqrt:
      return t * 0.5 / e;
    case Op::kExp:
      return t * e;
    case Op::kExpm1:
      return t * (e + 1);
    case Op::kTanh:
      return t * (1 - e * e);
    case Op::kErf:
      return t * (2 * std::numbers::inv_sqrtpi) * Exp(-x * x);
    case Op::kSin:
      return t * Unary(Op::kCos, x);
    case Op::kCos:
      return -t * Unary(Op::kSin, x);
    case Op::kTan:
      return t * (1 + e * e);
    case Op::kAsin:
      return t / Sqrt(1 - x * x);
    case Op::kAcos:
      return -t / Sqrt(1 - x * x);
    case Op::kAtan:
      return t / (1 + x * x);
    case Op::kSinh:
      return t * Unary(Op::kCosh, x);
    case Op::kCosh:
      return t * Unary(Op::kSinh, x);
    case Op::kAsinh:
      return t / Sqrt(x * x + 1);
    case Op::kAcosh:
      return t / Sqrt(x * x - 1);
    case Op::kAtanh:
      return t / (1 - x * x);
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return {};
    default:
      Unsupported("the operation '", Name(e.op()), "' has no derivative");
  }
}

class Tangents {
 public:
  Tangents(const Expr& part, const Expr& seed) : known_({{part, seed}}) {}

  Expr Of(const Expr& e) const {
    const auto found = known_.find(e);
    return found == known_.end() ? Expr() : found->second;
  }

  // The operands of `e` have been visited.
  void Visit(const Expr& e) {
    if (!IsFloat(e.dtype()) || known_.contains(e)) return;
    Expr total;
    for (size_t k = 0; k < e.operands().size(); ++k) {
      const Expr t = Of(e.operand(k));
      const Expr share = t.defined() ? ThroughOperand(e, k, t) : t;
      if (share.defined()) total = total.defined() ? total + share : share;
    }
    if (total.defined()) known_.emplace(e, total);
  }

 private:
  // `t` divided by a + b. Where one of them is an exponential that overflows, so does its tangent, and the
  // quotient is rearranged to stay finite: the sigmoid's derivative becomes y * (1 - y).
  Expr OverSum(const Expr& t, const Expr& a, const Expr& b) const {
    if (b.Is(Op::kExp) && !Of(a).defined()) return Of(b.operand(0)) * (1 - a / (a + b));
    if (a.Is(Op::kExp) && !Of(b).defined()) return Of(a.operand(0)) * (1 - b / (a + b));
    return t / (a + b);
  }

  Expr Over(const Expr& t, const Expr& x) const {
    return x.Is(Op::kAdd) ? OverSum(t, x.operand(0), x.operand(1)) : t / x;
  }

  Expr ThroughOperand(const Expr& e, size_t k, const Expr& t) const {
    const Expr& a = e.operands().front();
    const Expr& b = e.operands().back();
    switch (e.op()) {
      case Op::kAdd:
        return t;
      case Op::kSub:
        return k == 0 ? t : -t;
      case Op::kMul:
        return t * (k == 0 ? b : a);
      case Op::kDiv:
        return k == 0 ? t / b : -e * Over(t, b);
      case Op::kMod:
        return k == 0 ? t : t * (e - a) / b;
      case Op::kMin:
      case Op::kMax:
        return Select(Chosen(e, k), t, 0);
      case Op::kPow:
        return k == 0 ? Select(Eq(b, 0), 0, t * b * Pow(a, b - 1)) : Select(Eq(a, 0), 0, t * e * Log(a));
      case Op::kLog:
        return Over(t, a);
      case Op::kLog1p:
        return OverSum(t, Const(a.dtype(), 1), a);
      case Op::kSelect:
        return k == 1 ? Select(a, t, 0) : Select(a, 0, t);
      case Op::kDequantize:
        return Dequantize(a, t, b);
      default:
        return ThroughFunction(e, t);
    }
  }

  absl::flat_hash_map<Expr, Expr> known_;
};

}  // namespace

Expr Derivative(const Expr& e, const Expr& part, const Expr& seed) {
  Tangents tangents(part, Cast(part.dtype(), seed));
  for (const Expr& subexpression : Subexpressions({e})) tangents.Visit(subexpression);
  const Expr tangent = tangents.Of(e);
  return tangent.defined() ? Cast(part.dtype(), tangent) : tangent;
}

}  // namespace onnxcc
