// Quantises a sum of scaled integers without floats. In units of the output's step the value is
//
//   offset + scale[0] * integer[0] + scale[1] * integer[1] + ...
//
// It is computed with k fraction bits and rounded once, half up, by a shift. The errors before that rounding
// stay far below a step. No choice depends on a zero point, so the type of storage does not change the
// result.
#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "passes/quantize.h"
#include "passes/quantize_scaled_sum.h"

namespace onnxcc {
namespace {

using Reals = std::vector<double>;

constexpr int64_t kLargestTable = 1 << 22;
constexpr int kFineBits = 8;                     // Fraction bits that make an error unimportant.
constexpr double kNegligible = 1.0 / (1 << 10);  // Of a step.
constexpr double kSameScale = 1e-6;  // Scales are stored as f32, so equal ones differ by rounding.

// A ScaledSum with its scales and its offset evaluated, usually for each channel.
struct Evaluated {
  std::vector<Summand> summands;
  Grid grid;
  std::vector<Reals> scales;  // For each summand and position in the grid.
  Reals offsets;
};

std::optional<Evaluated> Evaluate(const ScaledSum& x) {
  Exprs parts = {x.offset};
  for (const Summand& summand : x.summands) parts.push_back(summand.scale);
  const Grid grid(parts);
  if (x.summands.empty() || grid.size() == 0 || grid.size() > kLargestTable) return std::nullopt;
  std::vector<Reals> values;
  for (const Expr& part : parts) values.push_back(grid.Evaluate(part).ToDoubles());
  // An infinite offset, as a mask gives, saturates like any other that is large.
  if (std::ranges::any_of(values[0], [](double offset) { return std::isnan(offset); })) return std::nullopt;
  for (size_t k = 1; k < values.size(); ++k) {
    if (!std::ranges::all_of(values[k], [](double scale) { return std::isfinite(scale); }))
      return std::nullopt;
  }
  return Evaluated{x.summands, grid, {values.begin() + 1, values.end()}, values[0]};
}

// Adds a replaceable bias to the sum as an integer, which saves a multiplication. The two must have the same
// scale, and the bias is clamped so that they cannot overflow. That is done only if a clamped bias still
// takes the value further than `reach` from zero whatever the sum is, where all values give the same result.
Evaluated WithBiasInSum(Evaluated x, const BoundedSum& known, double reach) {
  if (x.summands.size() != 2) return x;
  const size_t side = IsReplaceable(x.summands[0].integer) ? 0 : 1;
  const Expr bias = x.summands[side].integer;
  Summand sum = x.summands[1 - side];
  if (sum.integer != known.sum || !IsReplaceable(bias)) return x;
  const int64_t room = INT32_MAX - sum.magnitude;
  const Reals& scales = x.scales[1 - side];
  for (size_t c = 0; c < scales.size(); ++c) {
    const bool same_scale = std::abs(x.scales[side][c] / scales[c] - 1) < kSameScale;
    const double clamped = std::abs(scales[c]) * static_cast<double>(room - sum.magnitude);
    if (!same_scale || clamped <= reach + std::abs(x.offsets[c])) return x;
  }
  sum.integer = sum.integer + Tabulate(Clamp(bias, -room, room), Collect(bias, Op::kAxis));
  sum.magnitude = INT32_MAX;
  return {{sum}, x.grid, {scales}, x.offsets};
}

// The least e for which |x| < 2^e.
int Exponent(double x) { return x == 0 ? -1000 : std::ilogb(x) + 1; }
// By how many bits an i32 of this magnitude can be shifted left.
int Headroom(int64_t magnitude) {
  return 31 - static_cast<int>(std::bit_width(static_cast<uint64_t>(magnitude)));
}
// The values as fixed-point numbers with `bits` fraction bits.
Ints Fixed(const Reals& values, int bits) {
  Ints fixed;
  for (const double x : values)
    fixed.push_back(std::min<int64_t>(std::llround(std::ldexp(x, bits)), INT32_MAX));
  return fixed;
}
// The largest magnitude.
double Largest(const Reals& values) {
  return std::abs(std::ranges::max(values, {}, [](double v) { return std::abs(v); }));
}

// Each offset plus the zero point plus one half, with k fraction bits.
Ints Roundings(const Reals& offsets, int64_t zero, int k) {
  Ints roundings = Fixed(offsets, k);
  for (int64_t& r : roundings) r += (2 * zero + 1) * (int64_t{1} << (k - 1));
  return roundings;
}

// The next three functions each give `x + zero`, rounded to an i32, or nothing if their form is not precise
// enough. `steps` exceeds the width of the output's range, so whatever lies further from zero saturates.

// For the sum of a layer: (mulhi((sum + bias) << left, m) + r) >> k. All channels share k: a small m has few
// significant bits, but its rounding moves the result by no more than 2^-(k + 2) of a step.
std::optional<Expr> ScaleSum(const Evaluated& x, int64_t zero, double steps) {
  const Summand& sum = x.summands[0];
  const Reals& scales = x.scales[0];
  const int least_left = std::max(0, Exponent(Largest(scales)) + 2);
  const int64_t room = (int64_t{INT32_MAX} >> std::min(least_left, 31)) - sum.magnitude;
  if (room < 0) return std::nullopt;

  Ints biases;
  Reals rests;  // What the integer biases leave of the offsets.
  for (size_t c = 0; c < scales.size(); ++c) {
    const double reach = std::abs(scales[c]) * static_cast<double>(sum.magnitude) + steps;
    const double offset = std::clamp(x.offsets[c], -reach, reach);  // Beyond that it saturates anyway.
    const bool fits = std::abs(offset) < std::abs(scales[c]) * static_cast<double>(room);
    biases.push_back(fits ? std::llround(offset / scales[c]) : 0);
    const double rest = offset - static_cast<double>(biases.back()) * scales[c];
    rests.push_back(std::abs(rest) < kNegligible ? 0 : rest);
  }
  const int64_t magnitude =
      sum.magnitude + std::abs(std::ranges::max(biases, {}, [](int64_t b) { return std::abs(b); }));
  const int left = least_left == 0 ? 0 : std::min(least_left + kFineBits, Headroom(magnitude));

  // Both the product and r stay below 2^30.
  const int k = std::min(left - 1 - Exponent(Largest(scales)), 30 - Exponent(Largest(rests) + steps));
  if (k < 1) return std::nullopt;
  const Expr biased = ShiftLeft(sum.integer + x.grid.Table(DType::kI32, biases), left);
  const Expr m = x.grid.Table(DType::kI32, Fixed(scales, 32 + k - left));
  return ShiftRight(Binary(Op::kMulHigh, biased, m) + x.grid.Table(DType::kI32, Roundings(rests, zero, k)),
                    k);
}

// An offset beyond this saturates the output, whatever the integers are.
double ReachOf(const Evaluated& x, double steps) {
  double reach = steps;
  for (size_t j = 0; j < x.summands.size(); ++j)
    reach += Largest(x.scales[j]) * static_cast<double>(x.summands[j].magnitude);
  return reach;
}

// For any number of summands: (a * ma + b * mb + r) >> k. Wide integers take a high multiply instead.
std::optional<Expr> ScaleSummands(const Evaluated& x, int64_t zero, double steps) {
  const double reach = ReachOf(x, steps);
  Reals offsets = x.offsets;
  for (double& offset : offsets) offset = std::clamp(offset, -reach, reach);
  const int k = 29 - Exponent(reach + Largest(offsets));
  // Each summand may be off by a unit of the last place. The steps of 16 bits leave fewer places for that.
  const int least = steps > INT16_MAX ? 2 + static_cast<int>(std::bit_width(x.summands.size())) : kFineBits;
  if (k < least) return std::nullopt;
  Ints roundings = Roundings(offsets, zero, k);
  Expr total = Const(DType::kI32, 0);
  for (size_t j = 0; j < x.summands.size(); ++j) {
    Expr integer = x.summands[j].integer;
    const int left = Headroom(x.summands[j].magnitude);
    const bool is_narrow = 31 - left + kFineBits <= k;
    const Ints multipliers = Fixed(x.scales[j], is_narrow ? k : 32 + k - left);
    // The product of a zero point and its multiplier is known, and moves into the rounding constant.
    if (is_narrow && integer.Is(Op::kSub) && integer.operand(1).Is(Op::kConst)) {
      for (size_t c = 0; c < roundings.size(); ++c)
        roundings[c] -= integer.operand(1).payload() * multipliers[c];
      integer = Expr(integer.operand(0));
    }
    const Expr m = x.grid.Table(DType::kI32, multipliers);
    total = total + (is_narrow ? integer * m : Binary(Op::kMulHigh, ShiftLeft(integer, left), m));
  }
  return ShiftRight(total + x.grid.Table(DType::kI32, roundings), k);
}

// The same in 64 bits, for integers whose bounds lie so far beyond the output's range that 32 leave no room
// for a fraction. The result is cut to what the caller can still clamp.
std::optional<Expr> ScaleInSixtyFourBits(const Evaluated& x, int64_t zero, double steps) {
  const double reach = ReachOf(x, steps);
  const int k = std::min(60 - Exponent(reach), 40);
  Reals offsets = x.offsets;
  for (double& offset : offsets) offset = std::clamp(offset, -reach, reach) + static_cast<double>(zero) + 0.5;
  const auto table = [&](const Reals& values) {
    Ints fixed;
    for (const double value : values) fixed.push_back(std::llround(std::ldexp(value, k)));
    return x.grid.Table(DType::kI64, fixed);
  };
  // Each multiplier is off by half a unit, and its integer magnifies that.
  double error = 0;
  for (const Summand& summand : x.summands)
    error += std::ldexp(static_cast<double>(summand.magnitude), -k - 1);
  if (k < 1 || error > 0.25) return std::nullopt;
  Expr total = table(offsets);
  for (size_t j = 0; j < x.summands.size(); ++j)
    total = total + Cast(DType::kI64, x.summands[j].integer) * table(x.scales[j]);
  return Cast(DType::kI32, Clamp(ShiftRight(total, k), INT32_MIN, INT32_MAX));
}

// The operand of `quantize`. If that is a wide integer as a float, such as an attention mask, and the result
// saturates before 16 bits do, the integer is cut to those.
Expr WithNarrowInteger(const Expr& quantize) {
  const Expr& x = quantize.operand(0);
  const double reach = std::ldexp(quantize.operand(1).AsDouble().value_or(INFINITY), Bits(quantize.dtype()));
  const bool is_wide =
      x.Is(Op::kCast) && (x.operand(0).dtype() == DType::kI32 || x.operand(0).dtype() == DType::kI64);
  if (!is_wide || reach > INT16_MAX) return x;
  return Dequantize(Cast(DType::kI16, Clamp(x.operand(0), INT16_MIN, INT16_MAX)), 1, 0);
}

class Requantizer {
 public:
  Requantizer(const Expr& quantize, const BoundedSum& known)
      : scale_(quantize.operand(1)), zero_(quantize.operand(2)), known_(known) {}

  // The quantised `x` in i32, clamped to `bounds`. A Min or a Max with a constant only narrows the bounds.
  std::optional<Expr> Clamped(const Expr& x, Interval bounds) const {
    for (size_t side = 0; side < 2 && (x.Is(Op::kMin) || x.Is(Op::kMax)); ++side) {
      if (!x.operand(side).Is(Op::kConst) || Proven(IsNan(x.operand(side)))) continue;
      const int64_t limit =
          std::clamp(Quantize(x.operand(side), scale_, zero_).payload(), bounds.min, bounds.max);
      return Clamped(x.operand(1 - side),
                     x.Is(Op::kMax) ? Interval{limit, bounds.max} : Interval{bounds.min, limit});
    }
    const auto rounded = x.Is(Op::kSelect) ? Leaky(x) : Rounded(x);
    if (!rounded) return std::nullopt;
    return Clamp(*rounded, bounds.min, bounds.max);
  }

 private:
  // The quantised `x` before it is clamped, in the cheapest form that applies.
  std::optional<Expr> Rounded(const Expr& x) const {
    const auto sum = AsScaledSum(x, known_);
    auto values = sum ? Evaluate(*sum * (1.0 / Cast(DType::kF64, scale_))) : std::nullopt;
    if (!values) return std::nullopt;
    const double steps = std::ldexp(1, Bits(zero_.dtype())) + 1;
    values = WithBiasInSum(*values, known_, steps);
    if (values->summands.size() == 1 && known_.sum.defined() &&
        Uses(values->summands[0].integer, known_.sum)) {
      if (auto scaled = ScaleSum(*values, zero_.payload(), steps)) return scaled;
    }
    if (auto scaled = ScaleSummands(*values, zero_.payload(), steps)) return scaled;
    return ScaleInSixtyFourBits(*values, zero_.payload(), steps);
  }

  // Select(y < 0, slope * y, y) and its like, which have no jump at zero.
  std::optional<Expr> Leaky(const Expr& x) const {
    const Expr& test = x.operand(0);
    if (!test.Is(Op::kLt) && !test.Is(Op::kLe)) return std::nullopt;
    const size_t side = test.operand(1).AsDouble() == 0 ? 0 : 1;
    const Expr& y = test.operand(side);
    const auto is_multiple = [&](const Expr& e) {
      return e == y || (e.Is(Op::kMul) && std::ranges::count(e.operands(), y));
    };
    if (test.operand(1 - side).AsDouble() != 0 || !is_multiple(x.operand(1)) || !is_multiple(x.operand(2)))
      return std::nullopt;
    const auto negative = IsNegative(y);
    const auto below = Rounded(x.operand(1 + side));
    const auto above = Rounded(x.operand(2 - side));
    if (!negative || !below || !above) return std::nullopt;
    return Select(*negative, *below, *above);
  }

  // `y < 0` as a comparison of its one integer with the threshold of each channel.
  std::optional<Expr> IsNegative(const Expr& y) const {
    const auto sum = IsFloat(y.dtype()) ? AsScaledSum(y, known_) : std::nullopt;
    auto values = sum ? Evaluate(*sum) : std::nullopt;
    if (values) values = WithBiasInSum(*values, known_, 0);
    if (!values || values->summands.size() != 1 || std::ranges::min(values->scales[0]) <= 0)
      return std::nullopt;
    Ints roots;
    for (size_t c = 0; c < values->offsets.size(); ++c) {
      roots.push_back(FromDouble(std::ceil(-values->offsets[c] / values->scales[0][c]), DType::kI32));
    }
    return values->summands[0].integer < values->grid.Table(DType::kI32, roots);
  }

  Expr scale_;
  Expr zero_;
  const BoundedSum& known_;
};

}  // namespace

std::optional<Expr> FixedPoint(const Expr& quantize, const BoundedSum& known) {
  if (!quantize.Is(Op::kQuantize) || IsTooLargeAsTree(quantize.operand(0))) return std::nullopt;
  const auto clamped =
      Requantizer(quantize, known).Clamped(WithNarrowInteger(quantize), RangeOf(quantize.dtype()));
  if (!clamped) return std::nullopt;
  return Cast(quantize.dtype(), *clamped);
}

}  // namespace onnxcc
