// A cross compiler, and a Cortex-M board in QEMU that counts instructions or traces them.
#include <absl/strings/substitute.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "tools/c_compiler.h"
#include "tools/cortex_m_core.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

struct Bank {
  uint32_t origin;
  int64_t bytes;
};

// The FPGA's free-running counter.
struct Counter {
  uint32_t address;
  int64_t hz;
};

struct Board {
  std::string_view machine;
  Architecture architecture;
  Fpu fpu;
  Counter counter;
  uint32_t vectors;  // Where the core looks for its vector table after a reset.
  Bank small;
  Bank large;
};

constexpr int64_t kMiB = 1 << 20;
constexpr std::string_view kGcc = "arm-none-eabi-gcc";
constexpr Counter kMps2Counter{0x40028000, 25'000'000};
constexpr Bank kMps2Sram{0x20000000, 4 * kMiB};
constexpr Bank kMps2Psram{0x21000000, 16 * kMiB};
// The first board that has all the instructions runs the code. QEMU's only Cortex-M0 board has 16 KB of RAM,
// so a Cortex-M3 stands in for it.
constexpr std::array kBoards{
    Board{"mps2-an385", Architecture::kV7M, Fpu::kNone, kMps2Counter, 0, kMps2Sram, kMps2Psram},
    Board{"mps2-an386", Architecture::kV7EM, Fpu::kV4Single, kMps2Counter, 0, kMps2Sram, kMps2Psram},
    Board{"mps2-an500",
          Architecture::kV7EM,
          Fpu::kV5Double,
          kMps2Counter,
          0,
          kMps2Sram,
          {0x60000000, 16 * kMiB}},
    Board{"mps2-an505",
          Architecture::kV8MMainline,
          Fpu::kV5Single,
          {0x50302000, 20'000'000},
          0x10000000,
          {0x38000000, 4 * kMiB},
          {0x80000000, 16 * kMiB}},
    Board{"mps3-an547",
          Architecture::kV81MMainline,
          Fpu::kV5Double,
          {0x49302000, 20'000'000},
          0,
          {0x60000000, 128 * kMiB},
          {0x68000000, 128 * kMiB}},
};
constexpr int kIcountShift = 7;  // An instruction takes 2^7 ns, which is a few ticks of the counter.

// tools/build_folder.cc recognises it by how it begins.
constexpr const char* kMemoryMap = R"(MEMORY {
  VECTORS : ORIGIN = $0, LENGTH = 1024
  IMAGE : ORIGIN = $1, LENGTH = $2
  RAM : ORIGIN = $3, LENGTH = $4
}
)";

bool IsClang(const Command& cc) { return cc[0].find("clang") != std::string::npos; }

const Board& BoardFor(const CortexMCore& core) {
  const auto* board = std::ranges::find_if(kBoards, [&](const Board& candidate) {
    return candidate.architecture >= core.architecture && candidate.fpu >= core.fpu;
  });
  ONNXCC_CHECK(board != kBoards.end(), "the last board must run the code of every core");
  return *board;
}

// A core with published timings, and the target that describes its memory.
struct TimedCore {
  thumb::Core core;
  std::string_view target;
};

// Only the flags tell a Cortex-M7 without its floating-point unit from an M4.
std::optional<TimedCore> TimedCoreOf(const CortexMCore& core, const Command& cc) {
  if (core.architecture == Architecture::kV6M) return TimedCore{thumb::Core::kM0, "cortex-m0"};
  if (core.architecture == Architecture::kV7M) return TimedCore{thumb::Core::kM3, "cortex-m3"};
  const bool m4 = core.architecture == Architecture::kV7EM && core.fpu <= Fpu::kV4Single &&
                  !HasFlag(cc, "-mcpu=cortex-m7") && !HasFlag(cc, "-mtune=cortex-m7");
  return m4 ? std::optional(TimedCore{thumb::Core::kM4, "cortex-m4"}) : std::nullopt;
}

class CortexMToolchain final : public Toolchain {
 public:
  CortexMToolchain(const Target& target, const Command& cc, const Command& link, fs::path folder)
      : folder_(std::move(folder)), cc_(WithTargetFlags(Optimizing(cc), target)), shown_(Join(cc_, " ")) {
    RequireProgram(std::string(kGcc), "gcc-arm-none-eabi libnewlib-arm-none-eabi");
    RequireProgram("qemu-system-arm", "qemu-system-arm");
    if (cc[0] == "clang") RequireProgram("clang", "clang");
    const fs::path newlib = FindNewlib();
    if (IsClang(cc)) AdaptClang(newlib);

    const CortexMCore core = ProbeCore(cc_);
    board_ = BoardFor(core);
    timed_ = TimedCoreOf(core, cc_);
    linker_ = Command{std::string(kGcc), "-O2", "-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections"} +
              core.GccFlags();
    // The board then traps unaligned accesses.
    if (HasFlag(cc, "-mno-unaligned-access") || HasFlag(cc, "-mstrict-align"))
      linker_.emplace_back("-mno-unaligned-access");
    if (auto note = FallbackNote(cc_, target)) notes_.push_back(*std::move(note));
    linked_ = CompileLinked(cc_, link, folder_);
  }

  std::string Description() const override { return Cat(shown_, ", on QEMU's ", board_.machine); }
  std::vector<std::string> Notes() const override { return notes_; }

  CostUnit Unit() const override { return CostUnit::kInstructions; }
  std::optional<double> TicksPerInstruction() const override {
    return 1e-9 * static_cast<double>(board_.counter.hz << kIcountShift);
  }

  void Build(const std::string& stem, int64_t ram_bytes) override {
    const fs::path object = CompileInSections(cc_, folder_, stem);
    uintmax_t image_bytes = fs::file_size(object);
    for (const std::string& word : linked_) image_bytes += word.ends_with(".o") ? fs::file_size(word) : 0;
    const auto [image, ram] = ChooseBanks(static_cast<int64_t>(image_bytes), ram_bytes);
    image_origins_[stem] = image.origin;
    WriteFile(folder_ / "memory.ld",
              absl::Substitute(kMemoryMap, board_.vectors, image.origin, image.bytes, ram.origin, ram.bytes));
    RunTool(linker_ +
                Command{Cat("-DFPGAIO_BASE=", board_.counter.address, "u"),
                        Cat("-DFPGAIO_HZ=", board_.counter.hz), "-Tcortex_m.ld", "harness.c", "cortex_m.c",
                        object} +
                linked_ + Command{"-lm", "-o", stem + ".elf"},
            folder_);
  }

  void Run(const std::string& stem) override {
    RunTool(Emulator(stem) + Command{"-icount", Cat("shift=", kIcountShift, ",sleep=off")}, folder_);
  }

  bool EstimatesCycles() const override { return timed_.has_value(); }

  // Without -icount, which would cut blocks short. QEMU buffers a log that it takes for a file.
  RunCycles Trace(const std::string& stem, size_t kernels) override {
    const std::string symbols = RunTool({"arm-none-eabi-nm", stem + ".elf"}, folder_);
    const TemporaryFolder scratch;
    const fs::path image = scratch.path() / "image";
    RunTool({"arm-none-eabi-objcopy", "-Obinary", "-j.text", stem + ".elf", image}, folder_);
    const TimedCore timed = timed_.value();
    CycleMeter meter(timed.core, FindTarget(timed.target).costs, {image_origins_.at(stem), ReadFile(image)},
                     symbols, kernels);
    RunTool(Emulator(stem) + Command{"-d", meter.LogItems(), "-D", "/dev/stdout"}, folder_,
            [&](std::string_view line) { return meter.Read(line); });
    return meter.Finish();
  }

  std::optional<Footprint> Measure(const std::string& stem,
                                   const std::vector<std::string>& entries) override {
    return LinkAlone(linker_ + Command{stem + ".o"} + linked_, entries, "arm-none-eabi-size", folder_);
  }

 private:
  // clang has no C library of its own for these cores, so it builds against newlib and gcc links the program.
  void AdaptClang(const fs::path& newlib) {
    // The user's flags come later, so they override these.
    cc_.insert(cc_.begin() + 1, {"--target=arm-none-eabi", "-fshort-enums", "--sysroot=" + newlib.string()});
    if (!HasFlag(cc_, "-flto")) return;
    cc_.emplace_back("-fno-lto");
    notes_.emplace_back("-flto is left out: gcc links the test program, and cannot read clang's bitcode");
  }

  Command Emulator(const std::string& stem) const {
    return SplitCommand(Cat("qemu-system-arm -machine ", board_.machine, " -kernel ", stem, ".elf",
                            " -nodefaults -display none -semihosting"));
  }

  static fs::path FindNewlib() {
    const fs::path library = RunTool({std::string(kGcc), "-print-file-name=libc.a"});
    if (!library.is_absolute()) {
      Fail(Fault::kTool, kGcc,
           " has no C library\n  install it with: sudo apt install libnewlib-arm-none-eabi");
    }
    return library.parent_path().parent_path();
  }

  // The image or the buffers, whichever is larger, gets the larger bank.
  std::pair<Bank, Bank> ChooseBanks(int64_t image_bytes, int64_t ram_bytes) const {
    const auto [image, ram] = image_bytes > ram_bytes ? std::pair(board_.large, board_.small)
                                                      : std::pair(board_.small, board_.large);
    if (image_bytes > image.bytes || ram_bytes > ram.bytes) {
      Unsupported("the model needs about ", image_bytes, " bytes of flash and ", ram_bytes, " of RAM, but ",
                  board_.machine, " has banks of ", board_.large.bytes, " and ", board_.small.bytes, "\n  ",
                  kCheckOnThisMachine);
    }
    return {image, ram};
  }

  Board board_{};
  std::optional<TimedCore> timed_;
  std::map<std::string, uint32_t> image_origins_;  // By the stem of each build.
  fs::path folder_;
  Command cc_;
  Command linker_;
  Command linked_;
  std::string shown_;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<Toolchain> MakeCortexMToolchain(const Target& target, const Command& cc, const Command& link,
                                                const fs::path& folder) {
  return std::make_unique<CortexMToolchain>(target, cc, link, folder);
}

}  // namespace onnxcc
