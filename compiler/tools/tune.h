// Chooses each kernel's schedule by measurement, among the best few of the cost model.
#pragma once

#include <string>
#include <vector>

#include "plan/tuning.h"
#include "tools/harness.h"

namespace onnxcc {

struct TuneOptions {
  int64_t candidates = 6;  // How many schedules to try for each kernel.
  double seconds = 0.5;    // For how long to time each build.
};

// The costs are what tuning minimises: estimated cycles where there are any, else instructions on a board,
// else time.
struct TunedKernel {
  Origins origins;
  std::string untuned_schedule;
  std::string schedule;
  double untuned_cost = 0;
  double cost = 0;
};

struct Tuned {
  Tuning tuning;
  std::string target;
  std::string tools;
  CostUnit unit = CostUnit::kNanoseconds;
  std::vector<TunedKernel> kernels;
  double untuned_cost = 0;  // Of the whole model.
  double cost = 0;
  std::vector<std::string> notes;
};

// Keeps what the job's own tuning says about other targets and kernels.
Tuned Tune(const Job& job, const TuneOptions& options);

}  // namespace onnxcc
