// One Thumb instruction, read from its disassembly as far as timing and following pointers need.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcc::thumb {

// r0 to r15 are 0 to 15, and s0 to s31 follow. A double register counts as its two halves.
inline constexpr int kStackPointer = 13;
inline constexpr int kProgramCounter = 15;
inline constexpr int kCoreRegisters = 16;
using RegisterSet = uint64_t;

enum class Kind : uint8_t {
  kOther,  // Integer arithmetic that takes one cycle and does not make pointers.
  kMove,
  kMoveTop,
  kAdd,
  kSubtract,
  kShiftLeft,
  kCompare,
  kMultiply,
  kMultiplyAdd,
  kMultiplySubtract,
  kLongMultiply,
  kLongMultiplyAdd,
  kDivide,
  kIfThen,
  kBranch,
  kCall,
  kTableBranch,
  kLoad,
  kStore,
  kLoadPair,
  kStorePair,
  kLoadMultiple,
  kStoreMultiple,
  kFloatLoad,
  kFloatStore,
  kFloatMove,
  kFloatCompare,
  kFloatArithmetic,
  kFloatMultiplyAdd,
  kFloatDivide,
};

// When an access changes its base register.
enum class Writeback : uint8_t { kNever, kBefore, kAfter };

struct Instruction {
  uint32_t address = 0;
  int bytes = 0;
  Kind kind = Kind::kOther;
  bool conditional = false;    // It lies in an IT block.
  std::vector<int> registers;  // In the order of the text, without those that form an address.
  std::optional<uint32_t> immediate;
  // How far the last register or the index is shifted left. Nothing, for any other kind of shift.
  std::optional<int> shift = 0;

  // The fields from here to `sign_extends` describe an access to memory.
  std::optional<int> base;
  std::optional<int> index;
  Writeback writeback = Writeback::kNever;
  bool descends = false;  // Several registers lie below the base.
  int width = 4;
  bool sign_extends = false;

  RegisterSet read = 0;
  RegisterSet written = 0;

  bool Loads() const;
  RegisterSet AddressRegisters() const;
  uint32_t end() const { return address + bytes; }
};

// Reads the instructions of one listing in order, since an IT changes those after it.
class Parser {
 public:
  // A line of QEMU's listing, such as "0x000006f8:  f8d2 3d88  ldr.w    r3, [r2, #0xd88]".
  Instruction Parse(std::string_view line);

 private:
  int conditional_ = 0;  // The instructions that are left of an IT block.
  std::map<std::string, Kind> kinds_;
};

}  // namespace onnxcc::thumb
