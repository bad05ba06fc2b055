#include "tools/bench.h"

#include "support/error.h"
#include "tools/seeded_inputs.h"
#include "tools/selftest.h"

namespace onnxcc {

Benchmark Measure(Harness& harness, const Arguments& arguments, double seconds) {
  const Trial whole{.arguments = arguments, .seconds = harness.on_board() ? 0 : seconds / 2};
  Trial parts = whole;
  parts.profile = true;
  // Idle hooks cost a PC next to nothing, so one build serves. A board's counts are exact and would show
  // them.
  const std::vector<Outcome> outcomes = harness.on_board()
                                            ? std::vector{harness.Run({whole})[0], harness.Run({parts})[0]}
                                            : harness.Run({whole, parts});
  const Outcome& outcome = outcomes[0];
  ExpectAccepted(outcome);
  Benchmark benchmark{.report = harness.report(),
                      .tools = harness.toolchain().Description(),
                      .unit = harness.toolchain().Unit(),
                      .cost = outcome.cost,
                      .kernels = outcomes[1].kernels};
  if (const std::optional<Footprint> footprint = harness.MeasureFootprint()) {
    benchmark.board = {
        .flash_bytes = footprint->flash_bytes + harness.report().weights_file_bytes.value_or(0),
        .ram_bytes = harness.BufferBytes() + footprint->static_bytes + outcome.stack_bytes,
        .stack_bytes = outcome.stack_bytes};
  }
  return benchmark;
}

Workload ReadWorkload(const ModelLoader& loader) {
  loader.job().progress("reading the model");
  const std::vector<DataSet> sets = loader.ReadCalls(loader.job().data);
  Imported imported = loader.Load(sets.empty() ? nullptr : sets.data()).imported;
  Arguments arguments = sets.empty() ? SeededArguments(imported.model, 0) : Encode(imported, sets[0]);
  return {std::move(imported), std::move(arguments)};
}

void ExpectAccepted(const Outcome& outcome) {
  if (!outcome.failure.empty())
    Unsupported(outcome.failure, "\n  give inputs that the model accepts with --data");
}

Benchmark Bench(const Job& job, const BenchOptions& options) {
  const ModelLoader loader(job);
  auto [imported, arguments] = ReadWorkload(loader);
  Harness harness(imported.model, WithSelfTests(loader, imported));
  if (!harness.toolchain().HasClock())
    Fail(Fault::kTool,
         "the board has no counter of cycles that runs\n  build its firmware with "
         "-DONNXCC_CYCLES=EXPRESSION, which reads one");
  const bool estimates = harness.toolchain().EstimatesCycles();
  if (options.mhz && !estimates)
    Fail(Fault::kUsage, "--mhz: cycles are estimated only for code that is built for a Cortex-M0, M3 or M4");
  Benchmark benchmark = Measure(harness, arguments, options.seconds);
  benchmark.notes = imported.notes;
  if (estimates && benchmark.cost > kLongestTrace) {
    benchmark.notes.emplace_back(
        "the run is too long to trace for its cycles; inspect gives the cost model's estimate");
  } else if (estimates) {
    benchmark.cycles = harness.EstimateCycles(arguments);
    benchmark.mhz = options.mhz;
  }
  harness.AddNotesTo(benchmark.notes);
  return benchmark;
}

}  // namespace onnxcc
