#include "tools/verify.h"

#include <algorithm>
#include <span>

#include "import/backend.h"
#include "import/blockers.h"
#include "import/files.h"
#include "import/outline.h"
#include "ir/evaluate.h"
#include "support/error.h"
#include "tools/accuracy.h"
#include "tools/derive.h"
#include "tools/onnx_runtime.h"
#include "tools/reference.h"
#include "tools/seeded_inputs.h"
#include "tools/selftest.h"

namespace onnxcc {
namespace {

// What memory holds before each of the two runs. As floats, one is a NaN and the other a plausible number.
constexpr uint8_t kPoisons[] = {0xFF, 0x3C};

// What the generated code and its reference predict, over all sets.
struct BothPredictions {
  Predictions generated;
  Predictions reference;
};

// Seeded inputs can be drawn only once the model is known. Until then, one set with just a name stands for
// them.
enum class InputSource : uint8_t { kData, kSeed };

struct SetsToCheck {
  std::vector<DataSet> sets;
  InputSource source = InputSource::kData;
};

// Checks data sets against one build of the model.
class Verifier {
 public:
  Verifier(const ModelLoader& loader, const VerifyOptions& options, InputSource source, const DataSet& first,
           BothPredictions& predictions)
      : job_(loader.job()),
        options_(options),
        source_(source),
        predictions_(predictions),
        derived_(loader.Load(source == InputSource::kData ? &first : nullptr)),
        harness_(derived_.imported.model, WithSelfTests(loader, derived_.imported)),
        imported_(ForEvaluator(job_, derived_.imported)),
        tolerances_(imported_, job_.compile.precision, derived_.quantized ? Tolerance() : options.tolerance) {
  }

  // Takes as many of the leading sets as this build serves, and returns their number.
  size_t Check(std::span<const DataSet> sets, Verdict& verdict) {
    const size_t count = CountServed(imported_, sets);
    std::vector<Trial> trials;
    for (const uint8_t poison : kPoisons) {
      for (size_t k = 0; k < count; ++k) {
        const Ints earlier = k > 0 ? trials.back().arguments.sizes : Ints();
        trials.push_back({.arguments = ArgumentsOf(sets[k], earlier), .poison = poison, .continues = k > 0});
      }
    }
    const std::vector<Outcome> outcomes = harness_.Run(trials);
    if (derived_.quantized && !verdict.quantization)
      verdict.quantization.emplace(options_.tolerance, derived_.losses);
    for (size_t k = 0; k < count; ++k) {
      if (sets[k].warms_up && outcomes[k].failure.empty()) continue;
      const Arguments arguments = WithCarriedState(imported_.model, trials[k].arguments,
                                                   k > 0 ? outcomes[k - 1].results : std::vector<Tensor>());
      verdict.sets.push_back(Judge(sets[k], arguments, outcomes[k], outcomes[count + k], verdict));
      AddNew(verdict.notes, NotesOn(sets[k], verdict.sets.back()));
    }
    DescribeBuild(verdict);
    if (harness_.on_board() && harness_.toolchain().HasClock() && !verdict.benchmark &&
        outcomes[0].failure.empty()) {
      verdict.benchmark = Measure(harness_, trials[0].arguments, 0);
    }
    return count;
  }

 private:
  Arguments ArgumentsOf(const DataSet& set, const Ints& earlier) const {
    if (source_ == InputSource::kSeed) return SeededArguments(imported_.model, options_.seed);
    return Encode(imported_, set, earlier);
  }

  void DescribeBuild(Verdict& verdict) const {
    verdict.carries_state = !imported_.model.states.empty();
    verdict.target = harness_.report().target;
    verdict.tools = harness_.toolchain().Description();
    AddNew(verdict.notes, imported_.notes);
    harness_.AddNotesTo(verdict.notes);
    if (const auto type = job_.compile.precision.Coarsest())
      AddNew(verdict.notes,
             {Cat("the errors are what ", *type, " costs; the default tolerance allows for it")});
  }

  // The model that the reference runs, with its arguments: the one before any derivation, unless the set is a
  // single hop, which only the stream can take.
  std::pair<const Imported*, Arguments> ReferenceModel(DataSet set, const Arguments& arguments) const {
    if (!derived_.original || set.windows.size() < job_.derivation.streams.size())
      return {&imported_, arguments};
    if (set.windows.empty()) return {&*derived_.original, arguments};
    for (auto& [name, window] : set.windows) set.inputs[name] = std::move(window);
    Arguments whole = Encode(*derived_.original, set);
    for (const Feedback& state : derived_.original->model.states)
      whole.tensors[state.input] = arguments.tensors[state.input];
    return {&*derived_.original, whole};
  }

  // The reference's own outputs. The evaluator stands in for those that it lacks.
  NamedData ReferenceOutputs(Reference reference, const DataSet& set, const Imported& model,
                             const Arguments& arguments) const {
    if (reference == Reference::kGolden) return GoldenOutputs(imported_, set);
    if (reference == Reference::kEvaluator) return {};
    job_.progress("computing the reference");
    return RunOnnxRuntime(job_.model, model, arguments);
  }

  // `known`, and the evaluator's result for the other outputs.
  NamedData CompletedByEvaluator(NamedData known, const Imported& model, const Arguments& arguments) const {
    if (std::ranges::all_of(model.outputs,
                            [&](const Terminal& output) { return known.contains(output.name); }))
      return known;
    job_.progress("computing the reference");
    known.merge(NamedOutputs(model, arguments.sizes, Evaluate(model.model.Meaning(), arguments.tensors)));
    return known;
  }

  // What is measured over all sets together. The classes come from the first output that is no state.
  void Tally(const NamedData& actual, const NamedData& expected, bool is_original, Verdict& verdict) {
    Strings names;
    for (const Terminal& output : imported_.outputs) {
      if (imported_.model.StateOf(false, output.first_port)) continue;
      names.push_back(output.name);
      if (names.size() > 1 || options_.labels.empty()) continue;
      const std::optional<Quantization>& quantization =
          imported_.model.outputs[output.first_port].quantization;
      predictions_.generated.Add(actual.at(output.name), quantization);
      predictions_.reference.Add(expected.at(output.name), quantization);
    }
    if (verdict.quantization && is_original) verdict.quantization->Add(names, actual, expected);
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

  // Another implementation may leave anything in the elements that an operator does not specify.
  void SkipUnspecified(const DataSet& set, const Arguments& arguments, const NamedData& actual,
                       NamedData& expected, Strings& notes) const {
    ImportOptions marking = imported_.options;
    marking.marks_unspecified = true;
    if (const int64_t count = AdoptUnspecified(Import(job_.model, marking), arguments, actual, expected))
      AddNew(notes,
             {Cat(set.name, ": ", count, " elements in unused rows of sliding caches are not compared")});
  }

  // `first` and `second` are the two runs of the set, on different poison.
  SetVerdict Judge(const DataSet& set, const Arguments& arguments, const Outcome& first,
                   const Outcome& second, Verdict& whole) {
    SetVerdict verdict{.name = set.name,
                       .reference = options_.reference,
                       .failure = first.failure.empty() ? second.failure : first.failure,
                       .sizes_from_data = SizesFromData(job_.import, imported_.options)};
    const auto is_golden = [&](const Terminal& output) { return set.outputs.contains(output.name); };
    if (verdict.reference == Reference::kGolden && std::ranges::none_of(imported_.outputs, is_golden)) {
      verdict.reference = Reference::kEvaluator;
    }
    if (!verdict.failure.empty()) return verdict;

    const auto [original, original_arguments] = ReferenceModel(set, arguments);
    const NamedData referenced = ReferenceOutputs(verdict.reference, set, *original, original_arguments);
    const NamedData actual = NamedOutputs(imported_, arguments.sizes, first.results);
    NamedData expected;
    try {
      expected = CompletedByEvaluator(referenced, *original, original_arguments);
      if (imported_.has_unspecified && !referenced.empty() && original == &imported_)
        SkipUnspecified(set, arguments, actual, expected, whole.notes);
      Tally(actual, expected, original != &imported_, whole);
      // The float model has served to measure the loss. The C itself must match the integer graph.
      if (derived_.quantized) {
        verdict.reference = Reference::kEvaluator;
        expected = CompletedByEvaluator({}, imported_, arguments);
      }
    } catch (const RunFailure& failure) {
      verdict.failure = Cat("the generated code should have returned ",
                            ErrorName(harness_.report().signature, static_cast<int64_t>(failure.code())));
      return verdict;
    }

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
  InputSource source_;
  BothPredictions& predictions_;
  Derived derived_;
  Harness harness_;
  Imported imported_;  // As the evaluator runs it.
  Tolerances tolerances_;
};

Verdict CheckAll(const ModelLoader& loader, const VerifyOptions& options, InputSource source,
                 std::span<const DataSet> sets) {
  ClassLabels labels;
  if (!options.labels.empty())
    labels = InContext("--labels", [&] { return ReadLabels(loader.job(), options.labels); });
  Verdict verdict;
  BothPredictions predictions;
  while (!sets.empty())
    sets = sets.subspan(Verifier(loader, options, source, sets[0], predictions).Check(sets, verdict));
  if (!options.labels.empty() &&
      std::ranges::all_of(verdict.sets, [](const SetVerdict& set) { return set.failure.empty(); })) {
    InContext("--labels", [&] {
      verdict.accuracy = {std::ssize(labels), predictions.generated.ShareRight(labels),
                          predictions.reference.ShareRight(labels)};
    });
  }
  return verdict;
}

// Without data, a quantised model is judged on its calibration data, which then becomes the job's. Any other
// model gets seeded inputs, and a stream a whole window of them.
SetsToCheck ChooseSets(Job& job, const ModelLoader& loader, uint64_t seed) {
  std::vector<DataSet> sets = loader.ReadCalls(job.data);
  if (sets.empty() && job.derivation.quantizer) {
    job.data = job.derivation.calibration;
    sets = loader.ReadCalls(job.data);
  }
  if (sets.empty() && !job.derivation.streams.empty()) sets = loader.SeededCalls(seed);
  if (sets.empty()) return {{DataSet{.name = Cat("seed ", seed)}}, InputSource::kSeed};
  for (DataSet& set : sets) {
    if (set.name.empty()) set.name = "data";
  }
  return {std::move(sets)};
}

void CheckOptions(const Job& job, const VerifyOptions& options) {
  if (options.per_node && std::ranges::any_of(job.import.backends, &Backend::merges)) {
    Fail(Fault::kUsage,
         "--per-node would change the outputs of the regions that --backend hands out\n  verify each "
         "region's .onnx file instead");
  }
  if (options.per_node && (job.derivation.quantizer || !job.derivation.streams.empty()))
    Fail(Fault::kUsage, "--per-node would change what --quantize and --stream make of the model");
  if (options.reference == Reference::kOnnxRuntime && IsTflite(job.model))
    Fail(Fault::kUsage, "ONNX Runtime does not read TFLite files; give TFLite's own outputs with --data");
  if (options.reference == Reference::kOnnxRuntime && !job.derivation.inputs.empty())
    Fail(Fault::kUsage,
         "ONNX Runtime does not take the form of --input; use golden outputs or the evaluator");
}

// Makes every computed tensor an output, which also keeps the nodes from fusing. The last of `sets` is
// judged; those before it lead up to its state.
Trace TraceNodes(Job job, VerifyOptions options, InputSource source, std::span<const DataSet> sets) {
  const std::vector<OutlineTensor> tensors = ComputedTensors(job.model, job.import.outputs);
  job.import.outputs.clear();
  job.import.last.clear();
  for (const OutlineTensor& tensor : tensors) job.import.outputs.push_back(tensor.name);
  job.compile.max_ram = job.compile.max_flash = std::nullopt;
  job.compile.pools.clear();
  job.self_test_data.clear();
  job.tools.keep.clear();
  options.labels.clear();
  if (options.reference == Reference::kGolden) options.reference = Reference::kEvaluator;

  const Verdict verdict = CheckAll(ModelLoader(job), options, source, sets);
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

bool Verdict::agrees() const {
  return std::ranges::all_of(sets, &SetVerdict::agrees) && (!quantization || quantization->agrees());
}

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

Verdict Verify(Job job, const VerifyOptions& options) {
  CheckOptions(job, options);
  job.progress("reading the model");
  if (!options.labels.empty())
    job.other_arrays = {options.labels, std::filesystem::path(options.labels).stem()};
  const ModelLoader loader(job);
  const auto [sets, source] = ChooseSets(job, loader, options.seed);
  Verdict verdict = CheckAll(loader, options, source, sets);
  if (options.per_node) {
    // The first set that differs is traced, or the first of all if none does.
    const auto wrong = std::ranges::find_if_not(verdict.sets, &SetVerdict::agrees);
    const size_t traced = wrong == verdict.sets.end() ? 0 : wrong - verdict.sets.begin();
    const size_t first = verdict.carries_state ? 0 : traced;
    verdict.trace = TraceNodes(job, options, source, std::span(sets).subspan(first, traced - first + 1));
  }
  return verdict;
}

}  // namespace onnxcc
