// A cross compiler, and a Cortex-M board in QEMU that counts instructions.
#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "tools/c_compiler.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

struct Bank {
  uint32_t origin;
  int64_t bytes;
};

struct Board {
  std::string_view target;
  std::string_view machine;
  std::string_view compiler;
  uint32_t fpgaio;
  int64_t counter_hz;
  Bank small;
  Bank large;
};

constexpr int64_t kMiB = 1 << 20;
constexpr std::string_view kGcc = "arm-none-eabi-gcc";
constexpr Bank kMps2Sram{0x20000000, 4 * kMiB};
constexpr Bank kMps2Psram{0x21000000, 16 * kMiB};
// QEMU's only Cortex-M0 board has 16 KB of RAM, so a Cortex-M3 runs that code.
constexpr std::array kBoards{
    Board{"cortex-m0", "mps2-an385", kGcc, 0x40028000, 25'000'000, kMps2Sram, kMps2Psram},
    Board{"cortex-m4", "mps2-an386", kGcc, 0x40028000, 25'000'000, kMps2Sram, kMps2Psram},
    Board{"cortex-m55",
          "mps3-an547",
          "clang",
          0x49302000,
          20'000'000,
          {0x60000000, 128 * kMiB},
          {0x68000000, 128 * kMiB}},
};
constexpr int kIcountShift = 7;  // An instruction takes 2^7 ns, which is a few ticks of the counter.

bool IsClang(const Command& cc) { return cc[0].find("clang") != std::string::npos; }

class BoardToolchain final : public Toolchain {
 public:
  BoardToolchain(const Board& board, const Target& target, const Command& cc, const Command& link,
                 fs::path folder)
      : board_(board), folder_(std::move(folder)) {
    RequireProgram(std::string(kGcc), "gcc-arm-none-eabi libnewlib-arm-none-eabi");
    RequireProgram("qemu-system-arm", "qemu-system-arm");
    if (cc[0] == "clang") RequireProgram("clang", "clang");
    const Command core = SplitCommand(target.c_flags);
    cc_ = NamesCore(cc) ? Optimizing(cc) : Optimizing(cc) + core;
    shown_ = Join(cc_, " ");

    // The linker picks its libraries by the flags that describe the core.
    linker_ = {std::string(kGcc), "-O2", "-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections"};
    for (const std::string& word : cc_) {
      if (HasFlag({word}, "-mcpu") || HasFlag({word}, "-march") || HasFlag({word}, "-mfloat-abi") ||
          HasFlag({word}, "-mfpu")) {
        linker_.push_back(word);
      }
    }
    linker_.emplace_back("-mthumb");
    const fs::path newlib = FindNewlib();
    if (IsClang(cc) && !HasFlag(cc, "--target")) {
      cc_ = cc_ + Command{"--target=arm-none-eabi", "-fshort-enums", "--sysroot=" + newlib.string()};
    }
    linked_ = CompileLinked(cc_, link, folder_);
  }

  std::string Description() const override { return Cat(shown_, ", on QEMU's ", board_.machine); }

  std::optional<double> TicksPerInstruction() const override {
    return 1e-9 * static_cast<double>(board_.counter_hz << kIcountShift);
  }

  void Build(const std::string& stem, int64_t ram_bytes) override {
    const fs::path object = folder_ / (stem + ".o");
    RunTool(cc_ + SplitCommand(kStrict) +
            Command{"-ffunction-sections", "-fdata-sections", "-c", folder_ / (stem + ".c"), "-o", object});
    uintmax_t image_bytes = fs::file_size(object);
    for (const std::string& word : linked_) image_bytes += word.ends_with(".o") ? fs::file_size(word) : 0;
    WriteFile(folder_ / "memory.ld", MemoryMap(static_cast<int64_t>(image_bytes), ram_bytes));
    RunTool(linker_ +
                Command{Cat("-DFPGAIO_BASE=", board_.fpgaio, "u"), Cat("-DFPGAIO_HZ=", board_.counter_hz),
                        "-Tcortex_m.ld", "harness.c", "cortex_m.c", object} +
                linked_ + Command{"-lm", "-o", stem + ".elf"},
            folder_);
  }

  void Run(const std::string& stem) override {
    RunTool(SplitCommand(Cat("qemu-system-arm -machine ", board_.machine, " -kernel ", stem, ".elf",
                             " -nodefaults -display none -semihosting -icount shift=", kIcountShift,
                             ",sleep=off")),
            folder_);
  }

  std::optional<Footprint> Measure(const std::string& stem,
                                   const std::vector<std::string>& entries) override {
    RunTool(linker_ + Command{"-Wl,--entry=" + Join(entries, ",--undefined="), stem + ".o"} + linked_ +
                Command{"-lm", "-o", "alone.elf"},
            folder_);
    const std::string table = RunTool({"arm-none-eabi-size", "alone.elf"}, folder_);
    std::istringstream row(table.substr(table.find('\n') + 1));
    int64_t text = 0;
    int64_t data = 0;
    int64_t bss = 0;
    if (!(row >> text >> data >> bss)) Fail(Fault::kTool, "cannot understand arm-none-eabi-size:\n", table);
    return Footprint{.flash_bytes = text + data, .static_bytes = data + bss};
  }

 private:
  static fs::path FindNewlib() {
    const fs::path library = RunTool({std::string(kGcc), "-print-file-name=libc.a"});
    if (!library.is_absolute()) {
      Fail(Fault::kTool, kGcc,
           " has no C library\n  install it with: sudo apt install libnewlib-arm-none-eabi");
    }
    return library.parent_path().parent_path();
  }

  // The image or the buffers, whichever is larger, gets the larger bank.
  std::string MemoryMap(int64_t image_bytes, int64_t ram_bytes) const {
    const auto [image, ram] = image_bytes > ram_bytes ? std::pair(board_.large, board_.small)
                                                      : std::pair(board_.small, board_.large);
    if (image_bytes > image.bytes || ram_bytes > ram.bytes) {
      Unsupported("the model needs about ", image_bytes, " bytes of flash and ", ram_bytes, " of RAM, but ",
                  board_.machine, " has banks of ", board_.large.bytes, " and ", board_.small.bytes,
                  "\n  check the same code on this machine with --cc cc");
    }
    const auto region = [](std::string_view name, Bank bank) {
      return Cat("  ", name, " : ORIGIN = ", bank.origin, ", LENGTH = ", bank.bytes, "\n");
    };
    return Cat("MEMORY {\n", region("VECTORS", {0, 1024}), region("IMAGE", image), region("RAM", ram), "}\n");
  }

  Board board_;
  fs::path folder_;
  Command cc_;
  Command linker_;
  Command linked_;
  std::string shown_;
};

}  // namespace

std::unique_ptr<Toolchain> FindBoardToolchain(const Target& target, const ToolOptions& options,
                                              const fs::path& folder) {
  const auto* board = std::ranges::find(kBoards, target.name, &Board::target);
  if (board == kBoards.end() || !options.run.empty()) return nullptr;
  Command cc = SplitCommand(options.cc);
  if (cc.empty()) cc = {std::string(board->compiler)};
  if (!IsClang(cc) && cc[0].find("-eabi") == std::string::npos) return nullptr;
  return std::make_unique<BoardToolchain>(*board, target, cc, options.link, folder);
}

}  // namespace onnxcc
