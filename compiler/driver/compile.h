// From an imported model to the text of the C pair.
//
// The pair declares `int NAME_run(void *arena, sizes..., inputs..., outputs...)`, with one `int32_t` for each
// of Model::sizes and one pointer for each port. With `io_in_arena` the pointers are left out. Each kernel
// call stands between NAME_KERNEL_BEGIN(k) and NAME_KERNEL_END(k), empty unless defined before the source is
// compiled; k indexes Report::kernels. A weights file, replaceable weights and state add parameters after the
// arena: see emit/signature.h.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "emit/selftest.h"
#include "emit/weights_file.h"
#include "ir/model.h"
#include "ir/program.h"
#include "memory/pools.h"
#include "passes/precision.h"

namespace onnxcc {

struct Tuning;

enum class Goal : uint8_t { kSpeed, kSize, kRam };

struct CompileOptions {
  std::string name = "model";  // The file name of the pair, without its ending.
  std::string target = "host";
  Goal goal = Goal::kSpeed;
  bool io_in_arena = false;
  bool weights_in_file = false;
  Precision precision;
  std::vector<SelfTest> self_tests;
  std::optional<int64_t> max_ram;    // Of the arena.
  std::optional<int64_t> max_flash;  // Of the weights and the estimated code.
  std::vector<Pool> pools;           // Each gets an arena, in this order, in place of the one.
  int threads = 1;
  std::shared_ptr<const Tuning> tuning;
  std::function<Tiling(const Node&, const std::vector<Tiling>&)> choose_tiling;  // Without a `tuning`.

  int level = 2;  // 0: only what correctness needs; 1: simplification and fusion too; 2: everything.
  std::vector<std::string> disabled_passes;
  std::vector<std::string> print_after;
  bool time_passes = false;
  bool verify_passes = false;
  std::ostream* log = nullptr;  // Takes the dumps and timings.
};

struct KernelReport {
  std::string function;
  Origins origins;
  std::string shapes;  // "f32[1, 8, 8, 4] -> f32[1, 8, 8, 16]"
  std::string schedule;
  int64_t macs = 0;
  int64_t bands = 1;  // The calls that share these MACs, in a depth-first chain.
  int64_t weight_bytes = 0;
  int64_t live_bytes = 0;  // In the arena while it runs.
};

struct BufferReport {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  int first_kernel = 0;
  int last_kernel = 0;
  int arena = 0;
};

struct Report {
  std::string prefix;  // NAME as a C identifier; macros use it in capitals.
  std::string target;
  std::string c_flags;
  int64_t macs = 0;  // Of the model as imported.
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
  int64_t weight_bytes = 0;
  std::vector<KernelReport> kernels;
  std::vector<BufferReport> buffers;
  std::vector<Arena> arenas;
  std::vector<Pool> pools;
  std::optional<int64_t> estimated_code_bytes;  // Under a budget for flash.
  // What the caller holds beside the arena. Each is absent unless an option asks for it.
  std::optional<int64_t> weights_file_bytes;
  std::optional<int64_t> prepared_bytes;
  std::optional<int64_t> state_bytes;
  std::vector<std::string> outside_functions;  // That the application or a library must define.
  int threads = 1;                             // The most parts of any kernel.
  std::vector<std::string> notes;
};

struct Compiled {
  std::string source;
  std::string header;
  Report report;
  WeightsFile weights;                       // Without parts, unless the weights are in a file.
  std::map<std::string, std::string> files;  // What back ends write beside the pair, by name.
};

// A caller that moves the model in lets each weight be freed once it has been transformed.
Compiled Compile(Model model, const CompileOptions& options);

// The passes, in the order in which they first run.
std::vector<std::string> PassNames();

}  // namespace onnxcc
