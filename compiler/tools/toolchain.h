// The tools that build and run generated C: those of this machine, or a cross compiler and an emulated board.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/process.h"
#include "target/target.h"
#include "tools/cycles/meter.h"

namespace onnxcc {

// A board of the user's, at a serial port.
struct PortOptions {
  std::filesystem::path device;
  int64_t baud = 115200;
  double timeout = 30;  // The seconds for which it may be silent.
};

enum class CostUnit : uint8_t { kNanoseconds, kInstructions, kEstimatedCycles, kCountedCycles };
inline std::string_view Name(CostUnit unit) {
  if (unit == CostUnit::kNanoseconds) return "nanoseconds";
  return unit == CostUnit::kInstructions ? "instructions" : "cycles";
}

struct ToolOptions {
  std::string cc;                 // --cc: the C compiler and its flags.
  std::string run;                // --run: what starts the program, such as an emulator.
  std::filesystem::path keep;     // --keep: where to build, in place of a temporary folder.
  std::vector<std::string> link;  // --link: C files, objects, libraries and their flags.
  bool threads = false;           // Whether to build with OpenMP, if the compiler has it.
  PortOptions port;
};

// What a model takes in firmware, with the library functions that it pulls in.
struct Footprint {
  int64_t flash_bytes = 0;
  int64_t static_bytes = 0;
};

// Works in one folder, which holds the files of runtime/board/.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  // The tools as reports name them.
  virtual std::string Description() const = 0;
  virtual std::vector<std::string> Notes() const { return {}; }
  virtual CostUnit Unit() const { return CostUnit::kNanoseconds; }
  virtual bool HasClock() const { return true; }
  virtual int64_t MostRequestBytes() const { return INT64_MAX; }
  // On a board that counts instructions, the ticks of its clock that each one should take.
  virtual std::optional<double> TicksPerInstruction() const { return std::nullopt; }

  // Compiles STEM.c as strict C99, and links it with the test program, whose buffers take `ram_bytes`.
  virtual void Build(const std::string& stem, int64_t ram_bytes) = 0;
  // Runs what Build() made, which turns the file "request" into the file "reply".
  virtual void Run(const std::string& stem) = 0;
  // Whether the code is built for a core whose cycles can be estimated.
  virtual bool EstimatesCycles() const { return false; }
  // Like Run(), for a build with marks around its kernels, where EstimatesCycles() holds.
  virtual RunCycles Trace(const std::string& /*stem*/, size_t /*kernels*/) { return {}; }
  // Links the object of Build() alone, keeping only the functions `entries`. Only emulated boards do this.
  virtual std::optional<Footprint> Measure(const std::string& /*stem*/,
                                           const std::vector<std::string>& /*entries*/) {
    return std::nullopt;
  }
};

// The target's emulated board, unless it has none or the options name tools for another machine.
std::unique_ptr<Toolchain> FindToolchain(const Target& target, const ToolOptions& options,
                                         const std::filesystem::path& folder);

std::unique_ptr<Toolchain> MakeHostToolchain(const Target& target, const ToolOptions& options,
                                             const std::filesystem::path& folder);
std::unique_ptr<Toolchain> MakeCortexMToolchain(const Target& target, const Command& cc, const Command& link,
                                                const std::filesystem::path& folder);
std::unique_ptr<Toolchain> MakeRiscvToolchain(const Target& target, const Command& cc, const Command& link,
                                              const std::filesystem::path& folder);
std::unique_ptr<Toolchain> MakeAvrToolchain(const Command& cc, const Command& link,
                                            const std::filesystem::path& folder);
// Fails unless a board answers, with that firmware.
std::unique_ptr<Toolchain> MakeSerialToolchain(const PortOptions& options, std::string firmware_id,
                                               const std::filesystem::path& folder);

}  // namespace onnxcc
