#include "tools/tolerance.h"

#include <algorithm>
#include <cmath>

#include "tools/error_bounds.h"
#include "tools/perturbed_runs.h"

namespace onnxcc {
namespace {

// A few runs only sample the noise, so an element may be off by this multiple of the most that they showed.
constexpr double kNoiseMargin = 4;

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

// Lets one element be off by `slack`, if it may not be already.
void RaiseSlack(Allowance& allowance, const Data& expected, size_t position, double slack) {
  if (slack <= allowance.absolute) return;
  allowance.slack.resize(ElementsIn(expected));
  allowance.slack[position] = std::max(allowance.slack[position], slack);
}

}  // namespace

Tolerances::Tolerances(const Imported& imported, const Precision& precision, Tolerance given)
    : imported_(imported), dataflow_(imported.model, precision), given_(given) {}

std::vector<Tolerances::CheckedOutput> Tolerances::WithBounds(const NamedData& expected) const {
  std::vector<CheckedOutput> selection;
  for (const Terminal& output : imported_.outputs) {
    if (!expected.contains(output.name)) continue;
    const auto first = imported_.model.Meaning().results.begin() + static_cast<int64_t>(output.first_port);
    const Values ports(first, first + static_cast<int64_t>(output.port_count));
    const Upstream upstream = dataflow_.UpstreamOf(ports);
    CheckedOutput& checked =
        selection.emplace_back(CheckedOutput{&output, ports, upstream, Leaves(expected.at(output.name))});
    // --steps is for quantised values. An output that decisions alone produce, such as an index, stays exact.
    const bool is_index = given_.steps && !upstream.rounds && !dataflow_.ScoresOf(ports).empty();
    const int64_t steps = is_index ? 0 : given_.steps.value_or(RoundingSteps(upstream));
    for (const Data* leaf : checked.expected) {
      Allowance& allowance = checked.allowances.emplace_back();
      const DType type = leaf->tensor.dtype();
      if (leaf->kind != Data::kTensor) continue;
      if (IsFloat(type)) {
        const Allowance bound = FloatBound(leaf->tensor, upstream, steps);
        allowance = {given_.atol.value_or(bound.absolute), given_.rtol.value_or(bound.relative)};
      } else {
        allowance = IntegerBound(leaf->tensor, upstream, steps);
      }
    }
  }
  return selection;
}

Values Tolerances::PortsOf(const CheckedOutputs& selection) {
  Values ports;
  for (const CheckedOutput* checked : selection) std::ranges::copy(checked->ports, std::back_inserter(ports));
  return ports;
}

void Tolerances::AllowForTies(const Arguments& arguments, const CheckedOutputs& selection,
                              const Unsettled& unsettled) const {
  const Values ports = PortsOf(selection);
  absl::flat_hash_map<Value, Upstream> upstreams;
  const auto errors = [&](Value score, const Tensor& elements) {
    if (!upstreams.contains(score)) upstreams[score] = dataflow_.UpstreamOf({score});
    const Upstream& upstream = upstreams.at(score);
    const int64_t steps = upstream.requantizations > 0 ? given_.steps.value_or(RoundingSteps(upstream)) : 0;
    return ErrorsOfScores(elements, upstream, steps);
  };
  std::map<const CheckedOutput*, std::vector<Spread>> spreads;
  const auto visit = [&](const std::vector<Tensor>& results) {
    const NamedData outputs = NamedOutputs(imported_, arguments.sizes, results);
    for (CheckedOutput* checked : selection) {
      AddRun(spreads[checked], checked->expected, outputs.at(checked->terminal->name));
      for (size_t leaf = 0; leaf < checked->expected.size(); ++leaf) {
        const auto& [expected, nearest, farthest] = spreads[checked][leaf];
        Allowance& allowance = checked->allowances[leaf];
        for (size_t k = 0; k < nearest.size(); ++k) {
          // The element is at a tie if the expected value is one of several outcomes.
          const double bound = allowance.BoundAt(expected, static_cast<int64_t>(k));
          if (nearest[k] <= bound && farthest[k] > bound)
            RaiseSlack(allowance, expected, k, farthest[k] + allowance.absolute);
        }
      }
    }
    return std::ranges::any_of(selection, [&](const CheckedOutput* checked) { return unsettled(*checked); });
  };
  RunWithShiftedScores(imported_.model.Meaning(), dataflow_.ScoresOf(ports), errors, arguments.tensors,
                       visit);
}

void Tolerances::AllowForNoise(const Arguments& arguments, const CheckedOutputs& selection,
                               const Unsettled& unsettled) const {
  const Values ports = PortsOf(selection);
  std::map<const CheckedOutput*, std::vector<Spread>> spreads;
  const auto visit = [&](const std::vector<Tensor>& results) {
    const NamedData outputs = NamedOutputs(imported_, arguments.sizes, results);
    for (CheckedOutput* checked : selection) {
      // The first run is the plain one, and becomes the centre.
      const Data& output = outputs.at(checked->terminal->name);
      AddRun(spreads[checked], Leaves(output), output);
      for (size_t leaf = 0; leaf < std::min(checked->expected.size(), spreads[checked].size()); ++leaf) {
        const Data& expected = *checked->expected[leaf];
        const Spread& spread = spreads[checked][leaf];
        if (TypeText(expected) != TypeText(spread.centre) || !HoldsFloats(expected)) continue;
        const double most = MostNoiseAllowed(expected.tensor, checked->upstream);
        // By chance an element may hardly move in a few runs, so each gets at least the median.
        const double median = Quantile(spread.farthest, 0.5);
        for (size_t k = 0; k < spread.farthest.size(); ++k) {
          const double noise = kNoiseMargin * std::max(spread.farthest[k], median);
          RaiseSlack(checked->allowances[leaf], expected, k, std::min(noise, most));
        }
      }
    }
    return std::ranges::any_of(selection, [&](const CheckedOutput* checked) { return unsettled(*checked); });
  };
  RunWithRoundingNoise(imported_.model.Meaning(), dataflow_, ports, arguments.tensors, visit);
}

void Tolerances::Widen(const Arguments& arguments, std::vector<CheckedOutput>& all,
                       const Unsettled& unsettled) const {
  const auto chosen = [&](const std::function<bool(const CheckedOutput&)>& applies) {
    CheckedOutputs selection;
    for (CheckedOutput& checked : all) {
      if (unsettled(checked) && applies(checked)) selection.push_back(&checked);
    }
    return selection;
  };
  const auto holds_floats = [](const CheckedOutput& checked) {
    return std::ranges::any_of(checked.expected, [](const Data* leaf) { return HoldsFloats(*leaf); });
  };
  // A tolerance that the user gave for floats is all that floats get.
  const auto may_tie = [&](const CheckedOutput& checked) {
    return !(given_.atol && holds_floats(checked)) && !dataflow_.ScoresOf(checked.ports).empty();
  };
  const auto may_be_noise = [&](const CheckedOutput& checked) {
    return !given_.atol && holds_floats(checked) && checked.upstream.has_floats;
  };
  if (const CheckedOutputs selection = chosen(may_be_noise); !selection.empty())
    AllowForNoise(arguments, selection, unsettled);
  if (const CheckedOutputs selection = chosen(may_tie); !selection.empty())
    AllowForTies(arguments, selection, unsettled);
}

Allowances Tolerances::For(const Arguments& arguments, const NamedData& expected) const {
  std::vector<CheckedOutput> selection = WithBounds(expected);
  Widen(arguments, selection, [](const CheckedOutput&) { return true; });
  Allowances allowances;
  for (CheckedOutput& checked : selection) allowances[checked.terminal->name] = std::move(checked.allowances);
  return allowances;
}

std::vector<Comparison> Tolerances::Compare(const Arguments& arguments, const NamedData& actual,
                                            const NamedData& expected) const {
  const auto compare = [&](const CheckedOutput& checked) {
    const std::string& name = checked.terminal->name;
    Comparison comparison = onnxcc::Compare(actual.at(name), expected.at(name), checked.allowances);
    comparison.name = name;
    return comparison;
  };
  std::vector<CheckedOutput> selection = WithBounds(expected);
  Widen(arguments, selection, [&](const CheckedOutput& checked) {
    // No allowance covers another shape, or a NaN in place of a number.
    const Comparison comparison = compare(checked);
    return !comparison.agrees() && std::isfinite(comparison.max_error);
  });
  std::vector<Comparison> comparisons(selection.size());
  std::ranges::transform(selection, comparisons.begin(), compare);
  return comparisons;
}

}  // namespace onnxcc
