// What a call of the generated code costs, in all and in each kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/derive.h"
#include "tools/harness.h"

namespace onnxcc {

struct BoardMemory {
  int64_t flash_bytes = 0;
  int64_t ram_bytes = 0;  // The arena, inputs, outputs, static data and stack.
  int64_t stack_bytes = 0;
};

struct Benchmark {
  Report report;
  std::string tools;
  std::vector<std::string> notes;
  std::optional<BoardMemory> board;
  CostUnit unit = CostUnit::kNanoseconds;
  double cost = 0;
  std::vector<KernelCost> kernels;  // One for each of the report's.
  std::optional<RunCycles> cycles;  // Estimated, on the cores whose timings are published.
  std::optional<double> mhz;        // The clock at which to report them as time too.

  double Milliseconds(const Cycles& part) const { return part.board / mhz.value() / 1e3; }
};

// On this machine it keeps the fastest of the calls that fit in `seconds`. A board needs only one call.
Benchmark Measure(Harness& harness, const Arguments& arguments, double seconds);

// A model with the inputs to time it on: the first data set, or else seeded ones.
struct Workload {
  Imported imported;
  Arguments arguments;
};
Workload ReadWorkload(const ModelLoader& loader);
// Refuses inputs on which the generated code failed.
void ExpectAccepted(const Outcome& outcome);

struct BenchOptions {
  double seconds = 1;
  std::optional<double> mhz;
};
Benchmark Bench(const Job& job, const BenchOptions& options);

}  // namespace onnxcc
