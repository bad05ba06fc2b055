#include "tools/error_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onnxcc {
namespace {

constexpr int64_t kMostRoundingSteps = 8;
constexpr double kStepsInRange = 200;  // Calibration leaves some of the 255 unused.
constexpr double kF32Relative = 1e-3;
constexpr double kF32ShareOfPeak = 3e-5;
constexpr double kLargestHalfPeak = 32;
constexpr double kMixedPrecisionUnits = 8;  // The roundings of all layers add up.
constexpr double kHalfScoreUnits = 4;
// Keeps a 16-bit gradient within a cosine of 0.98, however much rounding could explain.
constexpr double kGradientShareOfRms = 1.0 / 8;
// Results this small may be flushed to zero.
constexpr double kF32Underflow = 4.0 * std::numeric_limits<float>::min();
constexpr double kF64Underflow = 4.0 * std::numeric_limits<double>::min();
// Exporters mask scores with -10,000 or less. A mask also lies far from every other element.
constexpr double kMildestMask = -5000;
constexpr double kLeastGapToMask = 100;
constexpr double kLeastF16 = 0x1p-24;

bool IsQuantizedType(DType type) { return IsInteger(type) && Bits(type) <= 16; }

double Epsilon(std::optional<DType> half) {
  if (!half) return 0;
  return half == DType::kF16 ? 0x1p-10 : 0x1p-7;
}

// The finite elements of a tensor, without any that are masks.
std::vector<double> Unmasked(const Tensor& tensor) {
  std::vector<double> values = tensor.ToDoubles();
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  double mildest = INFINITY;
  double peak = 0;
  for (const double value : values) {
    if (value <= kMildestMask) mildest = std::min(mildest, -value);
    if (value > kMildestMask) peak = std::max(peak, std::abs(value));
  }
  if (peak > 0 && mildest > kLeastGapToMask * peak)
    std::erase_if(values, [](double value) { return value <= kMildestMask; });
  return values;
}

// These measure only the unmasked elements of a tensor.
struct Magnitudes {
  double peak = 0;
  double range = 0;  // With zero inside it.
  double rms = 0;    // Of those that are not zero.
};

Magnitudes MagnitudesOf(const Tensor& tensor) {
  double low = 0;
  double high = 0;
  double squares = 0;
  double count = 0;
  for (const double value : Unmasked(tensor)) {
    if (value == 0) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    squares += value * value;
    ++count;
  }
  const double range = std::min(high - low, std::numeric_limits<double>::max());
  return {.peak = std::max(high, -low), .range = range, .rms = std::sqrt(squares / std::max(count, 1.0))};
}

}  // namespace

int64_t RoundingSteps(const Upstream& upstream) {
  if (!upstream.sums && upstream.requantizations <= 1) return 0;
  return std::min(upstream.requantizations, kMostRoundingSteps);
}

double Quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

Allowance FloatBound(const Tensor& expected, const Upstream& upstream, int64_t steps) {
  Allowance bound;
  if (!upstream.has_floats) return bound;  // Whole numbers, such as an index that was cast.
  const auto [peak, range, rms] = MagnitudesOf(expected);
  const int bits = Bits(expected.dtype());
  if (bits >= 16) {
    // Sums cancel, so the error of a small element follows the large ones.
    bound = {.absolute = (bits == 64 ? kF64Underflow : kF32Underflow) + kF32ShareOfPeak * peak,
             .relative = kF32Relative};
  }
  const double unit = std::max(Epsilon(upstream.model_half), bits == 16 ? Epsilon(expected.dtype()) : 0);
  if (bits >= 16 && unit > 0) {
    bound.absolute +=
        unit * std::min(peak, kLargestHalfPeak) + (expected.dtype() == DType::kF16 ? kLeastF16 : 0);
    bound.relative = 2 * unit;
  }
  bound.absolute += kMixedPrecisionUnits * Epsilon(upstream.option_half) * peak;
  const double coarsest = std::max(unit, Epsilon(upstream.option_half));
  if (upstream.is_gradient && coarsest > 0) {
    bound.absolute = std::min(bound.absolute, kGradientShareOfRms * rms);
    bound.relative = kMixedPrecisionUnits * coarsest;
  }
  bound.absolute += static_cast<double>(steps) * range / kStepsInRange;
  return bound;
}

Allowance IntegerBound(const Tensor& expected, const Upstream& upstream, int64_t steps) {
  if (!IsQuantizedType(expected.dtype())) return {};
  // A step of an 8-bit tensor upstream is many steps of a 16-bit output.
  const bool is_finer = Bits(expected.dtype()) > 8 && upstream.rounds_to_bytes;
  const double step = is_finer ? std::max(MagnitudesOf(expected).range / kStepsInRange, 1.0) : 1;
  return {.absolute = static_cast<double>(steps) * step,
          .in_steps = std::max(steps, RoundingSteps(upstream)) > 0};
}

double MostNoiseAllowed(const Tensor& expected, const Upstream& upstream) {
  const bool is_half_gradient = upstream.is_gradient && upstream.model_half;
  return is_half_gradient ? kGradientShareOfRms * MagnitudesOf(expected).rms : INFINITY;
}

std::vector<double> ErrorsOfScores(const Tensor& scores, const Upstream& upstream, int64_t steps) {
  std::vector<double> errors(scores.size(), static_cast<double>(steps));
  if (!IsFloat(scores.dtype())) return errors;
  const std::vector<double> values = Unmasked(scores);
  if (values.empty()) return errors;
  std::vector<double> magnitudes;
  for (const double value : values) {
    if (value != 0) magnitudes.push_back(std::abs(value));
  }
  const double typical = Quantile(std::move(magnitudes), 0.25);
  const double relative = std::max(kF32ShareOfPeak, kHalfScoreUnits * Epsilon(upstream.model_half));
  // An option that blurs all scores together has changed the answer, and must not excuse that as a tie.
  const auto [lowest, highest] = std::ranges::minmax(values);
  const double spread = values.size() > 1 ? highest - lowest : INFINITY;
  const double relative_by_option = kHalfScoreUnits * Epsilon(upstream.option_half);
  const double quantization = static_cast<double>(steps) * MagnitudesOf(scores).range / kStepsInRange;
  for (int64_t k = 0; k < scores.size(); ++k) {
    const double scale = std::abs(scores.Double(k)) + typical;
    errors[k] = std::max(relative * scale, relative_by_option * std::min(scale, spread)) + quantization;
  }
  return errors;
}

}  // namespace onnxcc
