#include "tools/run.h"

#include "import/outline.h"
#include "support/error.h"
#include "tools/derive.h"
#include "tools/selftest.h"

namespace onnxcc {

RunResults RunOnData(const Job& job, uint64_t seed) {
  job.progress("reading the model");
  std::vector<DataSet> sets = ReadCalls(job, job.data);
  if (sets.empty() && !ReadOutline(job.model).inputs.empty())
    Fail(Fault::kUsage, "there is no data to run on\n  give it with --data");
  if (sets.empty()) sets.push_back({.name = "no inputs"});
  RunResults results;
  // It carries on where sets of other shapes need another build, which would otherwise repeat the draws.
  Tensor generator(DType::kU64, {});
  generator.Set(0, static_cast<Scalar>(seed));
  for (size_t done = 0; done < sets.size();) {
    Imported imported = ImportJob(job, &sets[done]).imported;
    std::vector<Trial> trials;
    const auto rest = std::span(sets).subspan(done);
    for (const DataSet& set : rest.first(CountServed(imported, rest))) {
      const Ints earlier = trials.empty() ? Ints() : trials.back().arguments.sizes;
      trials.push_back({.arguments = Encode(imported, set, earlier), .continues = !trials.empty()});
    }
    const std::optional<Feedback>& draws = imported.model.generator;
    if (draws) trials[0].arguments.tensors[draws->input] = generator;
    Harness harness(imported.model, WithSelfTests(job, imported));
    AddNew(results.notes, imported.notes);
    harness.AddNotesTo(results.notes);
    const std::vector<Outcome> outcomes = harness.Run(trials);
    if (draws) generator = outcomes.back().results[draws->output];
    for (size_t k = 0; k < trials.size(); ++k, ++done) {
      RunResults::Set set{sets[done].name};
      if (!outcomes[k].failure.empty()) Unsupported(set.name, ": ", outcomes[k].failure);
      if (sets[done].warms_up) continue;
      for (Data& value : Decode(imported, trials[k].arguments.sizes, outcomes[k].results)) {
        set.outputs.emplace_back(imported.outputs[set.outputs.size()].name, std::move(value));
      }
      results.sets.push_back(std::move(set));
    }
  }
  return results;
}

}  // namespace onnxcc
