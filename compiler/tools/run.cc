#include "tools/run.h"

#include "import/outline.h"
#include "support/error.h"
#include "tools/derive.h"
#include "tools/selftest.h"

namespace onnxcc {
namespace {

// Consecutive calls, the first of them after a reset.
std::vector<Trial> ConsecutiveTrials(const Imported& imported, std::span<const DataSet> sets) {
  std::vector<Trial> trials;
  for (const DataSet& set : sets) {
    const Ints earlier = trials.empty() ? Ints() : trials.back().arguments.sizes;
    trials.push_back({.arguments = Encode(imported, set, earlier), .continues = !trials.empty()});
  }
  return trials;
}

RunResults::Set ResultOf(const Imported& imported, const DataSet& set, const Trial& trial,
                         const Outcome& outcome) {
  RunResults::Set result{set.name};
  std::vector<Data> values = Decode(imported, trial.arguments.sizes, outcome.results);
  for (size_t k = 0; k < values.size(); ++k)
    result.outputs.emplace_back(imported.outputs[k].name, std::move(values[k]));
  return result;
}

}  // namespace

RunResults RunOnData(const Job& job, uint64_t seed) {
  job.progress("reading the model");
  const ModelLoader loader(job);
  std::vector<DataSet> sets = loader.ReadCalls(job.data);
  if (sets.empty() && !ReadOutline(job.model).inputs.empty())
    Fail(Fault::kUsage, "there is no data to run on\n  give it with --data");
  if (sets.empty()) sets.push_back({.name = "no inputs"});
  RunResults results;
  // Sets of other shapes need another build. The generator is handed on to it, so that no draw is repeated.
  Tensor generator(DType::kU64, {});
  generator.Set(0, static_cast<Scalar>(seed));
  for (std::span<const DataSet> rest = sets; !rest.empty();) {
    Imported imported = loader.Load(rest.data()).imported;
    std::vector<Trial> trials = ConsecutiveTrials(imported, rest.first(CountServed(imported, rest)));
    const std::optional<Feedback>& draws = imported.model.generator;
    if (draws) trials[0].arguments.tensors[draws->input] = generator;
    Harness harness(imported.model, WithSelfTests(loader, imported));
    AddNew(results.notes, imported.notes);
    harness.AddNotesTo(results.notes);
    const std::vector<Outcome> outcomes = harness.Run(trials);
    if (draws) generator = outcomes.back().results[draws->output];
    for (size_t k = 0; k < trials.size(); ++k) {
      if (!outcomes[k].failure.empty()) Unsupported(rest[k].name, ": ", outcomes[k].failure);
      if (!rest[k].warms_up) results.sets.push_back(ResultOf(imported, rest[k], trials[k], outcomes[k]));
    }
    rest = rest.subspan(trials.size());
  }
  return results;
}

}  // namespace onnxcc
