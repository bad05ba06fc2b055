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

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

using Reals = std::vector<double>;

constexpr int64_t kLargestTable = 1 << 22;
constexpr int kFineBits = 8;                     // Fraction bits that make an error unimportant.
constexpr double kNegligible = 1.0 / (1 << 10);  // Of a step.
constexpr double kSameScale = 1e-6;  // Scales are stored as f32, so equal ones differ by rounding.

struct Summand {
  Expr integer;  // i32
  int64_t magnitude;
  Expr scale;
};

// The scales and the offset are constant formulas in f64.
struct Affine {
  std::vector<Summand> summands;
  Expr offset = 0.0;
};

Affine operator*(Affine a, const Expr& factor) {
  for (Summand& summand : a.summands) summand.scale = summand.scale * Cast(DType::kF64, factor);
  if (a.offset != 0.0) a.offset = a.offset * Cast(DType::kF64, factor);
  return a;
}

Affine operator+(Affine a, const Affine& b) {
  a.summands.insert(a.summands.end(), b.summands.begin(), b.summands.end());
  a.offset = a.offset + b.offset;
  return a;
}

std::optional<Affine> Multiplied(const Affine& a, const Affine& b) {
  const auto is_plain = [](const Affine& x) { return x.summands.size() == 1 && x.offset.AsDouble() == 0; };
  if (!is_plain(a) || !is_plain(b)) return std::nullopt;
  const Summand& x = a.summands[0];
  const Summand& y = b.summands[0];
  if (x.magnitude * y.magnitude > INT32_MAX) return std::nullopt;
  return Affine{{{x.integer * y.integer, x.magnitude * y.magnitude, x.scale * y.scale}}};
}

bool IsReplaceable(const Expr& e) { return IsFixedFormula(e) && !IsConstantFormula(e); }

// Such a bias may have any value.
Summand ReplaceableBias(const Expr& bias) { return {bias, INT32_MAX, 1.0}; }

// `q - zero`, for a narrow integer, a replaceable bias, or the known sum with or without a bias.
std::optional<Affine> OfInteger(const Expr& q, const Expr& zero, const BoundedSum& known) {
  if (Bits(q.dtype()) <= 16) {
    const bool is_symmetric = q.dtype() == DType::kI16 && zero.AsInt() == 0;
    const int64_t magnitude = is_symmetric ? -INT16_MIN : (int64_t{1} << Bits(q.dtype())) - 1;
    return Affine{{{Centered(q, zero), magnitude, 1.0}}};
  }
  if (!known.sum.defined()) return std::nullopt;
  if (q.dtype() == DType::kI32 && IsReplaceable(q) && IsConstantFormula(zero))
    return Affine{{ReplaceableBias(q)}, -Cast(DType::kF64, zero)};
  if (zero.AsInt() != 0) return std::nullopt;
  const Summand sum{known.sum, known.magnitude, 1.0};
  if (q == known.sum) return Affine{{sum}};
  for (size_t side = 0; side < 2 && q.Is(Op::kAdd); ++side) {
    const Expr& bias = q.operand(1 - side);
    if (q.operand(side) == known.sum && IsConstantFormula(bias))
      return Affine{{sum}, Cast(DType::kF64, bias)};
    if (q.operand(side) == known.sum && IsReplaceable(bias)) return Affine{{sum, ReplaceableBias(bias)}};
  }
  return std::nullopt;
}

// `x` where a condition on integers holds, and zero elsewhere, as in padding.
std::optional<Affine> WhereHolds(const Expr& condition, std::optional<Affine> x) {
  if (!x || x->offset.AsDouble() != 0 || HasFloat(condition)) return std::nullopt;
  for (Summand& summand : x->summands) summand.integer = Select(condition, summand.integer, 0);
  return x;
}

std::optional<Affine> AsAffine(const Expr& x, const BoundedSum& known) {
  // A constant of bytes stays one, where its offsets would take four times the room.
  const bool bytes = x.Is(Op::kDequantize) && IsByte(x.operand(0).dtype()) && !known.sum.defined();
  if (!bytes && IsConstantFormula(x)) return Affine{{}, Cast(DType::kF64, x)};
  if (x.Is(Op::kCast) && x.dtype() == DType::kF32 && !IsFloat(x.operand(0).dtype())) {
    // A comparison that still needs floats is better left to a table.
    const Expr integer = WithIntegerComparisons(x.operand(0));
    return integer.Contains(Op::kDequantize) ? std::nullopt : OfInteger(integer, 0, known);
  }
  if (x.Is(Op::kSelect) && x.operand(2).AsDouble() == 0)
    return WhereHolds(x.operand(0), AsAffine(x.operand(1), known));
  if (x.Is(Op::kDequantize) && IsConstantFormula(x.operand(1))) {
    const auto integer = OfInteger(x.operand(0), x.operand(2), known);
    return integer ? std::optional(*integer * x.operand(1)) : std::nullopt;
  }
  if (!x.Is(Op::kNeg) && !x.Is(Op::kAdd) && !x.Is(Op::kSub) && !x.Is(Op::kMul) && !x.Is(Op::kDiv))
    return std::nullopt;
  const auto a = AsAffine(x.operand(0), known);
  if (!a) return std::nullopt;
  if (x.Is(Op::kNeg)) return *a * -1.0;
  const auto b = AsAffine(x.operand(1), known);
  if (!b) return std::nullopt;
  if (x.Is(Op::kAdd) || x.Is(Op::kSub)) return *a + (x.Is(Op::kAdd) ? *b : *b * -1.0);
  if (const auto product = x.Is(Op::kMul) ? Multiplied(*a, *b) : std::nullopt) return product;
  if (IsConstantFormula(x.operand(1)))
    return *a * (x.Is(Op::kMul) ? x.operand(1) : 1.0 / Cast(DType::kF64, x.operand(1)));
  if (x.Is(Op::kMul) && IsConstantFormula(x.operand(0))) return *b * x.operand(0);
  return std::nullopt;
}

// An affine value with its constant parts evaluated.
struct Evaluated {
  std::vector<Summand> summands;
  Grid grid;
  std::vector<Reals> scales;  // For each summand and position in the grid.
  Reals offsets;
};

std::optional<Evaluated> Evaluate(const Affine& x) {
  Exprs parts = {x.offset};
  for (const Summand& summand : x.summands) parts.push_back(summand.scale);
  const Grid grid(parts);
  if (x.summands.empty() || grid.size() == 0 || grid.size() > kLargestTable) return std::nullopt;
  std::vector<Reals> values;
  for (const Expr& part : parts) {
    values.push_back(grid.Evaluate(part).ToDoubles());
    // An infinite offset, as a mask gives, saturates like any other that is large.
    const auto is_usable = [&](double v) { return values.size() == 1 ? !std::isnan(v) : std::isfinite(v); };
    if (!std::ranges::all_of(values.back(), is_usable)) return std::nullopt;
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
int Headroom(int64_t magnitude) {
  return 31 - static_cast<int>(std::bit_width(static_cast<uint64_t>(magnitude)));
}
Ints Fixed(const Reals& values, int bits) {
  Ints fixed;
  for (const double x : values)
    fixed.push_back(std::min<int64_t>(std::llround(std::ldexp(x, bits)), INT32_MAX));
  return fixed;
}
double Largest(const Reals& values) {
  return std::abs(std::ranges::max(values, {}, [](double v) { return std::abs(v); }));
}

// Each offset plus the zero point plus one half, with k fraction bits.
Ints Roundings(const Reals& offsets, int64_t zero, int k) {
  Ints roundings = Fixed(offsets, k);
  for (int64_t& r : roundings) r += (2 * zero + 1) * (int64_t{1} << (k - 1));
  return roundings;
}

// For the sum of a layer: (mulhi((sum + bias) << left, m) + r) >> k. All channels share k: a small m has few
// significant bits, but its rounding moves the result by no more than 2^-(k + 2) of a step.
std::optional<Expr> ScaleSum(const Evaluated& x, int64_t zero, double steps) {
  const Summand& sum = x.summands[0];
  const Reals& scales = x.scales[0];
  const int least_left = std::max(0, Exponent(Largest(scales)) + 2);
  const int64_t room = (int64_t{INT32_MAX} >> std::min(least_left, 31)) - sum.magnitude;
  if (room < 0) return std::nullopt;

  Ints biases;
  Reals rests;  // Of the offsets.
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

// How many steps from its offset the value can be, beside those of the output's range.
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
  for (double& offset : offsets)
    offset = std::clamp(offset, -reach, reach);  // Beyond that it saturates anyway.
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

  // The quantised `x` in i32, clamped to `bounds`.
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
  std::optional<Expr> Rounded(const Expr& x) const {
    const auto affine = AsAffine(x, known_);
    auto values = affine ? Evaluate(*affine * (1.0 / Cast(DType::kF64, scale_))) : std::nullopt;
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

  std::optional<Expr> IsNegative(const Expr& y) const {
    const auto affine = IsFloat(y.dtype()) ? AsAffine(y, known_) : std::nullopt;
    auto values = affine ? Evaluate(*affine) : std::nullopt;
    if (values) values = WithBiasInSum(*values, known_, 0);
    if (!values || values->summands.size() != 1 || std::ranges::min(values->scales[0]) <= 0)
      return std::nullopt;
    Ints roots;
    for (size_t c = 0; c < values->offsets.size(); ++c) {
      roots.push_back(Convert(FromDouble(std::ceil(-values->offsets[c] / values->scales[0][c]), DType::kF64),
                              DType::kF64, DType::kI32));
    }
    return values->summands[0].integer < values->grid.Table(DType::kI32, roots);
  }

  Expr scale_;
  Expr zero_;
  const BoundedSum& known_;
};

}  // namespace

std::optional<Expr> FixedPoint(const Expr& quantize, const BoundedSum& known) {
  if (!quantize.Is(Op::kQuantize)) return std::nullopt;
  const auto clamped =
      Requantizer(quantize, known).Clamped(WithNarrowInteger(quantize), RangeOf(quantize.dtype()));
  if (!clamped) return std::nullopt;
  return Cast(quantize.dtype(), *clamped);
}

}  // namespace onnxcc
