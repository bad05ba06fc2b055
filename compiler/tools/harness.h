// Builds the generated pair into a test program, and runs it on this machine or on a board.
//
// test_program.h makes the sources, a Toolchain builds and starts them, and trial.h has the request that the
// program reads and the reply that it writes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/text.h"
#include "tools/job.h"
#include "tools/trial.h"

namespace onnxcc {

// Tracing a run is tens of times slower than counting it. Beyond this it would take many minutes, for a model
// that takes a chip several seconds.
inline constexpr double kLongestTrace = 5e8;

class Harness {
 public:
  // Compiles the model and fills the build folder. `model` must outlive the harness.
  Harness(const Model& model, const Job& job);

  // One outcome for each trial. The program is built when it is first needed.
  std::vector<Outcome> Run(const std::vector<Trial>& trials);
  // Only where the toolchain estimates cycles, and for a run of up to kLongestTrace instructions.
  RunCycles EstimateCycles(const Arguments& arguments);

  // Appends the notes of the compiler and of the toolchain.
  void AddNotesTo(Strings& notes) const;
  const Report& report() const { return report_; }
  const Toolchain& toolchain() const { return *toolchain_; }
  bool on_board() const { return toolchain_->Unit() != CostUnit::kNanoseconds; }
  std::optional<Footprint> MeasureFootprint();  // Only an emulated board has one.
  // The RAM that an application needs for the model: the arena, and what the caller holds outside it.
  int64_t BufferBytes() const;

 private:
  void Build(const std::string& stem);
  std::vector<Outcome> RunInRequests(const std::string& stem, const std::vector<Trial>& trials);
  void WriteRequest(const std::string& request) const;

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
