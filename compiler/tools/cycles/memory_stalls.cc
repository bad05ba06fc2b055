#include "tools/cycles/memory_stalls.h"

#include <algorithm>

namespace onnxcc::thumb {

MemoryStalls::Known MemoryStalls::ValueOf(int number, const Instruction& instruction) const {
  if (number == kProgramCounter) return (instruction.address + 4) & ~3U;
  return number < kCoreRegisters ? registers_[number] : Known();
}

// The value that arithmetic gives, if its operands are known. In `add r0, r1` the result is an operand too.
MemoryStalls::Known MemoryStalls::Result(const Instruction& instruction) const {
  const std::vector<int>& registers = instruction.registers;
  const int named = static_cast<int>(registers.size());
  const auto operand = [&](int k) { return ValueOf(registers[std::max(k, 0)], instruction); };
  if (instruction.kind == Kind::kMultiplyAdd || instruction.kind == Kind::kMultiplySubtract) {
    const Known a = operand(1);
    const Known b = operand(2);
    const Known c = operand(3);
    if (!a || !b || !c) return {};
    return instruction.kind == Kind::kMultiplyAdd ? *c + *a * *b : *c - *a * *b;
  }
  const Known last = instruction.immediate ? instruction.immediate : operand(named - 1);
  if (!last || !instruction.shift) return {};
  const uint32_t second = *last << *instruction.shift;
  if (instruction.kind == Kind::kMove) return second;
  const Known first = operand(named - (instruction.immediate ? 1 : 2));
  if (!first) return {};
  switch (instruction.kind) {
    case Kind::kMoveTop:
      return second << 16 | (*first & 0xFFFF);
    case Kind::kAdd:
      return *first + second;
    case Kind::kSubtract:
      return *first - second;
    case Kind::kShiftLeft:
      return second < 32 ? *first << second : 0;
    case Kind::kMultiply:
      return *first * second;
    default:
      return {};
  }
}

bool MemoryStalls::InFlash(uint32_t address, int width) const {
  return size_t{address - image_.origin} + width <= image_.bytes.size();
}

MemoryStalls::Known MemoryStalls::Load(uint32_t address, const Instruction& instruction) const {
  if (!InFlash(address, instruction.width)) {
    const auto found =
        instruction.base == kStackPointer && instruction.width == 4 ? stack_.find(address) : stack_.end();
    return found == stack_.end() ? Known() : found->second;
  }
  uint32_t value = 0;
  for (int k = instruction.width; k-- > 0;)
    value = value << 8 | static_cast<uint8_t>(image_.bytes[address - image_.origin + k]);
  const uint32_t sign = instruction.sign_extends ? 1U << (8 * instruction.width - 1) : 0;
  return (value ^ sign) - sign;
}

bool MemoryStalls::Misses(uint32_t address) {
  const uint32_t number = address / flash_.line_bytes;
  auto line = std::ranges::find(lines_, number, &Line::number);
  if (line == lines_.end()) {
    if (std::ssize(lines_) == flash_.lines) lines_.erase(lines_.begin());
    line = lines_.insert(lines_.end(), {number, 0});
  }
  const uint32_t word = 1U << (address % flash_.line_bytes / flash_.word_bytes);
  const bool missing = (line->filled_words & word) == 0;
  line->filled_words |= word;
  std::rotate(line, line + 1, lines_.end());
  return missing;
}

MemoryStalls::Stalls MemoryStalls::Access(const Instruction& instruction) {
  const Known base = ValueOf(instruction.base.value(), instruction);
  const Known index = instruction.index ? ValueOf(*instruction.index, instruction) : 0;
  uint32_t offset = instruction.immediate.value_or(0) + (index.value_or(0) << instruction.shift.value_or(0));
  if (instruction.kind == Kind::kLoadMultiple || instruction.kind == Kind::kStoreMultiple)
    offset = static_cast<uint32_t>(instruction.registers.size()) * (instruction.descends ? -4U : 4U);
  const bool from_base = !instruction.descends && (instruction.writeback == Writeback::kAfter ||
                                                   (!instruction.immediate && !instruction.index));
  uint32_t address = base.value_or(0) + (from_base ? 0 : offset);
  const bool exact = base && index && !instruction.conditional;

  Stalls stalls;
  // A word at an odd address takes three transfers, and any other unaligned access two.
  if (exact && address % instruction.width != 0)
    stalls.unaligned_cycles = instruction.width == 4 && address % 2 == 1 ? 2 : 1;
  for (const int number : instruction.registers) {
    if (instruction.Loads()) {
      if (base && InFlash(address, instruction.width)) stalls.misses += Misses(address);
      if (number < kCoreRegisters) registers_[number] = exact ? Load(address, instruction) : Known();
    } else if (instruction.base == kStackPointer && base) {
      stack_[address & ~3U] = exact && instruction.width == 4 ? ValueOf(number, instruction) : Known();
    }
    address += 4;
  }
  if (instruction.writeback != Writeback::kNever)
    registers_[*instruction.base] = exact ? *base + offset : Known();
  return stalls;
}

MemoryStalls::Stalls MemoryStalls::Execute(const Instruction& instruction) {
  if (instruction.base) return Access(instruction);
  if (instruction.written == 0) return {};
  const Known result = instruction.conditional ? Known() : Result(instruction);
  for (const int number : instruction.registers) {
    if (number < kCoreRegisters && (instruction.written >> number & 1) != 0) registers_[number] = result;
  }
  return {};
}

}  // namespace onnxcc::thumb
