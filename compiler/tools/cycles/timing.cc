#include "tools/cycles/timing.h"

#include <algorithm>

namespace onnxcc::thumb {
namespace {

using enum Kind;

int Words(const Instruction& instruction) { return static_cast<int>(instruction.registers.size()); }

// Nothing overlaps on a Cortex-M0. Most chips have the multiplier of one cycle.
int CyclesOnM0(const Instruction& instruction) {
  if (instruction.kind == kCall) return 2;
  return instruction.base ? 1 + Words(instruction) : 1;
}

int CyclesAlone(const Instruction& instruction, Core core) {
  switch (instruction.kind) {
    case kLoad:
    case kTableBranch:
      return 2;
    case kStore:
      return instruction.index ? 2 : 1;  // The write buffer hides the second cycle, unless there is an index.
    case kLoadPair:
    case kStorePair:
    case kLoadMultiple:
    case kStoreMultiple:
    case kFloatLoad:
    case kFloatStore:
      return 1 + Words(instruction);
    case kMultiplyAdd:
    case kMultiplySubtract:
      return core == Core::kM3 ? 2 : 1;
    case kLongMultiply:
      return core == Core::kM3 ? 4 : 1;
    case kLongMultiplyAdd:
      return core == Core::kM3 ? 5 : 1;
    case kDivide:
      return 7;
    case kFloatMove:
      return Words(instruction) > 2 ? 2 : 1;
    case kFloatMultiplyAdd:
      return 3;
    case kFloatDivide:
      return 14;
    default:
      return 1;
  }
}

// The manuals' P, from 1 to 3: longer if the target is not known until the jump executes, and if the first
// instruction there takes two fetches.
int Refill(const Instruction& jump, const Instruction& target) {
  const bool through_register = jump.kind == kBranch && !jump.immediate;
  int late = through_register ? 1 : 0;
  if (jump.base) late = 2;  // The target is loaded from memory.
  const int second_fetch = target.bytes == 4 && target.address % 4 == 2 ? 1 : 0;
  return std::min(3, 1 + late + second_fetch);
}

}  // namespace

int CyclesOf(const Instruction& instruction, const Instruction& before, Core core) {
  const bool jumped = before.end() != instruction.address;
  if (core == Core::kM0) return CyclesOnM0(instruction) + (jumped ? 2 : 0);
  const int alone = CyclesAlone(instruction, core);
  if (jumped) return alone + Refill(before, instruction);
  // It is folded into a short instruction before it.
  if (instruction.kind == kIfThen && before.bytes == 2) return 0;

  const bool awaits_address = (before.written & instruction.AddressRegisters()) != 0;
  // The address goes out while the load before it still receives its data.
  const bool single_access = instruction.kind == kLoad || instruction.kind == kStore;
  if (before.kind == kLoad && single_access && !awaits_address) return 1;
  // The result of float arithmetic is not ready for the next instruction.
  if (before.kind >= kFloatArithmetic) return alone + ((before.written & instruction.read) != 0);
  return alone + (awaits_address && !before.base);
}

}  // namespace onnxcc::thumb
