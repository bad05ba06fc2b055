#include "ir/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/minifloat.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

using Operands = std::span<const Scalar* const>;
using Results = std::span<Scalar>;

constexpr std::array kNames = {
    "const",   "axis",   "symbol",     "accumulator", "load",  "state",   "add",      "sub",
    "mul",     "div",    "mod",        "min",         "max",   "pow",     "mul_high", "and",
    "or",      "xor",    "shift_left", "shift_right", "eq",    "lt",      "le",       "not",
    "neg",     "abs",    "floor",      "ceil",        "round", "sqrt",    "exp",      "expm1",
    "log",     "log1p",  "tanh",       "erf",         "sin",   "cos",     "tan",      "asin",
    "acos",    "atan",   "sinh",       "cosh",        "asinh", "acosh",   "atanh",    "cast",
    "bitcast", "select", "quantize",   "dequantize",  "local", "element", "address",  "guarded",
    "runtime"};
static_assert(kNames.size() == static_cast<size_t>(Op::kRuntime) + 1);

Scalar Encode(float x) { return std::bit_cast<uint32_t>(x); }
Scalar Encode(double x) { return std::bit_cast<Scalar>(x); }
Scalar Encode(bool x) { return x; }

template <typename T>
T Decode(Scalar bits) {
  if constexpr (sizeof(T) == 4) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else {
    return std::bit_cast<double>(bits);
  }
}

struct NarrowFloat {
  float (*decode)(uint32_t);
  uint32_t (*encode)(double);
};

NarrowFloat CodecOf(DType type) {
  switch (type) {
    case DType::kF16:
      return {f16_decode, f16_encode};
    case DType::kBF16:
      return {bf16_decode, bf16_encode};
    case DType::kF8E4M3FN:
      return {f8e4m3fn_decode, f8e4m3fn_encode};
    case DType::kF8E4M3FNUZ:
      return {f8e4m3fnuz_decode, f8e4m3fnuz_encode};
    case DType::kF8E5M2:
      return {f8e5m2_decode, f8e5m2_encode};
    case DType::kF8E5M2FNUZ:
      return {f8e5m2fnuz_decode, f8e5m2fnuz_encode};
    case DType::kF4E2M1:
      return {f4e2m1_decode, f4e2m1_encode};
    case DType::kF6E2M3:
      return {f6e2m3_decode, f6e2m3_encode};
    case DType::kF6E3M2:
      return {f6e3m2_decode, f6e3m2_encode};
    default:
      return {f8e8m0_decode, f8e8m0_encode};
  }
}

// Keeps the low bits that a type holds, and extends them.
class Wrapper {
 public:
  explicit Wrapper(DType type)
      : unused_(type == DType::kBool ? 63 : 64 - Bits(type)), signed_(IsSigned(type)) {}
  Scalar operator()(uint64_t bits) const {
    bits <<= unused_;
    return signed_ ? static_cast<Scalar>(bits) >> unused_ : static_cast<Scalar>(bits >> unused_);
  }

 private:
  int unused_;
  bool signed_;
};

// Truncates `x` to the nearest value of an integer type. A NaN gives zero.
Scalar Saturate(double x, DType type) {
  if (std::isnan(x)) return 0;
  if (type == DType::kU64) {
    if (x <= 0) return 0;
    return static_cast<Scalar>(x >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(x));
  }
  const Interval range = type == DType::kIndex ? Interval{-kIndexLimit, kIndexLimit} : RangeOf(type);
  if (x <= static_cast<double>(range.min)) return range.min;
  return x >= static_cast<double>(range.max) ? range.max : static_cast<Scalar>(x);
}

template <typename T>
void ApplyFloat(Op op, Operands in, Results out) {
  const auto unary = [&](auto f) {
    for (size_t k = 0; k < out.size(); ++k) out[k] = Encode(f(Decode<T>(in[0][k])));
  };
  const auto binary = [&](auto f) {
    for (size_t k = 0; k < out.size(); ++k) out[k] = Encode(f(Decode<T>(in[0][k]), Decode<T>(in[1][k])));
  };
  const auto library = [&](double (*f)(double)) { unary([f](T a) { return static_cast<T>(f(a)); }); };
  switch (op) {
    case Op::kAdd:
      return binary(std::plus<T>());
    case Op::kSub:
      return binary(std::minus<T>());
    case Op::kMul:
      return binary(std::multiplies<T>());
    case Op::kDiv:
      return binary(std::divides<T>());
    case Op::kMod:
      return binary([](T a, T b) { return std::fmod(a, b); });
    case Op::kMin:
      return binary([](T a, T b) { return a < b ? a : b; });
    case Op::kMax:
      return binary([](T a, T b) { return a > b ? a : b; });
    case Op::kPow:
      return binary([](T a, T b) { return std::pow(a, b); });
    case Op::kEq:
      return binary(std::equal_to<T>());
    case Op::kLt:
      return binary(std::less<T>());
    case Op::kLe:
      return binary(std::less_equal<T>());
    case Op::kNeg:
      return unary(std::negate<T>());
    case Op::kAbs:
      return library(std::fabs);
    case Op::kFloor:
      return library(std::floor);
    case Op::kCeil:
      return library(std::ceil);
    case Op::kRound:
      return library(std::nearbyint);
    case Op::kSqrt:
      return library(std::sqrt);
    case Op::kExp:
      return library(std::exp);
    case Op::kExpm1:
      return library(std::expm1);
    case Op::kLog:
      return library(std::log);
    case Op::kLog1p:
      return library(std::log1p);
    case Op::kTanh:
      return library(std::tanh);
    case Op::kErf:
      return library(std::erf);
    case Op::kSin:
      return library(std::sin);
    case Op::kCos:
      return library(std::cos);
    case Op::kTan:
      return library(std::tan);
    case Op::kAsin:
      return library(std::asin);
    case Op::kAcos:
      return library(std::acos);
    case Op::kAtan:
      return library(std::atan);
    case Op::kSinh:
      return library(std::sinh);
    case Op::kCosh:
      return library(std::cosh);
    case Op::kAsinh:
      return library(std::asinh);
    case Op::kAcosh:
      return library(std::acosh);
    case Op::kAtanh:
      return library(std::atanh);
    default:
      ONNXCC_CHECK(false, Name(op), " of a float");
  }
}

// T is int64_t or uint64_t. Sums and products go through uint64_t, where they wrap.
template <typename T>
void ApplyInteger(Op op, DType type, Operands in, Results out) {
  const Wrapper wrap(type);
  const auto unary = [&](auto f) {
    for (size_t k = 0; k < out.size(); ++k) out[k] = wrap(f(static_cast<T>(in[0][k])));
  };
  const auto binary = [&](auto f) {
    for (size_t k = 0; k < out.size(); ++k)
      out[k] = wrap(f(static_cast<T>(in[0][k]), static_cast<T>(in[1][k])));
  };
  const auto negated = [](uint64_t a) { return 0 - a; };
  const bool floors = type == DType::kIndex;
  const auto quotient = [&](T a, T b) -> uint64_t {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return negated(a);
    return floors ? FloorDiv(a, b) : a / b;
  };
  const uint64_t width = Bits(type);
  switch (op) {
    case Op::kAdd:
      return binary(std::plus<uint64_t>());
    case Op::kSub:
      return binary(std::minus<uint64_t>());
    case Op::kMul:
      return binary(std::multiplies<uint64_t>());
    case Op::kDiv:
      return binary(quotient);
    case Op::kMod:
      return binary([&](T a, T b) { return b == 0 ? 0 : a - quotient(a, b) * b; });
    case Op::kMin:
      return binary([](T a, T b) { return std::min(a, b); });
    case Op::kMax:
      return binary([](T a, T b) { return std::max(a, b); });
    case Op::kMulHigh:
      return binary([](T a, T b) { return a * b >> 32; });
    case Op::kAnd:
      return binary(std::bit_and<T>());
    case Op::kOr:
      return binary(std::bit_or<T>());
    case Op::kXor:
      return binary(std::bit_xor<T>());
    case Op::kShiftLeft:
      return binary([&](uint64_t a, uint64_t n) { return n < width ? a << n : 0; });
    case Op::kShiftRight:
      return binary([&](T a, uint64_t n) { return n < width ? a >> n : a >> 63 >> 1; });
    case Op::kEq:
      return binary(std::equal_to<T>());
    case Op::kLt:
      return binary(std::less<T>());
    case Op::kLe:
      return binary(std::less_equal<T>());
    case Op::kNot:
      return unary(std::bit_not<T>());
    case Op::kNeg:
      return unary(negated);
    case Op::kAbs:
      return unary([&](T a) { return a > 0 || !std::is_signed_v<T> ? a : negated(a); });
    default:
      ONNXCC_CHECK(false, Name(op), " of an integer");
  }
}

}  // namespace

std::string_view Name(Op op) { return kNames[static_cast<size_t>(op)]; }

double ToDouble(Scalar value, DType type) {
  if (type == DType::kF32) return Decode<float>(value);
  if (type == DType::kF64) return Decode<double>(value);
  if (IsFloat(type)) return CodecOf(type).decode(static_cast<uint32_t>(value));
  return type == DType::kU64 ? static_cast<double>(static_cast<uint64_t>(value)) : static_cast<double>(value);
}

Scalar FromDouble(double value, DType type) {
  if (type == DType::kF32) return Encode(static_cast<float>(value));
  if (type == DType::kF64) return Encode(value);
  if (IsFloat(type)) return CodecOf(type).encode(value);
  return type == DType::kBool ? value != 0 : Saturate(value, type);
}

Scalar Convert(Scalar value, DType from, DType to) {
  if (from == to) return value;
  // A 64-bit integer would round twice on its way through a double.
  if (to == DType::kF32 && IsInteger(from)) {
    return Encode(from == DType::kU64 ? static_cast<float>(static_cast<uint64_t>(value))
                                      : static_cast<float>(value));
  }
  if (IsFloat(from) || IsFloat(to) || to == DType::kIndex || to == DType::kBool) {
    return FromDouble(ToDouble(value, from), to);
  }
  return Wrapper(to)(value);
}

void Apply(Op op, DType from, DType to, Operands in, Results out) {
  const auto each = [&](auto f) {
    for (size_t k = 0; k < out.size(); ++k) out[k] = f(k);
  };
  switch (op) {
    case Op::kCast:
      if (!IsFloat(from) && IsInteger(to) && to != DType::kIndex) {
        return each([&, wrap = Wrapper(to)](size_t k) { return wrap(in[0][k]); });
      }
      return each([&](size_t k) { return Convert(in[0][k], from, to); });
    case Op::kBitcast:
      return each([&, wrap = Wrapper(to)](size_t k) { return wrap(in[0][k]); });
    case Op::kSelect:
      return each([&](size_t k) { return in[0][k] ? in[1][k] : in[2][k]; });
    case Op::kQuantize:
      return each([&](size_t k) {
        const float steps = std::nearbyint(Decode<float>(in[0][k]) / Decode<float>(in[1][k]));
        return Saturate(steps + ToDouble(in[2][k], to), to);
      });
    case Op::kDequantize:
      return each([&](size_t k) {
        return Encode(static_cast<float>(in[0][k] - in[2][k]) * Decode<float>(in[1][k]));
      });
    default:
      if (from == DType::kF32) return ApplyFloat<float>(op, in, out);
      if (from == DType::kF64) return ApplyFloat<double>(op, in, out);
      if (from == DType::kU64) return ApplyInteger<uint64_t>(op, from, in, out);
      return ApplyInteger<int64_t>(op, from, in, out);
  }
}

}  // namespace onnxcc
