// What a compilation tells the user about its result.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emit/emit.h"
#include "memory/pools.h"

namespace onnxcc {

struct KernelReport {
  std::string function;
  Origins origins;
  std::string shapes;  // "f32[1, 8, 8, 4] -> f32[1, 8, 8, 16]"
  std::string schedule;
  int64_t macs = 0;
  int64_t bands = 1;                 // In a group, the number of calls among which the MACs are divided.
  std::vector<std::string> remarks;  // Why it stayed scalar, or outside a group.
  int64_t weight_bytes = 0;
  int64_t live_bytes = 0;  // The bytes of the arena that are live while it runs.
  std::optional<int64_t> estimated_cycles;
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
  int64_t macs = 0;  // Counted on the model as imported, before any pass.
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
  int64_t weight_bytes = 0;
  std::vector<KernelReport> kernels;
  std::vector<BufferReport> buffers;
  std::vector<Arena> arenas;
  std::vector<Pool> pools;
  int64_t estimated_code_bytes = 0;
  int64_t estimated_stack_bytes = 0;
  // The cost model's figure, given only for a microcontroller. It leaves out outside code.
  std::optional<int64_t> estimated_cycles;
  // What the caller holds beside the arena. Each is absent unless an option asks for it.
  std::optional<int64_t> weights_file_bytes;
  std::optional<int64_t> prepared_bytes;
  std::optional<int64_t> state_bytes;
  std::vector<std::string> outside_functions;  // The application or a library must define these.
  int threads = 1;                             // The most parts into which any kernel is split.
  std::vector<std::string> notes;
  Signature signature;
};

// The multiply-accumulates of a model as imported.
struct Work {
  int64_t macs = 0;
  std::map<std::string, int64_t> by_node;  // Filled only if outside code computes some nodes.
};
Work WorkOf(const Model& model);

// `cycles` is the cost model's figure for the whole run.
Report MakeReport(const Unit& unit, Work work, double cycles);

}  // namespace onnxcc
