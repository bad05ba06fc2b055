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
        harness_(imported_.model, WithSelfTests(job, imported_)),
        tolerances_(imported_, job.compile.precision, options.tolerance) {}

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
      AddNew(verdict.notes, NotesOn(sets[k], verdict.sets.back()));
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

  // The reference's own outputs. The evaluator stands in for those that it lacks.
  NamedData Referenced(Reference reference, const DataSet& set, const Arguments& arguments) const {
    if (reference == Reference::kGolden) return GoldenOutputs(imported_, set);
    if (reference == Reference::kEvaluator) return {};
    job_.progress("computing the reference");
    return RunOnnxRuntime(job_.model, imported_, arguments);
  }

  // What the verdict on a set does not show.
  Strings NotesOn(const DataSet& set, const SetVerdict& verdict) const {
    Strings notes = options_.reference == Reference::kGolden ? NotesOnData(imported_, set) : set.notes;
    for (const Comparison& output : verdict.outputs) {
      if (output.only_nans && output.agrees())
        notes.push_back(Cat(verdict.name, ": only NaNs were compared for '", output.name, "'"));
    }
    if (options_.reference == Reference::kOnnxRuntime && !job_.import.variables.empty())
      notes.emplace_back("ONNX Runtime computes no gradients, so the evaluator is their reference");
    return notes;
  }

  SetVerdict Judge(const DataSet& set, const Arguments& arguments, const Outcome& first,
                   const Outcome& second) {
    SetVerdict verdict{.name = IsSeeded(set) ? Cat("seed ", options_.seed) : set.name,
                       .reference = options_.reference,
                       .failure = first.failure.empty() ? second.failure : first.failure,
                       .sizes_from_data = SizesFromData(job_.import, imported_.options)};
    const auto is_golden = [&](const Terminal& output) { return set.outputs.contains(output.name); };
    if (verdict.reference == Reference::kGolden && std::ranges::none_of(imported_.outputs, is_golden)) {
      verdict.reference = Reference::kEvaluator;
    }
    if (!verdict.failure.empty()) return verdict;

    const NamedData referenced = Referenced(verdict.reference, set, arguments);
    NamedData expected = referenced;
    const auto is_expected = [&](const Terminal& output) { return expected.contains(output.name); };
    try {
      if (!std::ranges::all_of(imported_.outputs, is_expected)) {
        job_.progress("computing the reference");
        expected.merge(
            NamedOutputs(imported_, arguments.sizes, Evaluate(imported_.model.Meaning(), arguments.tensors)));
      }
    } catch (const RunFailure& failure) {
      verdict.failure = Cat("the generated code should have returned ",
                            ErrorName(harness_.report().signature, static_cast<int64_t>(failure.code())));
      return verdict;
    }

    const NamedData actual = NamedOutputs(imported_, arguments.sizes, first.results);
    const NamedData again = NamedOutputs(imported_, arguments.sizes, second.results);
    job_.progress("comparing");
    verdict.outputs = tolerances_.Compare(arguments, actual, expected);
    for (Comparison& comparison : verdict.outputs) {
      const std::string& name = comparison.name;
      if (!Identical(actual.at(name), again.at(name))) {
        comparison.mismatch = "it depends on what the arena or the outputs held before the call";
      }
      if (verdict.reference != Reference::kEvaluator && !referenced.contains(name))
        comparison.type += " (by the evaluator)";
    }
    return verdict;
  }

  const Job& job_;
  const VerifyOptions& options_;
  Imported imported_;
  Harness harness_;
  Tolerances tolerances_;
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
    const auto tensor = std::ranges::find(tensors, first->name, &OutlineTensor::name);
    trace.node = tensor == tensors.end() ? "--grad" : tensor->description;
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
