// The quantisers of QONNX, which Brevitas, QKeras, FINN and hls4ml exchange.
//
// Each rounds a float tensor to a grid and gives floats again. The rounding stays in floating point, exactly
// as QONNX defines it: with two or three bits, a tie that went the other way would be a gross error. Levels
// that fit a byte then pass through Dequantize, so they are stored as bytes and their products sum as
// integers.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/quantized/quantized.h"

namespace onnxcc {
namespace {

using Rounding = Expr (*)(const Expr&);

Expr WithSignOf(const Expr& x, const Expr& magnitude) { return Select(x < 0, -magnitude, magnitude); }

Rounding ReadRounding(const OnnxNode& node, const std::string& fallback) {
  static const std::map<std::string, Rounding> kModes = {
      {"ROUND", Round},
      {"HALF_EVEN", Round},
      {"CEIL", Ceil},
      {"FLOOR", Floor},
      {"UP", [](const Expr& x) { return WithSignOf(x, Ceil(Abs(x))); }},
      {"DOWN", [](const Expr& x) { return WithSignOf(x, Floor(Abs(x))); }},
      {"HALF_UP", [](const Expr& x) { return WithSignOf(x, Floor(Abs(x) + 0.5)); }},
      {"HALF_DOWN", [](const Expr& x) { return WithSignOf(x, Ceil(Abs(x) - 0.5)); }},
  };
  const std::string mode = absl::AsciiStrToUpper(node.String("rounding_mode", fallback));
  if (!kModes.contains(mode)) Unsupported("the rounding mode '", mode, "' is not supported");
  return kModes.at(mode);
}

// Input k in the type of the data. Exporters store bit widths and zero points as integers or as floats.
Value Setting(const OnnxNode& node, size_t k) { return Cast(ExpectFloat(node[0]).dtype(), node[k]); }

Value PowerOfTwo(Value exponent) {
  return Map(exponent, [](const Expr& e) { return Pow(Const(e.dtype(), 2), e); });
}

// The integers of a given bit width.
struct Levels {
  bool is_signed;
  bool narrow;  // Without the least level if signed, and otherwise without the greatest.

  Value Clamped(Value x, Value bits) const {
    const Value count = PowerOfTwo(bits);
    const double dropped = narrow ? 1 : 0;
    const Value least = is_signed ? count * -0.5 + dropped : ScalarOf(Const(x.dtype(), 0));
    const Value greatest = is_signed ? count * 0.5 + -1 : count + (-1 - dropped);
    return Map(Values{x, least, greatest}, [](const Exprs& e) { return Clamp(e[0], e[1], e[2]); });
  }
};

Expr Bipolar(const Expr& x) { return Select(x >= 0, Const(x.dtype(), 1), Const(x.dtype(), -1)); }

bool HoldsKnownIntegers(Value x, Interval range) {
  const std::optional<Tensor> known = TryKnownTensor(x);
  return known && std::ranges::all_of(known->ToDoubles(), [&](double e) {
           return e == std::floor(e) && e >= static_cast<double>(range.min) &&
                  e <= static_cast<double>(range.max);
         });
}

Outputs IntQuant(const OnnxNode& node) {
  const Value scale = Setting(node, 1);
  const Value zero = Setting(node, 2);
  const Value bits = Setting(node, 3);
  const Levels levels{.is_signed = node.Flag("signed", true), .narrow = node.Flag("narrow", true)};
  const Value scaled = node[0] / scale + zero;
  Value level = Map(levels.Clamped(scaled, bits), ReadRounding(node, "ROUND"));
  if (levels.is_signed && !HoldsKnownIntegers(bits, {2, INT32_MAX})) {
    // A single signed bit stands for -1 and +1.
    level = Map(Values{bits, scaled, level},
                [](const Exprs& e) { return Select(Eq(e[0], 1), Bipolar(e[1]), e[2]); });
  }
  const DType byte = levels.is_signed ? DType::kI8 : DType::kU8;
  const bool fits_a_byte = HoldsKnownIntegers(bits, {1, 8}) && HoldsKnownIntegers(zero, RangeOf(byte));
  if (!fits_a_byte || level.dtype() != DType::kF32) return (level - zero) * scale;
  return Dequantize(Cast(byte, level), {scale, Cast(byte, zero)});
}

Outputs BipolarQuant(const OnnxNode& node) {
  const Value scale = Setting(node, 1);
  const Value level = Map(node[0], Bipolar);
  return level.dtype() == DType::kF32 ? Dequantize(Cast(DType::kI8, level), {scale, {}}) : level * scale;
}

// Drops the low bits of values that are quantised already. The second version has one more input, the scale
// of the result, and saturates. Files do not always import the version that they use, so the inputs tell.
Outputs Trunc(const OnnxNode& node) {
  const Value scale = Setting(node, 1);
  const Value zero = Setting(node, 2);
  const Rounding rounding = ReadRounding(node, "FLOOR");
  const Value level = Map(node[0] / scale + zero, Round);
  if (!node.Has(5)) {
    const Value divisor = PowerOfTwo(Setting(node, 3) - Setting(node, 4));
    return (Map(level / divisor, rounding) - zero) * scale;
  }
  const Value result_scale = Setting(node, 4);
  const Value divisor = PowerOfTwo(
      Map(result_scale / scale, [](const Expr& ratio) { return Round(Log(ratio) / std::numbers::ln2); }));
  const Levels levels{.is_signed = node.Flag("signed", true), .narrow = node.Flag("narrow")};
  return (Map(levels.Clamped(level / divisor, Setting(node, 5)), rounding) - zero / divisor) * result_scale;
}

// The greatest finite power of two that the magnitude of `x`, an f32, reaches. Zero for a subnormal.
Expr LeadingPowerOfTwo(const Expr& x) {
  constexpr int kExponentField = 0x7F800000;
  constexpr int kGreatestFiniteField = 0x7F000000;
  return Bitcast(DType::kF32, Min(Bitcast(DType::kI32, x) & kExponentField, kGreatestFiniteField));
}

// What a value beyond `limit` becomes.
Expr Overflowed(const OnnxNode& node, const Expr& x, const Expr& limit) {
  const bool has_infinity = node.Flag("has_inf");
  const bool has_nan = node.Flag("has_nan");
  if (node.Flag("saturation", true)) return WithSignOf(x, limit);
  if (!has_infinity && !has_nan) Invalid("without saturation it needs 'has_inf' or 'has_nan'");
  return has_infinity ? WithSignOf(x, Highest(x.dtype())) : Const(x.dtype(), NAN);
}

Outputs FloatQuant(const OnnxNode& node) {
  enum Input : uint8_t { kData, kScale, kExponentBits, kMantissaBits, kExponentBias, kLimit };
  const auto input = [&](Input k) { return Cast(DType::kF32, node[k]); };
  for (const char* hint : {"has_subnormal", "signed"}) node.MarkRead(hint);  // They only inform hardware.
  const Rounding rounding = ReadRounding(node, "ROUND");
  const Value relative_step = PowerOfTwo(input(kMantissaBits) * -1);
  const Value least_normal = PowerOfTwo(input(kExponentBias) * -1 + 1);
  const Value greatest_power = PowerOfTwo(PowerOfTwo(input(kExponentBits)) - input(kExponentBias) + -1);
  const Value limit = Map(greatest_power * (relative_step * -1 + 2), input(kLimit), Min);

  const Value scaled = input(kData) / input(kScale);
  const Value step = Map(Map(scaled, LeadingPowerOfTwo), least_normal, Max) * relative_step;
  const Value rounded = Map(scaled / step, rounding) * step;
  const Value limited = Map(rounded, limit, [&](const Expr& x, const Expr& most) {
    return Select(Abs(x) > most, Overflowed(node, x, most), x);
  });
  return Cast(ExpectFloat(node[kData]).dtype(), limited * input(kScale));
}

// Counts the thresholds of its channel that each element reaches.
Outputs MultiThreshold(const OnnxNode& node) {
  const Value x = node[0];
  ExpectMinRank(x, 2, "the input");
  ExpectRank(node[1], 2, "the table of thresholds");
  node.MarkRead("out_dtype");  // It names the range of the result, which is a float all the same.
  std::string layout = node.String("data_layout", "");
  if (layout.empty() && x.rank() == 3) layout = "NWC";
  const size_t letter = layout.find('C');
  // FINN keeps the layout of an image on a node whose input has since been flattened.
  const int64_t axis = std::min<int64_t>(letter == std::string::npos ? 1 : letter, x.rank() - 1);
  const Value thresholds = BroadcastTo(Setting(node, 1), {x.dim(axis), node[1].dim(1)});
  const Value counts = Sum(x.shape(), {thresholds.dim(1)}, [&](const Indices& i, const Indices& r) {
    return Cast(x.dtype(), x(i) >= thresholds(i[axis], r[0]));
  });
  return counts * node.Float("out_scale", 1) + node.Float("out_bias", 0);
}

}  // namespace

Operators QonnxOperators() {
  return {
      {"qonnx.custom_op.general.BipolarQuant", 1, BipolarQuant, Operator::kWidened},
      {"qonnx.custom_op.general.FloatQuant", 1, FloatQuant, Operator::kWidened},
      {"qonnx.custom_op.general.IntQuant", 1, IntQuant, Operator::kWidened},
      {"qonnx.custom_op.general.MultiThreshold", 1, MultiThreshold, Operator::kWidened},
      {"qonnx.custom_op.general.Quant", 1, IntQuant, Operator::kWidened},
      {"qonnx.custom_op.general.Trunc", 1, Trunc, Operator::kWidened},
  };
}

}  // namespace onnxcc
