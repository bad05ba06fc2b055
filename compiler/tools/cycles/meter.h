// Estimates the cycles of a run on a Cortex-M from QEMU's log of it. QEMU lists each block of instructions
// once, when it translates it, and then prints a line each time that it enters the block:
//
//   IN: kernel3_conv
//   0x000006f8:  6819       ldr      r1, [r3]
//   0x000006fa:  d1fd       bne      #0x6f8
//   Trace 0: 0x7feb30000100 [00800408/000006f8/00000110/ff000200] kernel3_conv
//   R00=00000000 R01=00000000 R02=00000000 R03=00000000
//
// The last kind of line gives the registers on entry, and is needed only where flash is slower than RAM.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/cycles/memory_stalls.h"
#include "tools/cycles/timing.h"

namespace onnxcc {

struct Cycles {
  double core = 0;   // By the timing tables alone.
  double board = 0;  // With the flash and the factor of the target's costs.
};

struct RunCycles {
  Cycles total;
  std::vector<Cycles> kernels;
};

class CycleMeter {
 public:
  // `symbols` is the output of `nm`. The labels of BOARD_MARK in it say where the run and its kernels start
  // and stop.
  CycleMeter(thumb::Core core, const Costs& costs, thumb::FlashImage image, std::string_view symbols,
             size_t kernels);

  // What QEMU's option -d must ask for.
  std::string LogItems() const;
  // Returns whether the line was one of the log's.
  bool Read(std::string_view line);
  // Fault::kTool unless the log held a whole run.
  RunCycles Finish();

 private:
  // The order and the first numbers are those of runtime/board/board.h.
  enum Mark : uint8_t { kStart, kFinish, kPause, kResume, kFirstKernel };

  struct Step {
    thumb::Instruction instruction;
    int cycles;  // After the step before it in its block.
    std::optional<int> mark;
  };
  using Block = std::vector<Step>;

  void List(std::string_view line);
  void Enter(std::string_view line);
  void RunEntered();
  void Pass(int mark);

  thumb::Core core_;
  Costs costs_;
  thumb::MemoryStalls memory_;
  absl::flat_hash_map<uint32_t, int> marks_;  // By their addresses.

  thumb::Parser parser_;
  Block listed_;                                      // It belongs to the next block that is entered.
  std::map<std::string, Block, std::less<>> blocks_;  // By their addresses and the state of the core.
  const Block* entered_ = nullptr;                    // It runs once its registers have been read.
  const thumb::Instruction* last_ = nullptr;

  RunCycles counted_;
  bool counting_ = false;
  std::optional<int> kernel_;
  std::optional<RunCycles> finished_;
};

}  // namespace onnxcc
