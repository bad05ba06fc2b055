// A cross compiler with picolibc, and QEMU's 32-bit RISC-V machine, which counts instructions.
#include <absl/strings/substitute.h>

#include <utility>

#include "support/error.h"
#include "support/text.h"
#include "tools/c_compiler.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

class RiscvToolchain final : public Toolchain {
 public:
  RiscvToolchain(const Target& target, const Command& cc, const Command& link, std::filesystem::path folder)
      : folder_(std::move(folder)), cc_(WithTargetFlags(Optimizing(cc), target)), shown_(Join(cc_, " ")) {
    RequireProgram(std::string(target.board->compiler),
                   "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf");
    RequireProgram("qemu-system-riscv32", "qemu-system-misc");
    if (!HasFlag(cc_, "-mabi")) cc_.emplace_back("-mabi=ilp32");
    cc_.emplace_back("--specs=picolibc.specs");
    if (!Offers(cc_, "defined(__riscv) && __riscv_xlen == 32")) {
      Fail(Fault::kTool, shown_,
           " does not build for 32-bit RISC-V with picolibc\n"
           "  install it with: sudo apt install picolibc-riscv64-unknown-elf");
    }
    linked_ = CompileLinked(cc_, link, folder_);
  }

  std::string Description() const override { return shown_ + ", on QEMU's virt"; }
  CostUnit Unit() const override { return CostUnit::kInstructions; }
  std::optional<double> TicksPerInstruction() const override { return 1; }

  void Build(const std::string& stem, int64_t ram_bytes) override {
    if (ram_bytes > kBankBytes) {
      Unsupported("the model needs about ", ram_bytes, " bytes of RAM, but the emulated board has ",
                  kBankBytes, "\n  ", kCheckOnThisMachine);
    }
    CompileInSections(cc_, folder_, stem);
    const std::string memory = absl::Substitute(
        "-Wl,--defsym=__flash=$0,--defsym=__flash_size=$2,--defsym=__ram=$1,--defsym=__ram_size=$2,"
        "--defsym=__stack_size=$3",
        kFirstAddress, kFirstAddress + kBankBytes, kBankBytes, kStackBytes);
    RunTool(cc_ +
                Command{"--crt0=semihost", "--oslib=semihost", memory, kScript, "harness.c", "riscv.c",
                        stem + ".o"} +
                linked_ + Command{"-lm", "-o", stem + ".elf"},
            folder_);
  }

  void Run(const std::string& stem) override {
    const int64_t memory_bytes = 2 * kBankBytes + (4 << 20);
    const std::string emulator = absl::Substitute(
        "qemu-system-riscv32 -machine virt -bios none -m $0B -kernel $1.elf -nodefaults -display none "
        "-semihosting -icount shift=0,sleep=off",
        memory_bytes, stem);
    RunTool(SplitCommand(emulator), folder_);
  }

  std::optional<Footprint> Measure(const std::string& stem,
                                   const std::vector<std::string>& entries) override {
    const std::string memory = Cat("-Wl,--defsym=__flash_size=", kBankBytes, ",--defsym=__stack_size=0");
    return LinkAlone(cc_ + Command{"-nostartfiles", memory, kScript, stem + ".o"} + linked_, entries,
                     "riscv64-unknown-elf-size", folder_);
  }

 private:
  // Named here, it is read after the symbols that size the memory. As a default it would come before them.
  static constexpr const char* kScript = "-Tpicolibc.ld";
  static constexpr int64_t kFirstAddress = 0x80000000;
  static constexpr int64_t kBankBytes = 128 << 20;  // One for the image, and one for the buffers.
  static constexpr int64_t kStackBytes = 128 << 10;

  std::filesystem::path folder_;
  Command cc_;
  std::string shown_;
  Command linked_;
};

}  // namespace

std::unique_ptr<Toolchain> MakeRiscvToolchain(const Target& target, const Command& cc, const Command& link,
                                              const std::filesystem::path& folder) {
  return std::make_unique<RiscvToolchain>(target, cc, link, folder);
}

}  // namespace onnxcc
