#include "tools/verify.h"

#include <algorithm>
#include <span>

#include "import/backend.h"
#include "import/outline.h"
#include "ir/evaluate.h"
#include "support/error.h"
#include "tools/reference.h"
#include "tools/selftest.h"

namespace onnxcc {
namespace {

// As floats, one is a NaN and the other a plausible number.
constexpr uint8_t kPoisons[] = {0xFF, 0x3C};

// Checks data sets against one build of the model. A set without a name stands for seeded inputs.
class Verifier {
 public:
  Verifier(const Job& job, const VerifyOptions& options, const DataSet& first)
      : job_(job),
        options_(options),
        imported_(IsSeeded(first) ? Import(job.model, job.import) : ImportFor(job.model, job.import, first)),
        harness_(imported_.model, WithSelfTests(job, imported_)) {}

  // Takes as many of the leading sets as this build serves.
  void Check(std::span<const DataSet> sets, Verdict& verdict) {
    const size_t count = CountServed(imported_, sets);
    std::vector<Trial> trials;
    for (const uint8_t poison : kPoisons) {
      for (size_t k = 0; k < count; ++k)
        trials.push_back({.arguments = ArgumentsOf(sets[k]), .poison = poison, .continues = k > 0});
    }

    const std::vector<Outcome> outcomes = harness_.Run(trials);
    for (size_t k = 0; k < count; ++k) {
      const Arguments arguments = WithCarriedState(imported_.model, trials[k].arguments,
                                                   k > 0 ? outcomes[k - 1].results : std::vector<Tensor>());
      verdict.sets.push_back(Judge(sets[k], arguments, outcomes[k], outcomes[count + k]));
    }
    verdict.target = harness_.report().target;
    verdict.tools = harness_.toolchain().Description();
    AddNew(verdict.notes, imported_.notes);
    harness_.AddNotesTo(verdict.notes);
    if (const auto type = job_.compile.precision.Coarsest()) {
      AddNew(verdict.notes,
             {Cat("the errors are what ", *type, " costs; the default tolerance allows for it")});
    }

    if (harness_.on_board() && !verdict.benchmark && outcomes[0].failure.empty()) {
      verdict.benchmark = Measure(harness_, trials[0].arguments, 0);
    }
  }

 private:
  static bool IsSeeded(const DataSet& set) { return set.name.empty(); }

  Arguments ArgumentsOf(const DataSet& set) const {
    return IsSeeded(set) ? SeededArguments(imported_.model, options_.seed) : Encode(imported_, set);
  }

  NamedData Computed(Reference reference, const Arguments& arguments) const {
    job_.progress("computing the reference");
    if (reference == Reference::kOnnxRuntime) return RunOnnxRuntime(job_.model, imported_, arguments);
    return NamedOutputs(imported_, arguments.sizes, Evaluate(imported_.model.Meaning(), arguments.tensors));
  }

  SetVerdict Judge(const DataSet& set, const Arguments& arguments, const Outcome& first,
                   const Outcome& second) {
    SetVerdict verdict{.name = IsSeeded(set) ? Cat("seed ", options_.seed) : set.name,
                       .reference = options_.reference,
                       .failure = first.failure.empty() ? second.failure : first.failure};
    const auto is_golden = [&](const Terminal& output) { return set.outputs.contains(output.name); };
    if (verdict.reference == Reference::kGolden && std::ranges::none_of(imported_.outputs, is_golden)) {
      verdict.reference = Reference::kEvaluator;
    }
    if (!verdict.failure.empty()) return verdict;

    NamedData expected = verdict.reference == Reference::kGolden ? set.outputs : NamedData();
    try {
      if (verdict.reference != Reference::kGolden || !std::ranges::all_of(imported_.outputs, is_golden)) {
        expected.merge(Computed(verdict.reference, arguments));
      }
    } catch (const RunFailure& failure) {
      verdict.failure = Cat("the generated code should have returned ",
                            ErrorName(harness_.report().prefix, static_cast<int64_t>(failure.code())));
      return verdict;
    }

    const NamedData actual = NamedOutputs(imported_, arguments.sizes, first.results);
    const NamedData again = NamedOutputs(imported_, arguments.sizes, second.results);
    const int64_t steps = RoundingSteps(imported_.model.Meaning());
    Tolerance tolerance = options_.tolerance;
    tolerance.precision = job_.compile.precision.Coarsest();
    for (const Terminal& output : imported_.outputs) {
      const std::string& name = output.name;
      Comparison comparison = Compare(actual.at(name), expected.at(name), tolerance, steps);
      comparison.name = name;
      if (!Identical(actual.at(name), again.at(name))) {
        comparison.mismatch = "it depends on what the arena or the outputs held before the call";
      }
      if (verdict.reference == Reference::kGolden && !is_golden(output))
        comparison.type += " (by the evaluator)";
      verdict.outputs.push_back(std::move(comparison));
    }
    return verdict;
  }

  const Job& job_;
  const VerifyOptions& options_;
  Imported imported_;
  Harness harness_;
};

Verdict CheckAll(const Job& job, const VerifyOptions& options, std::span<const DataSet> sets) {
  Verdict verdict;
  while (verdict.sets.size() < sets.size()) {
    const auto rest = sets.subspan(verdict.sets.size());
    Verifier(job, options, rest[0]).Check(rest, verdict);
  }
  return verdict;
}

// Makes every computed tensor an output, which also keeps the nodes from fusing. The last of `sets` is
// judged; those before it lead up to its state.
Trace TraceNodes(Job job, VerifyOptions options, std::span<const DataSet> sets) {
  const std::vector<OutlineTensor> tensors = ComputedTensors(job.model, job.import.outputs);
  job.import.outputs.clear();
  for (const OutlineTensor& tensor : tensors) job.import.outputs.push_back(tensor.name);
  job.compile.max_ram = job.compile.max_flash = std::nullopt;
  job.compile.pools.clear();
  job.self_test_data.clear();
  job.tools.keep.clear();
  if (options.reference == Reference::kGolden) options.reference = Reference::kEvaluator;

  const Verdict verdict = CheckAll(job, options, sets);
  const SetVerdict& all = verdict.sets.back();
  Trace trace{.reference = options.reference, .tensors = std::ssize(all.outputs), .failure = all.failure};
  if (const auto first = std::ranges::find_if_not(all.outputs, &Comparison::agrees);
      first != all.outputs.end()) {
    trace.first = *first;
    trace.node = std::ranges::find(tensors, first->name, &OutlineTensor::name)->description;
  }
  return trace;
}

}  // namespace

bool SetVerdict::agrees() const {
  return failure.empty() && std::ranges::all_of(outputs, &Comparison::agrees);
}

bool Verdict::agrees() const { return std::ranges::all_of(sets, &SetVerdict::agrees); }

std::vector<Comparison> Verdict::Totals() const {
  std::vector<std::vector<Comparison>> columns;
  for (const SetVerdict& set : sets) {
    columns.resize(std::max(columns.size(), set.outputs.size()));
    for (size_t k = 0; k < set.outputs.size(); ++k) columns[k].push_back(set.outputs[k]);
  }
  std::vector<Comparison> totals(columns.size());
  std::ranges::transform(columns, totals.begin(), Overall);
  return totals;
}

Verdict Verify(const Job& job, const VerifyOptions& options) {
  if (options.per_node && std::ranges::any_of(job.import.backends, &Backend::merges)) {
    Fail(Fault::kUsage,
         "--per-node would change the outputs of the regions that --backend hands out\n  verify each "
         "region's .onnx file instead");
  }
  job.progress("reading the model");
  std::vector<DataSet> sets = ReadDataSets(job.model, job.data, job.import);
  for (DataSet& set : sets) {
    if (set.name.empty()) set.name = "data";
  }
  if (sets.empty()) sets.emplace_back();

  Verdict verdict = CheckAll(job, options, sets);
  if (options.per_node) {
    const size_t wrong =
        (std::ranges::find_if_not(verdict.sets, &SetVerdict::agrees) - verdict.sets.begin()) % sets.size();
    const size_t first = job.import.states.empty() ? wrong : 0;
    verdict.trace = TraceNodes(job, options, std::span(sets).subspan(first, wrong - first + 1));
  }
  return verdict;
}

}  // namespace onnxcc
