#include "driver/toolchain.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStrict = "-std=c99 -pedantic -Wall -Wextra -Werror";

Command operator+(Command front, const Command& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool HasFlag(const Command& command, std::string_view start) {
  return std::ranges::any_of(command, [&](const std::string& word) { return word.starts_with(start); });
}

bool NamesCore(const Command& cc) { return HasFlag(cc, "-march") || HasFlag(cc, "-mcpu"); }

Command Optimizing(const Command& cc) { return HasFlag(cc, "-O") ? cc : cc + Command{"-O2"}; }

void RequireProgram(const std::string& name, std::string_view packages) {
  if (FindProgram(name)) return;
  Fail(Fault::kTool, "cannot find the program '", name, "'\n  install it with: sudo apt install ", packages);
}

// What the linker needs for the user's code. C files are compiled, and may include the generated header.
Command CompileLinked(const Command& cc, const Command& words, const fs::path& folder) {
  Command linked;
  for (const std::string& word : words) {
    if (word.starts_with('-')) {
      linked.push_back(
          word.starts_with("-L") && word.size() > 2 ? "-L" + fs::absolute(word.substr(2)).string() : word);
    } else if (!fs::is_regular_file(word)) {
      Invalid("--link: there is no file '", word, "'");
    } else if (word.ends_with(".c")) {
      linked.push_back(folder / Cat("linked", linked.size(), ".o"));
      RunTool(cc + Command{"-I", folder, "-c", word, "-o", linked.back()});
    } else {
      linked.push_back(fs::absolute(word));
    }
  }
  return linked;
}

class HostToolchain final : public Toolchain {
 public:
  HostToolchain(const Target& target, const ToolOptions& options, fs::path folder)
      : folder_(std::move(folder)), cc_(SplitCommand(options.cc)), runner_(SplitCommand(options.run)) {
    if (cc_.empty()) {
      RequireProgram("cc", "gcc");
      cc_ = {"cc"};
    }
    cc_ = Optimizing(cc_);
    // Otherwise some sanitizers only print what they find, and nobody would see it.
    if (HasFlag(cc_, "-fsanitize=") && !HasFlag(cc_, "-fno-sanitize-recover"))
      cc_.emplace_back("-fno-sanitize-recover=all");
    const Command tuned = NamesCore(cc_) ? cc_ : cc_ + SplitCommand(target.c_flags);
    if (Offers(tuned, target.feature_test)) {
      cc_ = tuned;
    } else {
      notes_.push_back(
          Cat(cc_[0], " does not build for ", target.name, ", so this runs the plain C fallback"));
    }
    if (options.threads) UseOpenMp();
    linked_ = CompileLinked(cc_, options.link, folder_);
  }

  std::string Description() const override {
    return Join(cc_, " ") + (runner_.empty() ? "" : ", under " + Join(runner_, " "));
  }
  std::vector<std::string> Notes() const override { return notes_; }

  void Build(const std::string& stem, int64_t /*ram_bytes*/) override {
    RunTool(cc_ + SplitCommand(kStrict) + Command{"-c", In(stem + ".c"), "-o", In(stem + ".o")});
    // The test program only has to be quick to build.
    RunTool(cc_ + Command{"-std=c99", "-O0", In("harness.c"), In("host.c"), In(stem + ".o")} + linked_ +
            Command{"-lm", "-o", In(stem + ".exe")});
  }

  void Run(const std::string& stem) override {
    RunTool(runner_ + Command{In(stem + ".exe"), In("request"), In("reply")});
  }

 private:
  // The tools run in the user's folder, where the relative paths in --cc and --run start.
  std::string In(const std::string& name) const { return (folder_ / name).string(); }

  bool Offers(const Command& cc, std::string_view feature_test) const {
    if (feature_test.empty()) return true;
    WriteFile(In("probe.c"), Cat("#if !(", feature_test, ")\n#error\n#endif\n"));
    return RunProcess(cc + Command{"-E", In("probe.c")}).status == 0;
  }

  // A compiler may know the flag and lack the library, so the probe is linked.
  void UseOpenMp() {
    const Command threaded = HasFlag(cc_, "-fopenmp") ? cc_ : cc_ + Command{"-fopenmp"};
    WriteFile(In("probe.c"), "#include <omp.h>\nint main(void) { return _OPENMP + omp_get_thread_num(); }\n");
    if (!HasFlag(cc_, "-fno-openmp") &&
        RunProcess(threaded + Command{In("probe.c"), "-o", In("probe.exe")}).status == 0) {
      cc_ = threaded;
    } else {
      notes_.push_back(Cat(cc_[0], " builds without OpenMP, so the parts of a kernel run one after another"));
    }
  }

  fs::path folder_;
  Command cc_;
  Command runner_;
  Command linked_;
  std::vector<std::string> notes_;
};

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

std::unique_ptr<Toolchain> FindToolchain(const Target& target, const ToolOptions& options,
                                         const fs::path& folder) {
  const auto* board = std::ranges::find(kBoards, target.name, &Board::target);
  if (board != kBoards.end() && options.run.empty()) {
    Command cc = SplitCommand(options.cc);
    if (cc.empty()) cc = {std::string(board->compiler)};
    if (IsClang(cc) || cc[0].find("-eabi") != std::string::npos) {
      return std::make_unique<BoardToolchain>(*board, target, cc, options.link, folder);
    }
  }
  return std::make_unique<HostToolchain>(target, options, folder);
}

}  // namespace onnxcc
