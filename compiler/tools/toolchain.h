// The tools that build and run generated C: those of this machine, or a cross compiler and an emulated board.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "target/target.h"
#include "tools/cycles/meter.h"

namespace onnxcc {

struct ToolOptions {
  std::string cc;                 // --cc: the C compiler and its flags.
  std::string run;                // --run: what starts the program, such as an emulator.
  std::filesystem::path keep;     // --keep: where to build, in place of a temporary folder.
  std::vector<std::string> link;  // --link: C files, objects, libraries and their flags.
  bool threads = false;           // Whether to build with OpenMP, if the compiler has it.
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

  virtual std::string Description() const = 0;
  virtual std::vector<std::string> Notes() const { return {}; }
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
  virtual std::optional<Footprint> Measure(const std::string& /*stem*/,
                                           const std::vector<std::string>& /*entries*/) {
    return std::nullopt;
  }
};

// Null unless the target has a board, and the options name no tools for another machine.
std::unique_ptr<Toolchain> FindBoardToolchain(const Target& target, const ToolOptions& options,
                                              const std::filesystem::path& folder);
std::unique_ptr<Toolchain> FindHostToolchain(const Target& target, const ToolOptions& options,
                                             const std::filesystem::path& folder);

}  // namespace onnxcc
