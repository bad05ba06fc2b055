// Builds the generated pair into a test program (runtime/board/harness.c), and runs it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/data_sets.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/job.h"

namespace onnxcc {

// Tracing a run is tens of times slower than counting it. Beyond this it would take many minutes, for a model
// that takes a chip several seconds.
inline constexpr double kLongestTrace = 5e8;

struct Trial {
  Arguments arguments;
  uint8_t poison = 0xFF;   // What the arena and the outputs hold beforehand.
  double seconds = 0;      // For how long to repeat the call, keeping the least costs.
  bool profile = false;    // Whether to measure each kernel, which slows the whole.
  bool continues = false;  // Whether it finds the state that the trial before left, or one that was reset.
};

// Costs are nanoseconds, or on a board instructions or cycles.
struct KernelCost {
  double cost = 0;
  int64_t calls = 0;
};

struct Outcome {
  std::string failure;          // An error code or an overrun, in words; empty if there was none.
  std::vector<Tensor> results;  // One for each output port, at its capacity; a cache has its actual shape.
  double cost = 0;
  int64_t stack_bytes = 0;  // Measured on a board only.
  std::vector<KernelCost> kernels;
};

// Such as "KWS_ERR_INDEX".
std::string ErrorName(const Signature& signature, int64_t code);

// The sources of the test program for a board at a serial port, by name.
std::map<std::string, std::string> FirmwareFiles(const Model& model, CompileOptions options);

class Harness {
 public:
  // `model` must outlive the harness.
  Harness(const Model& model, const Job& job);

  std::vector<Outcome> Run(const std::vector<Trial>& trials);
  // Only where the toolchain estimates cycles, and for a run of up to kLongestTrace instructions.
  RunCycles EstimateCycles(const Arguments& arguments);

  void AddNotesTo(Strings& notes) const;  // Those of the compiler and of the tools.
  const Report& report() const { return report_; }
  const Toolchain& toolchain() const { return *toolchain_; }
  bool on_board() const { return toolchain_->Unit() != CostUnit::kNanoseconds; }
  std::optional<Footprint> MeasureFootprint();
  int64_t BufferBytes() const;  // The arena, and what the caller holds in RAM outside it.

 private:
  void Build(const std::string& stem);
  std::vector<Outcome> RunAtOnce(const std::string& stem, const std::vector<Trial>& trials);
  void WriteRequest(const std::string& request) const;
  std::vector<Outcome> ParseReply(std::string_view reply, const std::vector<Trial>& trials) const;

  const Model& model_;
  Job job_;
  TemporaryFolder scratch_;
  std::filesystem::path folder_;
  Report report_;
  WeightsFile weights_;
  std::unique_ptr<Toolchain> toolchain_;
  std::set<std::string> built_;
};

}  // namespace onnxcc
