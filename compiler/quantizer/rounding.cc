// The error that rounding leaves in a sum is e'Ce, where e holds the errors of the weights and C is the
// covariance of the data. Where the taps are correlated, one weight can take back the error of another. With
// C = LL' the error is |L'e|^2, and since L is triangular, the weights can be rounded from the last to the
// first, each so that its own row of L'e is least. This is Babai's nearest plane, which GPTQ also uses.
#include "quantizer/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/shape.h"

namespace onnxcc {
namespace {

using Weights = std::vector<double>;

// The share of the mean variance that is added to each. It grows where there are few vectors for each tap,
// since the weights would then be fitted to chance.
constexpr double kDamping = 0.01;
constexpr double kDampingPerTap = 0.1;
// With few levels it pays to clip the largest weights. These shares of the full scale are tried.
constexpr int kScaleCandidates = 24;
constexpr double kScaleRatio = 0.97;

// The weights give up no more than this factor of their levels for a sum to fit 32 bits.
constexpr double kMostShrinking = 1.25;

// The Cholesky factor of the covariance of some taps. The taps that vary most come last, and so are rounded
// first, when all the others can still make up for them.
class Compensation {
 public:
  Compensation(const Moments& moments, int64_t first, int64_t end)
      : taps_(Iota(first, end)), size_(end - first) {
    const auto variance = [&](int64_t tap) { return std::max(moments.Covariance(tap, tap), 0.0); };
    std::ranges::stable_sort(taps_, {}, variance);
    double mean = 0;
    for (const int64_t tap : taps_) mean += variance(tap) / static_cast<double>(size_);
    const double share =
        kDamping + kDampingPerTap * static_cast<double>(size_) / static_cast<double>(moments.count());
    const double damping = mean > 0 ? share * mean : 1;
    lower_.resize(size_ * size_);
    for (int64_t row = 0; row < size_; ++row) {
      for (int64_t column = 0; column <= row; ++column) {
        const double rest = moments.Covariance(taps_[row], taps_[column]) -
                            std::inner_product(Row(row), Row(row) + column, Row(column), 0.0);
        lower_[row * size_ + column] =
            row == column ? std::sqrt(std::max(rest + damping, damping)) : rest / Row(column)[column];
      }
    }
  }

  void Round(const Weights& weights, double scale, Interval range, Ints& levels) const {
    Weights carried(size_);
    for (int64_t k = size_; k-- > 0;) {
      const int64_t tap = taps_[k];
      const double wanted = weights[tap] + carried[k] / Row(k)[k];
      levels[tap] = std::llround(std::clamp<double>(wanted / scale, range.min, range.max));
      const double error = weights[tap] - static_cast<double>(levels[tap]) * scale;
      for (int64_t earlier = 0; earlier < k; ++earlier) carried[earlier] += Row(k)[earlier] * error;
    }
  }

 private:
  const double* Row(int64_t row) const { return &lower_[row * size_]; }

  Ints taps_;
  int64_t size_;
  Weights lower_;
};

Ints Nearest(const Weights& weights, double scale, Interval range) {
  Ints levels;
  for (const double weight : weights)
    levels.push_back(std::llround(std::clamp<double>(weight / scale, range.min, range.max)));
  return levels;
}

enum class Taps : uint8_t { kIndependent, kCorrelated };

// The variance of the error that rounding `weights` to `levels` leaves in their sum.
double ErrorOf(const Weights& weights, const Ints& levels, double scale, const Moments& moments, Taps taps) {
  const bool correlated = taps == Taps::kCorrelated && moments.has_covariances();
  const auto error = [&](int64_t tap) { return weights[tap] - static_cast<double>(levels[tap]) * scale; };
  double total = 0;
  for (int64_t tap = 0; tap < std::ssize(weights); ++tap) {
    total += error(tap) * error(tap) * moments.Covariance(tap, tap);
    for (int64_t other = tap - tap % Moments::kBlock; correlated && other < tap; ++other)
      total += 2 * error(tap) * error(other) * moments.Covariance(tap, other);
  }
  return std::max(total, 0.0);
}

// The largest sum of the magnitudes of a channel's weights, in multiples of the greatest of them.
double LargestTotal(const Tensor& weights, int64_t taps, int64_t columns) {
  double worst = 0;
  for (int64_t channel = 0; channel < weights.size() / taps; ++channel) {
    double largest = 0;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double weight =
          std::abs(weights.floats()[(channel / columns * taps + tap) * columns + channel % columns]);
      largest = std::max(largest, weight);
      total += weight;
    }
    if (largest > 0) worst = std::max(worst, total / largest);
  }
  return worst;
}

// The scale of one channel puts its largest weight on the last level. With covariances, which the 4-bit
// layers have, finer scales that clip it are tried too.
double ChooseScale(const Weights& weights, const Moments& moments, Interval range, double most_total) {
  double largest = 0;
  double total = 0;
  for (const double weight : weights) {
    largest = std::max(largest, std::abs(weight));
    total += std::abs(weight);
  }
  // Below this, a scale and its products would lose bits in f32.
  constexpr double kLeastScale = 1e-20;
  const double least = std::max(total / most_total, kLeastScale);
  double best = std::max(largest / static_cast<double>(range.max), least);
  double least_error = INFINITY;
  double scale = best;
  for (int k = 0; moments.has_covariances() && k < kScaleCandidates && scale >= least;
       ++k, scale *= kScaleRatio) {
    const double error = ErrorOf(weights, Nearest(weights, scale, range), scale, moments, Taps::kIndependent);
    if (error >= least_error) continue;
    least_error = error;
    best = scale;
  }
  return static_cast<float>(best);
}

}  // namespace

RoundedWeights RoundWeights(const Tensor& weights, int64_t taps, const std::vector<Moments>& moments,
                            DType type, double most_total) {
  // Without -128, two weights can share a 16-bit number. See analysis/dual_mac.h.
  const Interval range{std::max<int64_t>(RangeOf(type).min, -INT8_MAX), RangeOf(type).max};
  const int64_t columns = weights.size() / taps / std::ssize(moments);
  if (LargestTotal(weights, taps, columns) * static_cast<double>(range.max) > kMostShrinking * most_total)
    most_total = INFINITY;
  RoundedWeights rounded{Ints(weights.size())};
  double signal = 0;
  for (int64_t batch = 0; batch < std::ssize(moments); ++batch) {
    const Moments& data = moments[batch];
    std::vector<Compensation> blocks;
    for (int64_t first = 0; data.has_covariances() && first < taps; first += Moments::kBlock)
      blocks.emplace_back(data, first, std::min(first + Moments::kBlock, taps));
    for (int64_t column = 0; column < columns; ++column) {
      const auto place = [&](int64_t tap) { return (batch * taps + tap) * columns + column; };
      Weights own(taps);
      for (int64_t tap = 0; tap < taps; ++tap) own[tap] = weights.Double(place(tap));
      const double scale = ChooseScale(own, data, range, most_total);
      Ints levels = Nearest(own, scale, range);
      for (const Compensation& block : blocks) block.Round(own, scale, range, levels);
      double correction = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        rounded.levels[place(tap)] = levels[tap];
        correction += (own[tap] - static_cast<double>(levels[tap]) * scale) * data.Mean(tap);
      }
      rounded.scales.push_back(scale);
      rounded.corrections.push_back(correction);
      rounded.noise += ErrorOf(own, levels, scale, data, Taps::kCorrelated);
      // With all levels zero, the error is the sum itself.
      signal += ErrorOf(own, Ints(taps), scale, data, Taps::kCorrelated);
    }
  }
  rounded.noise = signal > 0 ? rounded.noise / signal : 0;
  return rounded;
}

}  // namespace onnxcc
