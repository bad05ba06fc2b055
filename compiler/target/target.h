// What each instruction set and core offers, as data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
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
  std::string_view name;  // Tuning files and the runtime know it by this name.
  int lanes;
  int depth;  // The taps of a group.
  DType activation;
  // Weights of 4 bits share their bytes. With several lanes they are kU4, and the low nibbles of a word hold
  // the first four taps. With one lane they are kI4, and the low nibbles hold the first half of a group, or
  // for a dual MAC the even one of two columns.
  DType weight = DType::kI8;
  // The cycles for loading each operand of one instruction, and for the instruction itself.
  double activation_cost = 1;
  double weight_cost = 1;
  double cost = 1;
  // How many registers can hold sums, if those are not the registers that hold the operands.
  std::optional<int> sum_registers;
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
  int lanes;  // Each has 32 bits. Scalar code has one.
  int registers;
  double arithmetic_cost;
  double load_cost;
};

// What is left of an instruction set on a core, or under flags, that offer only a part of it.
struct Subset {
  std::vector<std::string_view> headers;  // A suffix of Target::headers.
  std::string_view feature_test;
  std::string_view note;  // What the user is told. It follows the name of the C compiler.
};

// How the lanes of vectors can be rearranged.
enum class Shuffles : uint8_t {
  kNone,
  kZips,      // Two vectors can be interleaved and taken apart, which also gives lanes of 64 bits.
  kPermutes,  // Beside that, a vector can be put in any order.
};

// The extensions that a variant of an x86 target needs. Each list has commas between its names.
struct Extensions {
  std::string_view enabled;  // The C compiler may use these.
  std::string_view asked;    // The generated code asks the processor for these.
};

enum class BoardKind : uint8_t { kCortexM, kRiscv, kAvr };

// The emulated board on which the code of a microcontroller is tested.
struct EmulatedBoard {
  BoardKind kind;
  std::string_view compiler;  // The C compiler, unless the user names another.
};

struct Target {
  std::string_view name;

  // How its code is built and run.
  std::vector<std::string_view> headers;  // Its headers in runtime/, the most specific first.
  std::string_view feature_test;          // The preprocessor condition under which the headers compile.
  std::vector<Subset> subsets;            // Where the test fails, these are tried in order, and then plain C.
  std::string_view c_flags;               // What the user passes to the C compiler beside -O2.
  std::optional<EmulatedBoard> board;     // Only microcontrollers have one.
  std::string_view wasi_compiler;         // What builds a program for Node, if the target is WebAssembly.
  bool runs_here = false;  // Whether this machine runs it. `host` is the last target that does.

  // Its arithmetic.
  std::vector<VectorUnit> units;  // The widest is first, and the last is scalar.
  // What scalar code uses for integers, in place of the last unit.
  VectorUnit integers{.lanes = 1, .registers = 12, .arithmetic_cost = 0.5, .load_cost = 0.5};
  Shuffles shuffles = Shuffles::kNone;
  std::vector<Dot> dots;
  Costs costs;
  CodeStyle style;

  // Its memory.
  int64_t l1_bytes = 0;    // The size of the first data cache, which many microcontrollers lack.
  int64_t l2_bytes = 0;    // The size of the second, which they all lack.
  Interval displacements;  // The bytes that a load reaches from its pointer. Left out where they are ample.
  Interval float_displacements = displacements;
  int alignment = 16;
  bool little_endian = true;  // Whether the output may assume it.
  int address_bits = 64;
  bool separate_flash = false;  // Whether reading flash takes other instructions than reading RAM.

  // Its peculiarities.
  bool has_doubles = true;             // Whether `double` is wider than `float`.
  bool slow_subnormals = false;        // Whether arithmetic on subnormal floats takes many times as long.
  bool converts_f16 = false;           // Whether one instruction widens a vector of f16.
  std::string_view loop = "for";       // What starts a loop: the keyword, or a macro of its headers.
  DType activation_type = DType::kI8;  // The 8-bit type that `dots` prefer.

  // The instruction sets among which the generated code chooses when it runs, the fastest first. The plan is
  // made for the first, and every kernel is built for each. The last needs no extension.
  std::vector<Target> variants;
  Extensions extensions;

  const VectorUnit& WidestUnit() const { return units.front(); }
  bool HasVectors() const { return WidestUnit().lanes > 1; }
  bool HasShuffles() const { return shuffles != Shuffles::kNone; }
  // This tells the cores of PCs and phones from microcontrollers.
  bool HasL2Cache() const { return l2_bytes > 0; }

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
