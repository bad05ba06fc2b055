#include "quantizer/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace onnxcc {
namespace {

constexpr int kDroppedBits = 18;  // The sign, the exponent and five bits of the fraction remain.
constexpr uint32_t kBins = 1U << (32 - kDroppedBits);
// The largest values often carry the decision, and new data will hold larger ones than the samples do.
constexpr double kClippingWeight = 4;
// Each end of the range is tried at this many fractions of the extreme, each 4% below the one before.
constexpr int kCandidates = 96;
constexpr double kCandidateRatio = 0.96;

// The value at `fraction` of the way through a bin, away from zero.
double ValueIn(uint32_t bin, double fraction) {
  if (bin % (kBins / 2) == 0) return 0;
  return std::bit_cast<float>(bin << kDroppedBits | static_cast<uint32_t>(fraction * ((1 << kDroppedBits) - 1)));
}

}  // namespace

void Histogram::Add(const Tensor& floats) {
  counts_.resize(kBins);
  const char* bytes = floats.bytes().data();
  for (int64_t k = 0; k < floats.size(); ++k) {
    uint32_t bits = 0;
    std::memcpy(&bits, bytes + k * sizeof bits, sizeof bits);
    ++counts_[bits >> kDroppedBits];
  }
}

void Histogram::Add(const Histogram& other) {
  if (other.empty()) return;
  counts_.resize(kBins);
  for (uint32_t bin = 0; bin < kBins; ++bin) counts_[bin] += other.counts_[bin];
}

RealRange Histogram::extremes() const {
  RealRange range;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    const double value = ValueIn(bin, 1);
    if (counts_[bin] > 0 && std::isfinite(value)) range = {std::min(range.low, value), std::max(range.high, value)};
  }
  return range;
}

std::vector<Histogram::Bin> Histogram::Bins(RealRange relevant) const {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    const double value = ValueIn(bin, 0.5);
    if (counts_[bin] > 0 && std::isfinite(value))
      bins.push_back({std::clamp(value, relevant.low, relevant.high), static_cast<double>(counts_[bin])});
  }
  return bins;
}

double Histogram::Error(const std::vector<Bin>& bins, RealRange range, double steps, double clipping_weight) {
  const double step = (range.high - range.low) / steps;
  double error = 0;
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, range.low, range.high);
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
