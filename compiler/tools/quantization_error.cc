#include "tools/quantization_error.h"

#include <algorithm>

namespace onnxcc {
namespace {

constexpr double kMostNoise = 0.25;  // A quarter of the signal's power is half of its amplitude.

}  // namespace

void QuantizationError::Add(const Strings& names, const NamedData& actual, const NamedData& expected) {
  outputs_.resize(names.size());
  for (size_t k = 0; k < names.size(); ++k) {
    const Data& ours = actual.at(names[k]);
    const Data& theirs = expected.at(names[k]);
    const bool is_bounded = (given_.atol || given_.rtol) && HoldsFloats(theirs);
    const Allowance allowance{is_bounded ? given_.atol.value_or(0) : INFINITY, given_.rtol.value_or(0)};
    Output& output = outputs_[k];
    output.samples.push_back(Compare(ours, theirs, std::vector(Leaves(theirs).size(), allowance)));
    output.samples.back().name = names[k];
    if (!HoldsFloats(theirs) || ours.tensor.dims() != theirs.tensor.dims()) continue;
    for (int64_t at = 0; at < theirs.tensor.size(); ++at) {
      const double wanted = theirs.tensor.Double(at);
      if (!std::isfinite(wanted)) continue;
      output.signal += wanted * wanted;
      output.noise += std::pow(ours.tensor.Double(at) - wanted, 2);
    }
  }
}

std::optional<double> QuantizationError::Decibels(size_t output) const {
  const auto& [samples, signal, noise] = outputs_[output];
  return signal > 0 && noise > 0 ? std::optional(DecibelsOf(noise / signal)) : std::nullopt;
}

std::vector<Comparison> QuantizationError::Outputs() const {
  std::vector<Comparison> totals;
  for (const auto& [samples, signal, noise] : outputs_) {
    Comparison& total = totals.emplace_back(Overall(samples));
    if (total.agrees() && !given_.atol && !given_.rtol && signal > 0 && noise > kMostNoise * signal) {
      total.mismatch =
          "the error is more than half as large as the float model's output; is the calibration data like "
          "this data?";
    }
  }
  return totals;
}

bool QuantizationError::agrees() const { return std::ranges::all_of(Outputs(), &Comparison::agrees); }

}  // namespace onnxcc
