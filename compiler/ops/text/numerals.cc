#include "ops/text/numerals.h"

#include <limits>

#include "ops/algebra.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

Expr Lower(const Expr& letter) { return letter | 0x20; }

// The i32 position of each string's first byte that passes `test`, or else its width.
Value FirstWhere(Value bytes, const std::function<Expr(const Expr& byte, const Expr& position)>& test) {
  const Shape shape = ShapeOfStrings(bytes);
  return Reduce(Reducer::kMin, shape, {bytes.dim(-1)}, [&](const Indices& i, const Indices& r) {
    return Cast(DType::kI32, Select(test(bytes(Joined(i, r)), r[0]), r[0], bytes.dim(-1)));
  });
}

// The number that the digits at the `chosen` positions of each string spell. Other bytes are passed over.
Value Digits(Value bytes, DType type,
             const std::function<Expr(const Indices& i, const Expr& position)>& chosen) {
  const int rank = bytes.rank() - 1;
  return Update(Full(Part(bytes.shape(), 0, rank), Const(type, 0)), bytes.shape(), [&](const Indices& at) {
    const Indices i = Part(at, 0, rank);
    const Expr digit = bytes(at) - '0';
    return Write{i, State(type, i) * 10 + Cast(type, digit),
                 digit <= 9 && chosen(i, Cast(DType::kI32, at.back()))};
  });
}

Expr ByteAt(Value bytes, const Indices& i, const Expr& position) { return bytes(Joined(i, {position})); }
Expr IsSign(const Expr& byte) { return Eq(byte, '-') || Eq(byte, '+'); }
Expr WithSign(const Expr& magnitude, const Expr& sign) {
  return Select(Eq(sign, '-'), -magnitude, magnitude);
}

}  // namespace

Datum FormatIntegers(Value x) {
  constexpr int kMostDigits = 20;
  Tensor tens(DType::kU64, {kMostDigits});
  uint64_t power = 1;
  for (int k = 0; k < kMostDigits; ++k, power *= 10) tens.Set(k, static_cast<Scalar>(power));
  const Value powers = Constant(tens);
  const Value magnitude =
      Map(x, [](const Expr& n) { return Select(n < 0, -Cast(DType::kU64, n), Cast(DType::kU64, n)); });
  const Value digits = Sum(x.shape(), {kMostDigits}, [&](const Indices& i, const Indices& r) {
    return Cast(DType::kI32, powers(r) <= Max(magnitude(i), 1));
  });
  return StringsOf(Compute(Joined(x.shape(), {kMostDigits}), [&](const Indices& all) {
    const Indices i = Part(all, 0, x.rank());
    const Expr column = Cast(DType::kI32, all.back()) - Cast(DType::kI32, x(i) < 0);
    const Expr digit = Cast(DType::kU8, magnitude(i) / powers(digits(i) - 1 - column) % 10) + '0';
    return Select(column < 0, Const(DType::kU8, '-'), Select(column < digits(i), digit, 0));
  }));
}

Value ParseIntegers(Value bytes, DType type) {
  const Value ends = FirstWhere(bytes, [](const Expr& byte, const Expr& position) {
    return byte - '0' > 9 && !(Eq(position, 0) && IsSign(byte));
  });
  const Value magnitude =
      Digits(bytes, DType::kI64, [&](const Indices& i, const Expr& at) { return at < ends(i); });
  return Compute(ends.shape(),
                 [&](const Indices& i) { return Cast(type, WithSign(magnitude(i), ByteAt(bytes, i, 0))); });
}

// Reads all digits before the exponent as one whole number, and scales that: "-3.25e4" is -(325 * 10^(4 -
// 2)). It works in f64, so that only an f64 result can be off in its last places.
Value ParseFloats(Value bytes, DType type) {
  const Value points = FirstWhere(bytes, [](const Expr& byte, const Expr&) { return Eq(byte, '.'); });
  const Value ends =
      FirstWhere(bytes, [](const Expr& byte, const Expr&) { return Eq(byte, 0) || Eq(Lower(byte), 'e'); });
  const Value digits =
      Digits(bytes, DType::kF64, [&](const Indices& i, const Expr& at) { return at < ends(i); });
  const Value exponent =
      Digits(bytes, DType::kF64, [&](const Indices& i, const Expr& at) { return at > ends(i); });
  return Compute(ends.shape(), [&](const Indices& i) {
    const Expr decimals = Cast(DType::kF64, Max(ends(i) - points(i) - 1, 0));
    const Expr power = WithSign(exponent(i), ByteAt(bytes, i, ends(i) + 1)) - decimals;
    // Ten to a positive power is exact where its inverse is not. The first step keeps it finite.
    const Expr first = Select(power < -300.0, Const(DType::kF64, 300), 0.0);
    const Expr shrunk = digits(i) / Pow(10.0, first) / Pow(10.0, -power - first);
    const Expr finite =
        Select(Eq(digits(i), 0.0), 0.0, Select(power < 0.0, shrunk, digits(i) * Pow(10.0, power)));
    const Expr sign = ByteAt(bytes, i, 0);
    const Expr letter = Lower(ByteAt(bytes, i, Cast(DType::kI32, IsSign(sign))));
    const Expr magnitude = Select(Eq(letter, 'n'), std::numeric_limits<double>::quiet_NaN(),
                                  Select(Eq(letter, 'i'), Highest(DType::kF64), finite));
    return Cast(type, WithSign(magnitude, sign));
  });
}

}  // namespace onnxcc
