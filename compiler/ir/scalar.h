// The scalar operations and what they compute. Every one is total: no operand traps.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/dtype.h"

namespace onnxcc {

enum class Op : uint8_t {
  // Leaves and reads.
  kConst,
  kAxis,         // The position along an axis of the enclosing formula.
  kSymbol,       // A run-time size or a loop counter.
  kAccumulator,  // The result of the enclosing formula's reduction.
  kLoad,         // An element of a tensor, or zero outside its shape.
  kState,        // Likewise, of the tensor that the enclosing Update is writing.

  // Integer arithmetic wraps. kDiv and kMod round down for kIndex and towards zero (fmod) for other types;
  // an integer divided by zero gives zero.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kMin,  // A NaN as the second operand propagates; as the first it may not.
  kMax,
  kPow,      // Floats only.
  kMulHigh,  // The upper half of the 64-bit product of two i32.
  kAnd,      // Logical on bool, bitwise on integers; likewise kOr, kXor and kNot.
  kOr,
  kXor,
  kShiftLeft,  // Counts outside the width shift everything out.
  kShiftRight,
  kEq,
  kLt,
  kLe,

  kNot,
  kNeg,
  kAbs,
  // Floats only.
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,

  // Integers wrap. A float truncates and saturates into an integer, NaN giving zero. Into a narrower float
  // it rounds to nearest even, and overflows to infinity, or else NaN, or else the largest value. Into
  // kIndex, everything saturates at kIndexLimit.
  kCast,
  kBitcast,
  kSelect,      // All three operands are evaluated.
  kQuantize,    // (f32 x, f32 scale, integer zero): saturate(round(x / scale) + zero), typed like zero.
  kDequantize,  // (integer q, f32 scale, zero typed like q): f32(q - zero) * scale.

  // Only in a Program.
  kLocal,    // A C variable.
  kElement,  // (pointer, offset): reads memory.
  kAddress,  // (pointer, offset)
  kGuarded,  // (condition, a, b): a select that evaluates one side only.
  kRuntime,  // A call of a function from runtime/. Unless a kDo statement holds it, it has no effect.
};

// The classes of operations. They rely on the order above.
constexpr bool IsBinaryOp(Op op) { return op >= Op::kAdd && op <= Op::kLe; }
constexpr bool IsUnaryOp(Op op) { return op >= Op::kNot && op <= Op::kAtanh; }
constexpr bool IsComparisonOp(Op op) { return op >= Op::kEq && op <= Op::kLe; }
constexpr bool IsTranscendentalOp(Op op) { return op == Op::kPow || (op >= Op::kExp && op <= Op::kAtanh); }
constexpr bool IsFloatOnlyOp(Op op) { return op == Op::kPow || (op >= Op::kFloor && op <= Op::kAtanh); }
constexpr bool IsIntegerOnlyOp(Op op) {
  return op == Op::kNot || (op >= Op::kMulHigh && op <= Op::kShiftRight);
}

// The greatest magnitude of an index that is cast from data, so that arithmetic on it cannot overflow.
inline constexpr int64_t kIndexLimit = INT32_MAX;

std::string_view Name(Op op);  // "add", "shift_left"

// One element: an integer extended to 64 bits, or the encoding of a float. Its type is kept elsewhere.
using Scalar = int64_t;

Scalar Convert(Scalar value, DType from, DType to);  // As kCast.
Scalar FromDouble(double value, DType type);
double ToDouble(Scalar value, DType type);

// Sets out[k] to `op` of in[0][k], in[1][k] and so on. `from` is the type of the first operand, and `to` that
// of the result.
void Apply(Op op, DType from, DType to, std::span<const Scalar* const> in, std::span<Scalar> out);

}  // namespace onnxcc
