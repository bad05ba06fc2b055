#include "tools/tolerance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/perturbed_runs.h"

namespace onnxcc {
namespace {

constexpr int64_t kMostRoundingSteps = 8;
constexpr double kStepsInRange = 200;  // Calibration leaves some of the 255 unused.
constexpr double kF32Relative = 1e-3;
constexpr double kF32ShareOfPeak = 3e-5;
constexpr double kLargestHalfPeak = 32;
constexpr double kMixedPrecisionUnits = 8;  // The roundings of all layers add up.
constexpr double kHalfScoreUnits = 4;
// A few runs only sample the noise, so an element may be off by this multiple of the most that they showed.
constexpr double kNoiseMargin = 4;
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

// How many steps two right implementations may be apart: each requantisation can round the other way. With
// only one, and without sums, whose order and scaling are free, the definition leaves no choice.
int64_t RoundingSteps(const Upstream& upstream) {
  return upstream.sums || upstream.requantizations > 1
             ? std::min(upstream.requantizations, kMostRoundingSteps)
             : 0;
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

// Of the unmasked elements of a tensor.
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

// The value that `share` of `values` lie below, or zero if there are none.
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

// Tighter than the bound of an output: a mask of -1e9 among the scores must not make all others tie.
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

// How far the elements of one leaf have been, over several runs, from those of `centre`.
struct Spread {
  Data centre;
  std::vector<double> nearest;
  std::vector<double> farthest;

  explicit Spread(const Data& leaf)
      : centre(leaf), nearest(ElementsIn(leaf), INFINITY), farthest(ElementsIn(leaf), 0) {}

  // A run that gave another shape tells nothing about the elements.
  void Add(const Data& leaf) {
    if (TypeText(leaf) != TypeText(centre)) return;
    for (size_t k = 0; k < nearest.size(); ++k) {
      const double distance = Distance(leaf, centre, static_cast<int64_t>(k));
      nearest[k] = std::min(nearest[k], distance);
      if (std::isfinite(distance)) farthest[k] = std::max(farthest[k], distance);
    }
  }
};

// Adds one run of an output to the spreads of its leaves, which start out around `centres`.
void AddRun(std::vector<Spread>& spreads, const std::vector<const Data*>& centres, const Data& output) {
  for (size_t k = spreads.size(); k < centres.size(); ++k) spreads.emplace_back(*centres[k]);
  const std::vector<const Data*> leaves = Leaves(output);
  for (size_t k = 0; k < std::min(leaves.size(), spreads.size()); ++k) spreads[k].Add(*leaves[k]);
}

void Raise(Allowance& allowance, const Data& expected, size_t position, double slack) {
  if (slack <= allowance.absolute) return;
  allowance.slack.resize(ElementsIn(expected));
  allowance.slack[position] = std::max(allowance.slack[position], slack);
}

}  // namespace

Tolerances::Tolerances(const Imported& imported, const Precision& precision, Tolerance given)
    : imported_(imported), dataflow_(imported.model, precision), given_(given) {}

std::vector<Tolerances::Subject> Tolerances::Bounded(const NamedData& expected) const {
  std::vector<Subject> subjects;
  for (const Terminal& output : imported_.outputs) {
    if (!expected.contains(output.name)) continue;
    const auto first = imported_.model.Meaning().results.begin() + static_cast<int64_t>(output.first_port);
    const Values ports(first, first + static_cast<int64_t>(output.port_count));
    const Upstream upstream = dataflow_.UpstreamOf(ports);
    Subject& subject =
        subjects.emplace_back(Subject{&output, ports, upstream, Leaves(expected.at(output.name))});
    const bool is_index = given_.steps && !upstream.rounds && !dataflow_.ScoresOf(ports).empty();
    const int64_t steps = is_index ? 0 : given_.steps.value_or(RoundingSteps(upstream));
    for (const Data* leaf : subject.expected) {
      Allowance& allowance = subject.allowances.emplace_back();
      const DType type = leaf->tensor.dtype();
      if (leaf->kind != Data::kTensor) continue;
      if (IsFloat(type)) {
        const Allowance bound = FloatBound(leaf->tensor, upstream, steps);
        allowance = {given_.atol.value_or(bound.absolute), given_.rtol.value_or(bound.relative)};
      } else if (IsQuantizedType(type)) {
        // A step of an 8-bit tensor upstream is many steps of a 16-bit output.
        const bool is_finer = Bits(type) > 8 && upstream.rounds_to_bytes;
        const double step = is_finer ? std::max(MagnitudesOf(leaf->tensor).range / kStepsInRange, 1.0) : 1;
        allowance = {.absolute = static_cast<double>(steps) * step,
                     .in_steps = std::max(steps, RoundingSteps(upstream)) > 0};
      }
    }
  }
  return subjects;
}

void Tolerances::AllowForTies(const Arguments& arguments, const Subjects& subjects,
                              const Unsettled& unsettled) const {
  Values ports;
  for (const Subject* subject : subjects) std::ranges::copy(subject->ports, std::back_inserter(ports));
  absl::flat_hash_map<Value, Upstream> upstreams;
  const auto errors = [&](Value score, const Tensor& elements) {
    if (!upstreams.contains(score)) upstreams[score] = dataflow_.UpstreamOf({score});
    const Upstream& upstream = upstreams.at(score);
    const int64_t steps = upstream.requantizations > 0 ? given_.steps.value_or(RoundingSteps(upstream)) : 0;
    return ErrorsOfScores(elements, upstream, steps);
  };
  std::map<const Subject*, std::vector<Spread>> spreads;
  const auto visit = [&](const std::vector<Tensor>& results) {
    const NamedData outputs = NamedOutputs(imported_, arguments.sizes, results);
    for (Subject* subject : subjects) {
      AddRun(spreads[subject], subject->expected, outputs.at(subject->output->name));
      for (size_t leaf = 0; leaf < subject->expected.size(); ++leaf) {
        const auto& [expected, nearest, farthest] = spreads[subject][leaf];
        Allowance& allowance = subject->allowances[leaf];
        for (size_t k = 0; k < nearest.size(); ++k) {
          // The element is at a tie if the expected value is one of several outcomes.
          const double bound = allowance.BoundAt(expected, static_cast<int64_t>(k));
          if (nearest[k] <= bound && farthest[k] > bound)
            Raise(allowance, expected, k, farthest[k] + allowance.absolute);
        }
      }
    }
    return std::ranges::any_of(subjects, [&](const Subject* subject) { return unsettled(*subject); });
  };
  RunWithShiftedScores(imported_.model.Meaning(), dataflow_.ScoresOf(ports), errors, arguments.tensors,
                       visit);
}

void Tolerances::AllowForNoise(const Arguments& arguments, const Subjects& subjects,
                               const Unsettled& unsettled) const {
  Values ports;
  for (const Subject* subject : subjects) std::ranges::copy(subject->ports, std::back_inserter(ports));
  std::map<const Subject*, std::vector<Spread>> spreads;
  const auto visit = [&](const std::vector<Tensor>& results) {
    const NamedData outputs = NamedOutputs(imported_, arguments.sizes, results);
    for (Subject* subject : subjects) {
      // The first run is the plain one, and becomes the centre.
      const Data& output = outputs.at(subject->output->name);
      AddRun(spreads[subject], Leaves(output), output);
      for (size_t leaf = 0; leaf < std::min(subject->expected.size(), spreads[subject].size()); ++leaf) {
        const Data& expected = *subject->expected[leaf];
        const Spread& spread = spreads[subject][leaf];
        if (TypeText(expected) != TypeText(spread.centre) || !HoldsFloats(expected)) continue;
        const bool is_half_gradient = subject->upstream.is_gradient && subject->upstream.model_half;
        const double most =
            is_half_gradient ? kGradientShareOfRms * MagnitudesOf(expected.tensor).rms : INFINITY;
        // By chance an element may hardly move in a few runs, so each gets at least the median.
        const double median = Quantile(spread.farthest, 0.5);
        for (size_t k = 0; k < spread.farthest.size(); ++k) {
          const double noise = kNoiseMargin * std::max(spread.farthest[k], median);
          Raise(subject->allowances[leaf], expected, k, std::min(noise, most));
        }
      }
    }
    return std::ranges::any_of(subjects, [&](const Subject* subject) { return unsettled(*subject); });
  };
  RunWithRoundingNoise(imported_.model.Meaning(), dataflow_, ports, arguments.tensors, visit);
}

void Tolerances::Widen(const Arguments& arguments, std::vector<Subject>& all,
                       const Unsettled& unsettled) const {
  const auto chosen = [&](const std::function<bool(const Subject&)>& applies) {
    Subjects subjects;
    for (Subject& subject : all) {
      if (unsettled(subject) && applies(subject)) subjects.push_back(&subject);
    }
    return subjects;
  };
  const auto holds_floats = [](const Subject& subject) {
    return std::ranges::any_of(subject.expected, [](const Data* leaf) { return HoldsFloats(*leaf); });
  };
  // A tolerance that the user gave for floats is all that floats get.
  const auto may_tie = [&](const Subject& subject) {
    return !(given_.atol && holds_floats(subject)) && !dataflow_.ScoresOf(subject.ports).empty();
  };
  const auto may_be_noise = [&](const Subject& subject) {
    return !given_.atol && holds_floats(subject) && subject.upstream.has_floats;
  };
  if (const Subjects subjects = chosen(may_be_noise); !subjects.empty())
    AllowForNoise(arguments, subjects, unsettled);
  if (const Subjects subjects = chosen(may_tie); !subjects.empty())
    AllowForTies(arguments, subjects, unsettled);
}

Allowances Tolerances::For(const Arguments& arguments, const NamedData& expected) const {
  std::vector<Subject> subjects = Bounded(expected);
  Widen(arguments, subjects, [](const Subject&) { return true; });
  Allowances allowances;
  for (Subject& subject : subjects) allowances[subject.output->name] = std::move(subject.allowances);
  return allowances;
}

std::vector<Comparison> Tolerances::Compare(const Arguments& arguments, const NamedData& actual,
                                            const NamedData& expected) const {
  const auto compare = [&](const Subject& subject) {
    const std::string& name = subject.output->name;
    Comparison comparison = onnxcc::Compare(actual.at(name), expected.at(name), subject.allowances);
    comparison.name = name;
    return comparison;
  };
  std::vector<Subject> subjects = Bounded(expected);
  Widen(arguments, subjects, [&](const Subject& subject) {
    // No allowance covers another shape, or a NaN in place of a number.
    const Comparison comparison = compare(subject);
    return !comparison.agrees() && std::isfinite(comparison.max_error);
  });
  std::vector<Comparison> comparisons(subjects.size());
  std::ranges::transform(subjects, comparisons.begin(), compare);
  return comparisons;
}

}  // namespace onnxcc
