// What a call of the generated code costs, in all and in each kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/harness.h"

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
  std::optional<BoardMemory> board;  // With it the costs are instructions, and without it nanoseconds.
  double cost = 0;
  std::vector<KernelCost> kernels;  // One for each of the report's.
};

// Off a board, takes the best of the calls that fit in `seconds`.
Benchmark Measure(Harness& harness, const Arguments& arguments, double seconds);

// Measures on the first data set, or on seeded inputs.
Benchmark Bench(const Job& job, double seconds);

}  // namespace onnxcc
