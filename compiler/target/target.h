// What each instruction set and core offers, as data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dtype.h"
#include "target/costs.h"

namespace onnxcc {

// An instruction that adds products of activations and weights to each of `lanes` i32 sums. With several
// lanes, each takes a word of weights for a group of taps. The instruction then runs once for each word of
// that group's activations.
struct Dot {
  std::string_view name;  // In tuning files, and of its function in the runtime.
  int lanes;
  int depth;  // The taps of a group.
  DType activation;
  // Or kU4, in a word whose low nibbles are the first four taps. With one lane it may be kI4: the low nibbles
  // then hold the first half of a group, or for a dual MAC the even one of two columns.
  DType weight = DType::kI8;
  // For one instruction:
  double activation_cost = 1;
  double weight_cost = 1;
  double cost = 1;
  int registers = 0;  // For the sums, where they are not the operands' registers.
  // It is made of scalar instructions that each multiply two pairs of 16-bit numbers. Of the fields above,
  // only the name, the shape and the types count then. See analysis/dual_mac.h.
  bool dual_mac = false;
  bool wide_data_only = false;  // Bytes have a faster instruction, so they are never widened for this one.

  // Pairs of 16-bit numbers meet the even or the odd bytes of the weights, so a panel must interleave them.
  bool ReordersData() const { return lanes > 1 && activation == DType::kI16; }
  int InstructionsPerGroup() const { return lanes == 1 ? 1 : depth * Bits(activation) / 32; }
};

// One vector width. Costs are in cycles, and the arithmetic is a multiply-add.
struct VectorUnit {
  int lanes;  // Of 32 bits; 1 for scalar code.
  int registers;
  double arithmetic_cost;
  double load_cost;
};

// What is left of an instruction set on a core, or under flags, that offer only a part of it.
struct Subset {
  std::vector<std::string_view> headers;  // The last few of the target's.
  std::string_view feature_test;
  std::string_view note;  // What the user is told. It follows the name of the C compiler.
};

// How the lanes of vectors can be rearranged.
enum class Shuffles : uint8_t {
  kNone,
  kZips,      // Two vectors can be interleaved and taken apart, which also gives lanes of 64 bits.
  kPermutes,  // Beside that, a vector can be put in any order.
};

// The extensions that a variant of an x86 target needs, as lists with commas.
struct Extensions {
  std::string_view enabled;  // For the C compiler.
  std::string_view asked;    // Of the processor, when the code runs.
};

enum class BoardKind : uint8_t { kNone, kCortexM, kRiscv, kAvr };

struct Target {
  std::string_view name;
  std::vector<std::string_view> headers;  // In runtime/, the most specific first.
  std::string_view feature_test;          // The preprocessor condition under which they compile.
  std::vector<Subset> subsets;            // Tried in order where that fails, and before plain C.
  std::string_view c_flags;               // What the user passes to the C compiler beside -O2.
  BoardKind board = BoardKind::kNone;     // The emulated one on which the code is tested.
  std::string_view board_compiler;        // What builds for that.
  std::string_view wasi_compiler;         // What builds a program for Node, if the target is WebAssembly.
  bool runs_here = false;                 // On this machine. `host` is the last target that does.
  std::vector<VectorUnit> units;          // Widest first; the last is scalar.
  VectorUnit integers{1, 12, 0.5, 0.5};   // What scalar code uses for integers, in place of the last unit.
  Shuffles shuffles = Shuffles::kNone;
  std::vector<Dot> dots;
  Costs costs;
  CodeStyle style;
  int64_t l1_bytes = 0;  // Zero without a data cache.
  int64_t l2_bytes = 0;
  Interval displacements;  // The bytes that a load reaches from its pointer.
  Interval float_displacements = displacements;
  int alignment = 16;
  bool little_endian = true;  // Whether the output may assume it.
  int address_bits = 64;
  bool separate_flash = false;         // Whether it takes other loads than RAM does.
  bool has_doubles = true;             // Otherwise `double` is a `float`.
  bool slow_subnormals = false;        // Whether arithmetic on subnormal floats takes many times as long.
  bool converts_f16 = false;           // Whether one instruction widens a vector of f16.
  std::string_view loop = "for";       // Or a macro of its headers that starts a loop.
  DType activation_type = DType::kI8;  // The 8-bit type that `dots` prefer.

  // The instruction sets among which the generated code chooses when it runs, the fastest first. The plan is
  // made for the first, and every kernel is built for each. The last needs no extension.
  std::vector<Target> variants;
  Extensions extensions;

  // The unit that does scalar arithmetic in `type`.
  const VectorUnit& ScalarUnit(DType type) const { return IsFloat(type) ? units.back() : integers; }

  // Only a buffer of several vectors is worth aligning for them.
  int AlignmentFor(int64_t bytes, DType type) const {
    return bytes >= int64_t{4} * alignment ? alignment : std::max(Bits(type) / 8, 4);
  }
};

// Resolves "host" too. Refuses an unknown name.
const Target& FindTarget(std::string_view name);
const std::vector<Target>& AllTargets();
// The target itself, or the first of its variants. The others adapt to that one's schedules.
inline const Target& ScheduledTarget(const Target& target) {
  return target.variants.empty() ? target : target.variants[0];
}

}  // namespace onnxcc
