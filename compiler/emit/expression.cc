#include "emit/expression.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/tensor.h"
#include "support/error.h"
#include "target/runtime_table.h"

namespace onnxcc {
namespace {

constexpr Interval kNarrowIndex{-kIndexLimit, kIndexLimit};

bool IsWide(const Expr& index) { return !kNarrowIndex.Contains(index.range()); }

// Whether `e` is an integer literal, or a choice among such.
bool IsLiteralChoice(const Expr& e) {
  if (e.Is(Op::kSelect) || e.Is(Op::kGuarded))
    return IsLiteralChoice(e.operand(1)) && IsLiteralChoice(e.operand(2));
  return e.Is(Op::kConst) && !IsFloat(e.dtype());
}

// The fewest digits that read back as `value`.
template <typename T>
std::string ShortestDecimal(T value) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// The type whose runtime helpers can hold every value of `type`.
std::string_view HelperType(DType type) {
  if (type == DType::kU32 || type == DType::kU64) return "u64";
  return Bits(type) == 64 ? "i64" : "i32";
}

// `value` clamped to the range of `byte`. Arm's instruction for that shifts its operand for free.
Expr Saturation(DType byte, const Expr& value) {
  const int64_t count = value.Is(Op::kShiftRight) ? value.operand(1).AsInt().value_or(0) : 0;
  if (count < 1 || count > 31) return Runtime(Cat("saturate_", byte), DType::kI32, 1, {value});
  return Runtime(Cat("shift_and_saturate_", byte), DType::kI32, 1, value.operands());
}

// Matches min(127, max(-128, x)) and its unsigned twin, for which the runtime has a function.
std::optional<Expr> AsSaturation(const Expr& e) {
  if (e.dtype() != DType::kI32 || !e.Is(Op::kMin) || !e.operand(1).Is(Op::kMax)) return std::nullopt;
  const Expr& floored = e.operand(1);
  for (const DType byte : {DType::kI8, DType::kU8}) {
    if (e.operand(0).AsInt() == RangeOf(byte).max && floored.operand(0).AsInt() == RangeOf(byte).min)
      return Saturation(byte, floored.operand(1));
  }
  return std::nullopt;
}

// round(x / scale) + zero_point, converted with saturation.
Expr ExpandQuantize(const Expr& e) {
  const DType wide = Bits(e.dtype()) < 32 ? DType::kF32 : DType::kF64;
  const Expr steps = e.operand(0) / e.operand(1);
  // Large values saturate anyway, so a cheaper rounding that is right only for small ones will do.
  const bool saturates_early = IsInteger(e.dtype()) && wide == DType::kF32 && steps.dtype() == DType::kF32;
  const Expr rounded = saturates_early ? Runtime("f32_round_small", DType::kF32, 1, {steps}) : Round(steps);
  return Cast(e.dtype(), Cast(wide, rounded) + Cast(wide, e.operand(2)));
}

// (x - zero_point) * scale, where the subtraction is wide enough not to overflow.
Expr ExpandDequantize(const Expr& e) {
  const bool fits_32_bits = Bits(e.operand(0).dtype()) < 32 || e.operand(2).AsInt() == 0;
  const DType wide = fits_32_bits ? DType::kI32 : DType::kI64;
  return Cast(DType::kF32, Cast(wide, e.operand(0)) - Cast(wide, e.operand(2))) * e.operand(1);
}

// The operator of a comparison. Between booleans, exclusive or is inequality.
std::string_view ComparisonOperator(Op op) {
  if (op == Op::kEq) return "==";
  if (op == Op::kLt) return "<";
  return op == Op::kLe ? "<=" : "!=";
}

Interval ConversionRange(DType to) { return to == DType::kIndex ? kNarrowIndex : RangeOf(to); }

}  // namespace

std::string StorageType(DType type) {
  if (type == DType::kF32 || type == DType::kF64) return type == DType::kF32 ? "float" : "double";
  return Cat(IsSigned(type) && Bits(type) >= 8 ? "int" : "uint", std::max(Bits(type), 8), "_t");
}

std::string VariableType(const Expr& e) {
  if (IsPointer(e)) return Cat(StorageType(e.dtype()), " *");
  if (e.lanes() > 1) return Cat(e.dtype(), "x", e.lanes());
  if (e.dtype() == DType::kIndex) return IsWide(e) ? "int64_t" : "index_t";
  return Bits(e.dtype()) < 8 || e.dtype() == DType::kBool ? "int" : StorageType(e.dtype());
}

std::string DeclareArray(DType type, const std::string& name, int64_t bytes) {
  const int64_t count = std::max<int64_t>(bytes / ByteSize(type, 1), 1);
  return absl::StrFormat("%s %s[%d];\n", StorageType(type), name, count);
}

bool HasDecimalLiteral(DType type, Scalar value) {
  const double x = ToDouble(value, type);
  return x == 0 || (type == DType::kF32 ? std::isnormal(static_cast<float>(x)) : std::isnormal(x));
}

std::string Literal(DType type, Scalar value) {
  if (type == DType::kF32) {
    if (!HasDecimalLiteral(type, value)) return absl::StrFormat("f32_from_bits(0x%08Xu)", value);
    return ShortestDecimal(static_cast<float>(ToDouble(value, type))) + "f";
  }
  if (type == DType::kF64) {
    if (HasDecimalLiteral(type, value)) return ShortestDecimal(ToDouble(value, type));
    return absl::StrFormat("f64_from_bits(UINT64_C(0x%X))", static_cast<uint64_t>(value));
  }
  if (type == DType::kU64) return Cat("UINT64_C(", static_cast<uint64_t>(value), ")");
  if (value == INT64_MIN) return "INT64_MIN";
  if (type == DType::kI64 || (type == DType::kIndex && !kNarrowIndex.Contains({value, value}))) {
    return Cat(value < 0 ? "-" : "", "INT64_C(", std::abs(value), ")");
  }
  if (value == INT32_MIN) return "INT32_MIN";
  return Cat(value, type == DType::kU32 ? "u" : "");
}

AddressSpace ExpressionWriter::AddressSpaceOf(const Expr& e) const {
  const bool is_derived_pointer = e.Is(Op::kAddress) || (e.Is(Op::kRuntime) && e.lanes() == 0);
  if (is_derived_pointer) return AddressSpaceOf(e.operand(0));
  const auto found = spaces_.find(e);
  return found == spaces_.end() ? AddressSpace::kRam : found->second;
}

std::string ExpressionWriter::Operand(const Expr& e, Level least) const {
  const Text written = Write(e);
  return written.level < least ? Cat("(", written.text, ")") : written.text;
}

ExpressionWriter::Text ExpressionWriter::Call(const std::string& function, const Exprs& arguments) const {
  CheckRuntimeCall(function, arguments.size());
  if (std::ranges::any_of(arguments,
                          [&](const Expr& e) { return AddressSpaceOf(e) == AddressSpace::kFlash; })) {
    if (function == "copy_bytes") return Call("copy_from_flash", arguments);
    if (function == "load_bits") return Call("load_bits_from_flash", arguments);
    if (!function.ends_with("_from_flash") && function != "bytes_at" && function != "cursor")
      Unsupported("this target cannot read constants from its flash as ", function, " needs them");
  }
  return {Cat(function, "(", Join(arguments, ", ", std::cref(*this)), ")"), kPrimary};
}

// How tightly an operand must bind to stand bare beside an operator of that level. It is stricter than C,
// because compilers warn of mixed bitwise, logical and comparison operators.
ExpressionWriter::Level ExpressionWriter::OperandLevel(Level level) {
  if (level == kBitwise) return kPrefix;
  return level == kComparison ? kSum : static_cast<Level>(level + 1);
}

ExpressionWriter::Text ExpressionWriter::Infix(const Expr& a, std::string_view op, const Expr& b,
                                               Level level) const {
  const Level tighter = OperandLevel(level);
  const bool chains = level >= kSum || (op == "&&" && a.Is(Op::kAnd));
  // Literals alone would be computed as `int`, which may have 16 bits.
  const bool needs_type = level >= kBitwise && IsLiteralChoice(a) && (IsLiteralChoice(b) || op == ">>");
  const Level left_level = chains ? level : tighter;
  const std::string left = needs_type ? Converted(VariableType(a), Write(a)).text : Operand(a, left_level);
  return {Cat(left, " ", op, " ", Operand(b, tighter)), level};
}

ExpressionWriter::Text ExpressionWriter::Converted(const std::string& type, const Text& value) {
  return {value.level < kPrefix ? Cat("(", type, ")(", value.text, ")") : Cat("(", type, ")", value.text),
          kPrefix};
}

ExpressionWriter::Text ExpressionWriter::Write(const Expr& e) const {
  if (const auto found = names_.find(e); found != names_.end()) return {found->second, kPrimary};
  switch (e.op()) {
    case Op::kConst: {
      std::string text = Literal(e.dtype(), e.payload());
      const Level level = text[0] == '-' ? kPrefix : kPrimary;
      return {std::move(text), level};
    }
    case Op::kLocal:
      return {e.name(), kPrimary};
    case Op::kElement:
    case Op::kAddress:
      return Memory(e);
    case Op::kRuntime:
      return Call(e.name(), e.operands());
    case Op::kSelect:
    case Op::kGuarded:
      return {Cat(Operand(e.operand(0), kLogical), " ? ", Operand(e.operand(1), kLogical), " : ",
                  Operand(e.operand(2), kLogical)),
              kChoice};
    case Op::kCast:
      return Conversion(e);
    case Op::kBitcast:
      return Reinterpretation(e);
    case Op::kQuantize:
      return Write(ExpandQuantize(e));
    case Op::kDequantize:
      return Write(ExpandDequantize(e));
    default:
      break;
  }
  ONNXCC_CHECK(e.op() >= Op::kAdd, e, " has no name");
  if (e.dtype() == DType::kBool) return Boolean(e);
  if (e.dtype() == DType::kIndex) return Index(e);
  return IsFloat(e.dtype()) ? Float(e) : Integer(e);
}

ExpressionWriter::Text ExpressionWriter::Memory(const Expr& e) const {
  const std::string pointer = (*this)(e.operand(0));
  const Expr& offset = e.operand(1);
  if (e.Is(Op::kAddress))
    return {offset == 0 ? pointer : Cat("&", pointer, "[", (*this)(offset), "]"), kPrefix};
  if (Bits(e.dtype()) == 6) return Call("load_six_bits", {e.operand(0), offset});
  if (const int bits = Bits(e.dtype()); bits < 8) {
    const Text code = Call("load_bits", {e.operand(0), offset, bits});
    return IsSigned(e.dtype()) ? Text{Cat("sign_extend(", code.text, ", ", bits, ")"), kPrimary} : code;
  }
  std::string element = Cat(pointer, "[", (*this)(offset), "]");
  if (AddressSpaceOf(e.operand(0)) == AddressSpace::kFlash)
    element = Cat("FROM_FLASH(", StorageType(e.dtype()), ", ", element, ")");
  return e.dtype() == DType::kBool ? Text{element + " != 0", kComparison} : Text{element, kPrimary};
}

std::string ExpressionWriter::Assignment(const Expr& target, const Expr& value) const {
  if (!target.Is(Op::kElement)) return Cat((*this)(target), " = ", (*this)(value));
  if (Bits(target.dtype()) == 6)
    return Call("store_six_bits", {target.operand(0), target.operand(1), value}).text;
  if (Bits(target.dtype()) < 8)
    return Call("store_bits", {target.operand(0), target.operand(1), Bits(target.dtype()), value}).text;
  return Cat((*this)(target.operand(0)), "[", (*this)(target.operand(1)), "] = ", (*this)(value));
}

// Positions are as wide as a pointer. Those that data could push past 32 bits are computed in 64.
ExpressionWriter::Text ExpressionWriter::Index(const Expr& e) const {
  const Expr& a = e.operand(0);
  const Expr& b = e.operands().back();
  const bool wide = IsWide(e) || IsWide(a) || IsWide(b);
  // Operations other than + * / % min and max have no form for indices, and borrow that of i64.
  if (e.op() > Op::kMax)
    return Converted(VariableType(e), Write(WithOperands(e, {Cast(DType::kI64, a), Cast(DType::kI64, b)})));
  if (e.Is(Op::kMin) || e.Is(Op::kMax)) return Call(Cat(wide ? "i64_" : "index_", Name(e.op())), {a, b});
  if (e.Is(Op::kDiv) || e.Is(Op::kMod)) {
    if (a.range().min >= 0 && b.range().min > 0) return Infix(a, e.Is(Op::kDiv) ? "/" : "%", b, kProduct);
    return Call(Cat(wide ? "wide_index_" : "index_", Name(e.op())), {a, b});
  }
  const bool may_overflow = e.range() == Interval{};
  if (may_overflow) return Call(Cat("i64_", Name(e.op())), {a, b});
  const Level level = e.Is(Op::kAdd) ? kSum : kProduct;
  if (wide)
    return {Cat(Converted("int64_t", Write(a)).text, level == kSum ? " + " : " * ", Operand(b, kPrefix)),
            level};
  const Expr& coefficient = b.Is(Op::kMul) ? b.operand(1) : b;
  if (e.Is(Op::kAdd) && coefficient.AsInt().value_or(0) < 0) return Infix(a, "-", -b, kSum);
  if (e.Is(Op::kMul) && b == -1) return {"-" + Operand(a, kPrimary), kPrefix};
  return Infix(a, level == kSum ? "+" : "*", b, level);
}

ExpressionWriter::Text ExpressionWriter::Integer(const Expr& e) const {
  if (const std::optional<Expr> saturation = AsSaturation(e)) return Write(*saturation);
  const DType type = e.dtype();
  const Expr& a = e.operand(0);
  const Expr& b = e.operands().back();
  const auto narrowed = [&](const Text& value) {
    return Bits(type) < 32 || type == DType::kU32 ? Converted(StorageType(type), value) : value;
  };
  const auto helper = [&](Op op, const Exprs& arguments) {
    return narrowed(Call(Cat(HelperType(type), "_", Name(op)), arguments));
  };
  // A range narrower than the type's proves that nothing overflows, and unsigned arithmetic wraps by itself.
  const bool is_defined_in_c = e.range() != RangeOf(type) || HelperType(type) == "u64";
  const bool is_valid_shift = Interval{0, Bits(type) - 1}.Contains(b.range());
  switch (e.op()) {
    case Op::kAdd:
      if (a.Is(Op::kMulHigh)) return Call("i32_mul_high_add", {a.operand(0), a.operand(1), b});
      return is_defined_in_c ? Infix(a, "+", b, kSum) : helper(e.op(), {a, b});
    case Op::kSub:
      return is_defined_in_c ? Infix(a, "-", b, kSum) : helper(e.op(), {a, b});
    case Op::kMul:
      return is_defined_in_c ? Infix(a, "*", b, kProduct) : helper(e.op(), {a, b});
    case Op::kDiv:
    case Op::kMod:
      return b.range().min > 0 ? Infix(a, e.Is(Op::kDiv) ? "/" : "%", b, kProduct) : helper(e.op(), {a, b});
    case Op::kNeg:
      return Write(ConstBits(type, 0) - a);
    case Op::kAbs:
      return helper(e.op(), {a});
    case Op::kNot:
      return Write(a ^ (ConstBits(type, 0) - ConstBits(type, 1)));  // gcc warns of ~ on a converted bool.
    case Op::kAnd:
      return Infix(a, "&", b, kBitwise);
    case Op::kOr:
      return Infix(a, "|", b, kBitwise);
    case Op::kXor:
      return Infix(a, "^", b, kBitwise);
    case Op::kShiftRight:
      return is_valid_shift ? Infix(a, ">>", b, kBitwise) : helper(e.op(), {a, b});
    case Op::kShiftLeft: {
      if (!is_valid_shift) return Converted(StorageType(type), Call("u64_shift_left", {a, b}));
      // Shifting a signed number into or past its sign bit is undefined.
      const Text as_unsigned = Converted(Bits(type) == 64 ? "uint64_t" : "uint32_t", Write(a));
      return Converted(StorageType(type), {Cat(as_unsigned.text, " << ", Operand(b, kPrefix)), kBitwise});
    }
    default:
      return helper(e.op(), {a, b});
  }
}

ExpressionWriter::Text ExpressionWriter::Float(const Expr& e) const {
  const bool single = e.dtype() == DType::kF32;
  const Expr& a = e.operand(0);
  const auto libm = [&](std::string_view name) { return Call(Cat(name, single ? "f" : ""), e.operands()); };
  const auto runtime = [&] { return Call(Cat(e.dtype(), "_", Name(e.op())), e.operands()); };
  switch (e.op()) {
    case Op::kAdd:
      return Infix(a, "+", e.operand(1), kSum);
    case Op::kSub:
      return Infix(a, "-", e.operand(1), kSum);
    case Op::kMul:
      return Infix(a, "*", e.operand(1), kProduct);
    case Op::kNeg:
      return {"-" + Operand(a, kPrimary), kPrefix};
    case Op::kDiv:
    case Op::kPow:
    case Op::kMin:
    case Op::kMax:
      return runtime();
    case Op::kMod:
      return libm("fmod");
    case Op::kAbs:
      return libm("fabs");
    case Op::kRound:
      return single ? runtime() : libm("nearbyint");
    case Op::kSqrt:
    case Op::kExp:
    case Op::kTanh:
    case Op::kErf:
      return single ? runtime() : libm(Name(e.op()));
    default:
      return libm(Name(e.op()));
  }
}

ExpressionWriter::Text ExpressionWriter::Boolean(const Expr& e) const {
  const Expr& a = e.operand(0);
  const Expr& b = e.operands().back();
  if (e.Is(Op::kNot)) return {"!" + Operand(a, kPrimary), kPrefix};
  if (e.Is(Op::kAnd) || e.Is(Op::kOr)) return Infix(a, e.Is(Op::kAnd) ? "&&" : "||", b, kLogical);
  // C's own operators may ignore NaNs under -ffast-math.
  if (a.dtype() == DType::kF32 || a.dtype() == DType::kF64)
    return Call(Cat(a.dtype(), "_", Name(e.op())), {a, b});
  const std::string_view op = ComparisonOperator(e.op());
  // Compilers warn of a negation that is compared, and of a test that the type alone decides.
  if (a.dtype() == DType::kBool)
    return {Cat(Converted("int", Write(a)).text, " ", op, " ", Converted("int", Write(b)).text), kComparison};
  const bool is_decided_by_type =
      a.dtype() == DType::kU64 && !e.Is(Op::kEq) && (e.Is(Op::kLt) ? b : a).AsInt() == 0;
  if (is_decided_by_type) {
    return {Cat("u64_min(", (*this)(a), ", ", (*this)(b), ") ", e.Is(Op::kLt) ? "!=" : "==", " 0"),
            kComparison};
  }
  return Infix(a, op, b, kComparison);
}

ExpressionWriter::Text ExpressionWriter::Conversion(const Expr& e) const {
  const Expr& a = e.operand(0);
  const DType from = a.dtype();
  const DType to = e.dtype();
  if (IsFloat(from) && Bits(from) < 32) {
    const Expr decoded = Runtime(Cat(from, "_decode"), DType::kF32, 1, {a});
    return Write(Cast(to, decoded));
  }
  if (to == DType::kBool && IsFloat(from)) return Write(Ne(a, 0));
  if (to == DType::kBool) return {Cat(Operand(a, kSum), " != 0"), kComparison};
  if (IsFloat(to)) return ToFloat(e);
  return IsFloat(from) ? FloatToInteger(e) : IntegerToInteger(e);
}

ExpressionWriter::Text ExpressionWriter::ToFloat(const Expr& e) const {
  const Expr& a = e.operand(0);
  const DType to = e.dtype();
  if (Bits(to) >= 32) return Converted(StorageType(to), Write(a));
  if (a.dtype() == DType::kF32 && Bits(to) == 16)
    return Converted(StorageType(to), Call(Cat(to, "_from_f32"), {a}));
  return Converted(StorageType(to), Call(Cat(to, "_encode"), {Cast(DType::kF64, a)}));
}

// C's own conversion is undefined for a float out of range, so the runtime clamps it first.
ExpressionWriter::Text ExpressionWriter::FloatToInteger(const Expr& e) const {
  const Expr& a = e.operand(0);
  if (e.dtype() == DType::kU64) return Call("u64_from_f64", {a});
  const Interval range = ConversionRange(e.dtype());
  const bool fits_32_bits = a.dtype() == DType::kF32 && RangeOf(DType::kI32).Contains(range);
  const DType bound = fits_32_bits ? DType::kI32 : DType::kI64;
  const Exprs arguments = {a, ConstBits(bound, range.min), ConstBits(bound, range.max)};
  return Converted(VariableType(e), Call(fits_32_bits ? "i32_from_f32" : "i64_from_f64", arguments));
}

// A value out of range saturates if it becomes an index, and otherwise keeps its low bits.
ExpressionWriter::Text ExpressionWriter::IntegerToInteger(const Expr& e) const {
  const Expr& a = e.operand(0);
  const DType to = e.dtype();
  const std::string type = VariableType(e);
  const bool is_c_type = to != DType::kIndex && Bits(to) >= 8;
  if (is_c_type || ConversionRange(to).Contains(a.range())) return Converted(type, Write(a));
  if (to == DType::kIndex) {
    if (a.dtype() == DType::kU64) return Converted(type, Call("u64_min", {a, kIndexLimit}));
    const std::string clamped =
        absl::StrFormat("i64_min(%d, i64_max(%d, %s))", kIndexLimit, -kIndexLimit, (*this)(a));
    return Converted(type, {clamped, kPrimary});
  }
  const std::string low = Cat("(int)(", Operand(a, kPrefix), " & ", (1 << Bits(to)) - 1, ")");
  return {IsSigned(to) ? Cat("sign_extend(", low, ", ", Bits(to), ")") : low, kPrefix};
}

// Only f32 and f64 need a function, since narrower floats are held as their encoding.
ExpressionWriter::Text ExpressionWriter::Reinterpretation(const Expr& e) const {
  const auto native = [](DType type) { return type == DType::kF32 || type == DType::kF64; };
  const Expr& a = e.operand(0);
  const DType to = e.dtype();
  const Text bits = native(a.dtype()) ? Call(Cat(a.dtype(), "_to_bits"), {a}) : Write(a);
  if (native(to))
    return {Cat(to, "_from_bits(", Converted(Cat("uint", Bits(to), "_t"), bits).text, ")"), kPrimary};
  if (to == DType::kBool) return {Cat("(", bits.text, ") & 1"), kBitwise};
  if (Bits(to) >= 8) return Converted(StorageType(to), bits);
  if (IsSigned(to)) return {Cat("sign_extend(", bits.text, ", ", Bits(to), ")"), kPrimary};
  return {Cat("(", bits.text, ") & ", (1 << Bits(to)) - 1), kBitwise};
}

}  // namespace onnxcc
