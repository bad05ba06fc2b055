#include "quantizer/histogram.h"

#include <algorithm>
#include <array>
#include <bit>

namespace onnxcc {
namespace {

constexpr int kDroppedBits = 18;  // The sign, the exponent and five bits of the fraction remain.
constexpr uint32_t kBins = 1U << (32 - kDroppedBits);
// The largest values often carry the decision, and new data will hold larger ones than the samples do.
constexpr double kClippingWeight = 4;
// Each end of the range is tried at this many fractions of the extreme, each 4% below the one before.
constexpr int kCandidates = 96;
constexpr double kCandidateRatio = 0.96;

// No more than one sample in so many is taken for a glitch.
constexpr size_t kRareShare = 20;

double MiddleOf(uint32_t bin) {
  return bin % (kBins / 2) == 0 ? 0 : std::bit_cast<float>(bin << kDroppedBits | 1U << (kDroppedBits - 1));
}

// The peak at which to clip, of one for each sample. The chance that noise changes a decision grows with its
// amplitude, so that is what is weighed: the rounding noise of all samples against the share of its peak that
// each clipped one loses.
double BestLimit(std::vector<float> peaks, double noise_per_width) {
  std::ranges::sort(peaks, std::greater());
  double best = peaks[0];
  double least = best * noise_per_width;
  double inverses = 0;
  for (size_t clipped = 1; clipped <= peaks.size() / kRareShare && peaks[clipped] > 0; ++clipped) {
    inverses += 1.0 / peaks[clipped - 1];
    const double lost = static_cast<double>(clipped) - peaks[clipped] * inverses;
    const double harm = peaks[clipped] * noise_per_width + lost / static_cast<double>(peaks.size());
    if (harm >= least) continue;
    least = harm;
    best = peaks[clipped];
  }
  return best;
}

}  // namespace

void Histogram::Add(const Tensor& floats) {
  if (floats.size() == 0) return;
  counts_.resize(kBins);
  float low = 0;
  float high = 0;
  double power = 0;
  for (const float value : floats.floats()) {
    if (!std::isfinite(value)) continue;
    ++counts_[std::bit_cast<uint32_t>(value) >> kDroppedBits];
    low = std::min(low, value);
    high = std::max(high, value);
    power += static_cast<double>(value) * value;
  }
  depths_.push_back(-low);
  heights_.push_back(high);
  amplitudes_.push_back(static_cast<float>(std::sqrt(power / static_cast<double>(floats.size()))));
}

void Histogram::Add(const Histogram& other) {
  if (other.empty()) return;
  counts_.resize(kBins);
  for (uint32_t bin = 0; bin < kBins; ++bin) counts_[bin] += other.counts_[bin];
  for (auto list : {&Histogram::depths_, &Histogram::heights_, &Histogram::amplitudes_})
    std::ranges::copy(other.*list, std::back_inserter(this->*list));
}

RealRange Histogram::extremes() const {
  return empty() ? RealRange() : RealRange{-std::ranges::max(depths_), std::ranges::max(heights_)};
}

RealRange Histogram::UsualRange(double steps) const {
  if (empty()) return {};
  std::vector<float> amplitudes = amplitudes_;
  std::ranges::sort(amplitudes);
  const double amplitude = amplitudes[amplitudes.size() * 3 / 4];  // Not the median: many may be silence.
  if (amplitude == 0) return extremes();
  const double noise_per_width = 1 / (steps * std::sqrt(12.0) * amplitude);
  return {-BestLimit(depths_, noise_per_width), BestLimit(heights_, noise_per_width)};
}

std::vector<Histogram::Bin> Histogram::Bins(RealRange relevant) const {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0)
      bins.push_back(
          {std::clamp(MiddleOf(bin), relevant.low, relevant.high), static_cast<double>(counts_[bin])});
  }
  return bins;
}

double Histogram::Error(const std::vector<Bin>& bins, RealRange range, double steps, double clipping_weight) {
  const double step = (range.high - range.low) / steps;
  double error = 0;
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, range.low, range.high);
    // A value below the step rounds to zero, so its error is no more than itself.
    error += count * (clipping_weight * clipped * clipped + std::min(step * step / 12, value * value));
  }
  return error;
}

double Histogram::Noise(RealRange range, double steps, RealRange relevant) const {
  const std::vector<Bin> bins = Bins(relevant);
  double power = 0;
  for (const auto& [value, count] : bins) power += count * value * value;
  return power > 0 ? Error(bins, range, steps, 1) / power : 0;
}

RealRange Histogram::BestRange(double steps, RealRange relevant) const {
  const std::vector<Bin> bins = Bins(relevant);
  RealRange best = relevant;
  double least = Error(bins, best, steps, kClippingWeight);
  // A coordinate descent: each end in turn is drawn in while the other stays.
  for (double RealRange::*end : std::array{&RealRange::high, &RealRange::low, &RealRange::high}) {
    RealRange range = best;
    range.*end = relevant.*end;
    for (int k = 0; k < kCandidates; ++k, range.*end *= kCandidateRatio) {
      const double error = Error(bins, range, steps, kClippingWeight);
      if (error >= least) continue;
      least = error;
      best = range;
    }
  }
  return best;
}

}  // namespace onnxcc
