#include "tools/cycles/meter.h"

#include <absl/strings/str_split.h>

#include <charconv>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr std::string_view kMarkSymbol = " board_mark_";
constexpr size_t kRegisterColumns = std::string_view("R00=00000000 ").size();

// The number with which `text` starts.
uint32_t LeadingNumber(std::string_view text, int base) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

}  // namespace

CycleMeter::CycleMeter(thumb::Core core, const Costs& costs, thumb::FlashImage image,
                       std::string_view symbols, size_t kernels)
    : core_(core),
      costs_(costs),
      memory_(std::move(image), costs.flash),
      counted_{.kernels = std::vector<Cycles>(kernels)} {
  for (const std::string& line : Strings(absl::StrSplit(std::string(symbols), '\n'))) {
    if (const size_t at = line.find(kMarkSymbol); at != std::string::npos)
      marks_[LeadingNumber(line, 16) & ~1U] =
          static_cast<int>(LeadingNumber(line.substr(at + kMarkSymbol.size()), 10));
  }
}

std::string CycleMeter::LogItems() const {
  return Cat("in_asm,exec,nochain", costs_.flash.miss > 0 ? ",cpu" : "");
}

bool CycleMeter::Read(std::string_view line) {
  if (line.starts_with("Trace ")) {
    Enter(line);
  } else if (line.starts_with('R') && line.size() > kRegisterColumns && line[3] == '=') {
    for (size_t at = 0; at + 4 < line.size(); at += kRegisterColumns) {
      memory_.SetRegister(static_cast<int>(LeadingNumber(line.substr(at + 1), 10)) % thumb::kCoreRegisters,
                          LeadingNumber(line.substr(at + 4), 16));
    }
  } else if (line.starts_with("0x")) {
    List(line);
  } else if (line.starts_with("Stopped execution")) {
    entered_ = nullptr;  // QEMU left the block before its first instruction, and will enter it again.
  } else if (line.starts_with("OBJD-")) {
    Fail(Fault::kTool, "this QEMU was built without a disassembler, which the estimate of cycles needs");
  } else {
    return line.empty() || line.starts_with("XPSR=") || line.starts_with("IN:") || line.starts_with("--");
  }
  return true;
}

void CycleMeter::List(std::string_view line) {
  Step step{parser_.Parse(line), 0};
  if (!listed_.empty()) step.cycles = thumb::CyclesOf(step.instruction, listed_.back().instruction, core_);
  if (const auto mark = marks_.find(step.instruction.address); mark != marks_.end()) step.mark = mark->second;
  listed_.push_back(std::move(step));
}

void CycleMeter::Enter(std::string_view line) {
  RunEntered();
  const size_t open = line.find('[');
  const std::string_view key = line.substr(open, line.find(']') - open);
  if (!listed_.empty()) blocks_.emplace(key, std::exchange(listed_, {}));
  const auto block = blocks_.find(key);
  if (block == blocks_.end()) Fail(Fault::kTool, "QEMU ran a block that it had not listed:\n  ", line);
  entered_ = &block->second;
}

void CycleMeter::RunEntered() {
  if (entered_ == nullptr) return;
  const Block& block = *std::exchange(entered_, nullptr);
  const bool follows_memory = costs_.flash.miss > 0;
  for (const Step& step : block) {
    const auto stalls = follows_memory ? memory_.Execute(step.instruction) : thumb::MemoryStalls::Stalls{};
    if (step.mark) Pass(*step.mark);
    if (step.mark || !counting_) continue;
    const int cycles =
        stalls.unaligned_cycles +
        (&step == block.data() ? thumb::CyclesOf(step.instruction, *last_, core_) : step.cycles);
    const auto add_to = [&](Cycles& sum) {
      sum.core += cycles;
      sum.board += cycles * costs_.board_factor + stalls.misses * costs_.flash.miss;
    };
    add_to(counted_.total);
    if (kernel_) add_to(counted_.kernels.at(*kernel_));
  }
  last_ = &block.back().instruction;
}

// A self-test runs the kernels too, before the start.
void CycleMeter::Pass(int mark) {
  if (mark == kStart) counted_ = {.kernels = std::vector<Cycles>(counted_.kernels.size())};
  if (mark == kFinish) finished_ = counted_;
  counting_ = mark != kFinish && mark != kPause;
  kernel_ = mark >= kFirstKernel ? std::optional(mark - kFirstKernel) : std::nullopt;
}

RunCycles CycleMeter::Finish() {
  RunEntered();
  if (!finished_) Fail(Fault::kTool, "QEMU's log does not hold a whole run of the model");
  return *finished_;
}

}  // namespace onnxcc
