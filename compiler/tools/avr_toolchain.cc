// avr-gcc, and simavr, which counts cycles. It simulates the ATmega1284P, which has the instructions and the
// timings of an Uno's chip, and the most RAM of the family.
#include <absl/strings/escaping.h>

#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/c_compiler.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

[[noreturn]] void RefuseForLackOfRam(const std::string& problem) {
  Unsupported(problem, "\n  try --optimize ram --io arena, or ", kCheckOnThisMachine);
}

class AvrToolchain final : public Toolchain {
 public:
  AvrToolchain(const Command& cc, const Command& link, std::filesystem::path folder)
      : folder_(std::move(folder)), cc_(Optimizing(cc)) {
    RequireProgram(cc[0], "gcc-avr avr-libc");
    RequireProgram("simavr", "simavr");
    std::erase_if(cc_, [](const std::string& word) { return word.starts_with("-mmcu"); });
    cc_.push_back(Cat("-mmcu=", kChip));
    linked_ = CompileLinked(cc_, link, folder_);
  }

  std::string Description() const override { return Join(cc_, " ") + ", in simavr"; }
  CostUnit Unit() const override { return CostUnit::kCountedCycles; }
  int64_t MostRequestBytes() const override { return 32 << 10; }

  void Build(const std::string& stem, int64_t ram_bytes) override {
    if (ram_bytes > kMostBufferBytes) {
      RefuseForLackOfRam(Cat("the model needs about ", ram_bytes,
                             " bytes of RAM, but the largest AVR has room for ", kMostBufferBytes));
    }
    CompileInSections(cc_, folder_, stem);
  }

  // The request is a part of the program. After a crash simavr waits for a debugger, so its time is limited.
  void Run(const std::string& stem) override {
    RunTool(cc_ + Command{"-std=gnu99", "-Wl,--gc-sections", "harness.c", "atmega.c", stem + ".o"} + linked_ +
                Command{"-lm", "-o", stem + ".elf"},
            folder_);
    std::string reply;
    std::string failure;
    const auto read = [&](std::string_view line) {
      // A line of atmega.c starts with '=' for data or '!' for a failure. simavr shows it in colour, and with
      // a dot for its end.
      const size_t mark = line.find_first_of("=!");
      if (mark == std::string_view::npos) return false;
      const std::string text(line.substr(mark + 1, line.find('.', mark) - mark - 1));
      if (line[mark] == '=') {
        reply += absl::HexStringToBytes(text);
      } else {
        failure += text;
      }
      return true;
    };
    RunTool({"timeout", "--foreground", "-v", "1800", "simavr", "-m", std::string(kChip), "-f", "16000000",
             stem + ".elf"},
            folder_, read);
    if (!failure.empty()) RefuseForLackOfRam(failure);
    WriteFile(folder_ / "reply", reply);
  }

  std::optional<Footprint> Measure(const std::string& stem,
                                   const std::vector<std::string>& entries) override {
    return LinkAlone(cc_ + Command{"-nostartfiles", stem + ".o"} + linked_, entries, "avr-size", folder_);
  }

 private:
  static constexpr std::string_view kChip = "atmega1284p";
  static constexpr int64_t kMostBufferBytes = 15 << 10;

  std::filesystem::path folder_;
  Command cc_;
  Command linked_;
};

}  // namespace

std::unique_ptr<Toolchain> MakeAvrToolchain(const Command& cc, const Command& link,
                                            const std::filesystem::path& folder) {
  return std::make_unique<AvrToolchain>(cc, link, folder);
}

}  // namespace onnxcc
