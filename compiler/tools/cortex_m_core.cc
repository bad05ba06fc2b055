#include "tools/cortex_m_core.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "tools/c_compiler.h"

namespace onnxcc {
namespace {

struct ArchitectureNames {
  Architecture architecture;
  std::string_view attribute;  // As readelf prints Tag_CPU_arch.
  std::string_view gcc;        // As -march takes it.
};

constexpr std::array kArchitectures{
    ArchitectureNames{Architecture::kV6M, "v6S-M", "armv6s-m"},
    ArchitectureNames{Architecture::kV6M, "v6-M", "armv6-m"},
    ArchitectureNames{Architecture::kV7M, "v7", "armv7-m"},
    ArchitectureNames{Architecture::kV7EM, "v7E-M", "armv7e-m"},
    ArchitectureNames{Architecture::kV8MBaseline, "v8-M.baseline", "armv8-m.base"},
    ArchitectureNames{Architecture::kV8MMainline, "v8-M.mainline", "armv8-m.main"},
    ArchitectureNames{Architecture::kV81MMainline, "v8.1-M.mainline", "armv8.1-m.main"},
};

// By tag. A tag that the object lacks has its default meaning, and reads as empty.
using Attributes = std::map<std::string, std::string>;

Attributes BuildAttributes(const Command& cc) {
  const TemporaryFolder scratch;
  const std::filesystem::path& folder = scratch.path();
  WriteFile(folder / "core.c", "void probe(void);\nvoid probe(void) {}\n");
  RunTool(cc + Command{"-fno-lto", "-c", folder / "core.c", "-o", folder / "core.o"});
  const std::string listing = RunTool({"arm-none-eabi-readelf", "-A", "core.o"}, folder);
  Attributes attributes;
  for (const std::string& line : Strings(absl::StrSplit(listing, '\n'))) {
    std::pair<std::string, std::string> entry = absl::StrSplit(absl::StripAsciiWhitespace(line), ": ");
    attributes.insert(std::move(entry));
  }
  return attributes;
}

Fpu FpuOf(const std::string& version, const std::string& precision) {
  if (version.empty()) return Fpu::kNone;
  if (precision != "SP only") return Fpu::kV5Double;
  return version.starts_with("VFPv") ? Fpu::kV4Single : Fpu::kV5Single;
}

// What follows the architecture in -march.
std::string_view FpuExtension(const CortexMCore& core) {
  if (core.fpu == Fpu::kV5Double) return "+fp.dp";
  if (core.fpu == Fpu::kV5Single && core.architecture == Architecture::kV7EM) return "+fpv5";
  if (core.fpu != Fpu::kNone) return "+fp";
  // Only integer Helium has floating-point registers without an FPU.
  return core.hard_float_abi ? "+mve" : "";
}

}  // namespace

Command CortexMCore::GccFlags() const {
  const auto* names = std::ranges::find(kArchitectures, architecture, &ArchitectureNames::architecture);
  const std::string_view soft_abi = fpu == Fpu::kNone ? "soft" : "softfp";
  return {"-mthumb", Cat("-march=", names->gcc, FpuExtension(*this)),
          Cat("-mfloat-abi=", hard_float_abi ? "hard" : soft_abi)};
}

CortexMCore ProbeCore(const Command& cc) {
  Attributes tags = BuildAttributes(cc);
  const auto* names = std::ranges::find(kArchitectures, tags["Tag_CPU_arch"], &ArchitectureNames::attribute);
  if (names == kArchitectures.end() || tags["Tag_CPU_arch_profile"] != "Microcontroller") {
    Fail(
        Fault::kTool, "'", Join(cc, " "),
        "' does not build for a Cortex-M\n  name one, as in -mcpu=cortex-m4, or give an emulator with --run");
  }
  return {.architecture = names->architecture,
          .fpu = FpuOf(tags["Tag_FP_arch"], tags["Tag_ABI_HardFP_use"]),
          .hard_float_abi = tags["Tag_ABI_VFP_args"] == "VFP registers"};
}

}  // namespace onnxcc
