#include "ops/tensor/cast.h"

#include "ops/algebra.h"
#include "ops/families.h"

namespace onnxcc {
namespace {

// E8M0 is the exponent field of an f32, so rounding is a carry out of the fraction.
Expr ToPowerOfTwo(const Expr& x, std::string_view rounding, bool saturate) {
  constexpr int kFractionBits = 23;
  constexpr int kLeast = 1 << (kFractionBits - 1);  // The bits of 2^-127, whose code is 0.
  constexpr int kNan = 255;
  const Expr value = Cast(DType::kF32, x);
  const Expr bits = Bitcast(DType::kU32, Abs(value));
  int carry = 0;
  if (rounding == "nearest") carry = kLeast;
  if (rounding == "up") carry = 2 * kLeast - 1;
  const Expr code = Select(bits <= kLeast, 0, ShiftRight(bits + carry, kFractionBits));
  const Expr fitted = saturate ? Min(code, kNan - 1) : Select(bits < kLeast, kNan, code);
  return Bitcast(DType::kF8E8M0, Cast(DType::kU8, Select(IsNan(value), kNan, fitted)));
}

Expr Saturated(const Expr& x, DType to, int version) {
  const Expr real = x.dtype() == DType::kF64 ? x : Cast(DType::kF32, x);
  const Expr clamped = Clamp(real, -LargestFinite(to), LargestFinite(to));
  // Before opset 24 an infinity becomes NaN in the types without a negative zero.
  const bool keeps_infinity = version < 24 && (to == DType::kF8E4M3FNUZ || to == DType::kF8E5M2FNUZ);
  return Cast(to, keeps_infinity ? Select(Abs(real) < Highest(real.dtype()), clamped, real) : clamped);
}

Value Convert(const OnnxNode& node, DType to) {
  const bool saturate = node.Flag("saturate", true);
  const std::string rounding = node.Choice("round_mode", {"up", "down", "nearest"});
  const DType from = node[0].dtype();
  if (from == to) return node[0];
  return Map(node[0], [&](const Expr& x) {
    if (to == DType::kF8E8M0) return ToPowerOfTwo(x, rounding, saturate);
    if (saturate && IsFloat(to) && Bits(to) == 8) return Saturated(x, to, node.version);
    // Sub-byte integers keep the low bits, whatever they come from.
    if (IsFloat(from) && IsInteger(to) && Bits(to) < 8) return Cast(to, Cast(DType::kI32, x));
    return Cast(to, x);
  });
}

Outputs BitCast(const OnnxNode& node) {
  const DType from = node[0].dtype();
  const DType to = node.Type("to");
  if (Bits(from) != Bits(to)) Invalid("the types ", from, " and ", to, " differ in width");
  // A bool is a byte that holds 0 or 1.
  const auto stored = [](DType type) { return type == DType::kBool ? DType::kU8 : type; };
  return Map(node[0], [&](const Expr& x) { return Cast(to, Bitcast(stored(to), Cast(stored(from), x))); });
}

}  // namespace

double LargestFinite(DType type) {
  switch (type) {
    case DType::kF8E4M3FN:
      return 448;
    case DType::kF8E4M3FNUZ:
      return 240;
    case DType::kF8E5M2:
    case DType::kF8E5M2FNUZ:
      return 57344;
    case DType::kF4E2M1:
      return 6;
    case DType::kF6E2M3:
      return 7.5;
    case DType::kF6E3M2:
      return 28;
    default:
      Invalid(type, " is not a quantised type");
  }
}

Operators CastOperators() {
  return {
      {"BitCast", 26, BitCast},
      {"Cast", 6, [](const OnnxNode& node) { return Convert(node, node.Type("to")); }},
      {"CastLike", 15, [](const OnnxNode& node) { return Convert(node, node[1].dtype()); }},
  };
}

}  // namespace onnxcc
