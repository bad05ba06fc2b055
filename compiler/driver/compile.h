// From an imported model to the text of NAME.c and NAME.h: the passes, the planner, lowering and emission.
//
// emit/signature.h describes the generated functions. Each kernel call stands between NAME_KERNEL_BEGIN(k)
// and NAME_KERNEL_END(k), empty unless defined before the source is compiled; k indexes Report::kernels.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/report.h"
#include "emit/selftest.h"
#include "emit/weights_file.h"
#include "ir/model.h"
#include "memory/pools.h"
#include "passes/precision.h"
#include "plan/planner.h"
#include "plan/tuning.h"
#include "support/lazy_text.h"

namespace onnxcc {

struct CompileOptions {
  std::string name = "model";  // The file name of the pair, without its ending.
  std::string target = "host";
  Goal goal = Goal::kSpeed;
  bool io_in_arena = false;
  bool weights_in_file = false;
  Precision precision;
  bool require_integer = false;
  std::vector<SelfTest> self_tests;
  std::optional<int64_t> max_ram;    // The budget for the arena.
  std::optional<int64_t> max_flash;  // The budget for the weights and the estimated code.
  std::vector<Pool> pools;           // Each gets an arena, in this order. Without pools there is one arena.
  int threads = 1;
  std::shared_ptr<const Tuning> tuning;
  TilingChoice choose_tiling;  // Overrides the cost model. A `tuning` takes its place.
  // With this, a model that misses its budgets is compiled as near to them as it gets, and not refused.
  bool report_over_budget = false;
  PassRunner passes;
  bool package = false;  // Whether to fill Compiled::package.
  bool rust = false;     // Whether to add NAME.rs to Compiled::files.
};

struct Compiled {
  LazyText source;
  std::string header;
  Report report;
  WeightsFile weights;                         // Empty unless the weights are in a file.
  std::map<std::string, std::string> files;    // What back ends and --rust write beside the pair, by name.
  std::map<std::string, std::string> package;  // See emit/package.h.
  std::optional<std::string> over_budget;      // Why a budget was missed, with `report_over_budget`.
};

// A caller that moves the model in lets each weight be freed once it has been transformed.
Compiled Compile(Model model, const CompileOptions& options);

}  // namespace onnxcc
