// The cycles that accesses to memory take beyond the timing tables: misses of the cache in front of the
// flash, and addresses that are not aligned.
//
// A trace gives the registers only as each block of instructions starts. So addresses are followed through
// the block by constant propagation, with what is known of the stack and all of the flash. An address that
// depends on the model's data is taken for its base register, or else for one in RAM.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <string>

#include "target/costs.h"
#include "tools/cycles/instruction.h"

namespace onnxcc::thumb {

struct FlashImage {
  uint32_t origin = 0;
  std::string bytes;
};

class MemoryStalls {
 public:
  MemoryStalls(FlashImage image, const Flash& flash) : image_(std::move(image)), flash_(flash) {}

  void SetRegister(int number, uint32_t value) { registers_[number] = value; }

  struct Stalls {
    int misses = 0;
    int unaligned_cycles = 0;
  };
  Stalls Execute(const Instruction& instruction);

 private:
  using Known = std::optional<uint32_t>;

  struct Line {
    uint32_t number;
    uint32_t filled_words;  // A bit for each.
  };

  Known ValueOf(int number, const Instruction& instruction) const;
  Known Result(const Instruction& instruction) const;
  Stalls Access(const Instruction& instruction);
  bool InFlash(uint32_t address, int width) const;
  Known Load(uint32_t address, const Instruction& instruction) const;
  bool Misses(uint32_t address);

  FlashImage image_;
  Flash flash_;
  std::array<Known, kCoreRegisters> registers_;
  absl::flat_hash_map<uint32_t, Known> stack_;  // The words that were stored through the stack pointer.
  std::vector<Line> lines_;                     // The most recently used is last.
};

}  // namespace onnxcc::thumb
