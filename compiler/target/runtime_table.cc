#include "target/runtime_table.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_split.h>

#include "support/error.h"

namespace onnxcc {
namespace {

// Each of the stems joined with each of the names: "i32_ i64_" and "min max" declare four functions.
struct RuntimeRow {
  RuntimeEntry::Kind kind;
  size_t parameters;
  std::string_view stems;
  std::string_view names;
  Shuffles needs = Shuffles::kNone;
};

using enum RuntimeEntry::Kind;
using enum Shuffles;

constexpr RuntimeRow kRuntimeRows[] = {
    {kType, 0, "", "index_t f32xN i32xN f64xN i64xN i8xN i16xN"},
    {kMacro, 0, "",
     "FINITE_MATH KERNEL ALIGNED IN_FLASH FROM_FLASH PLAIN_FOR AS_I8 AS_U8 AS_I16 AS_U16 AS_32"},

    // Memory.
    {kFunction, 1, "", "cursor"},
    {kFunction, 2, "", "bytes_at prefetch prefetch_near load_six_bits sign_extend"},
    {kFunction, 3, "", "copy_bytes copy_words move_bytes move_blocks fill_bytes load_bits store_six_bits"},
    {kFunction, 3, "", "copy_from_flash load_bits_from_flash"},
    {kFunction, 4, "", "store_bits"},
    {kFunction, 4, "i32_ i64_ i32xN_", "sort_least"},

    // Integers, without undefined behaviour.
    {kFunction, 1, "i32_ i64_", "abs"},
    {kFunction, 2, "i32_ i64_", "add sub mul"},
    {kFunction, 2, "i32_ i64_ u64_", "div mod min max shift_right"},
    {kFunction, 2, "index_", "div mod min max"},
    {kFunction, 2, "", "wide_index_div wide_index_mod u64_shift_left i32_mul_high"},
    {kFunction, 3, "", "i32_mul_high_add child_of"},
    {kFunction, 1, "saturate_", "i8 u8"},
    {kFunction, 2, "shift_and_saturate_", "i8 u8"},

    // Values and operations that stay where the schedule has put them.
    {kFunction, 1, "i32_", "held"},
    {kFunction, 2, "f32_unfused_", "mul add"},

    // Words as pairs of 16-bit numbers.
    {kFunction, 1, "load_", "pair unaligned_pair aligned_bytes unaligned_bytes"},
    {kFunction, 2, "", "store_pair"},
    {kFunction, 1, "even_ odd_", "i8_pair u8_pair"},
    {kFunction, 1, "low_ high_", "nibbles"},
    {kFunction, 3, "", "dual_mac"},

    // Floats, safe from -ffast-math.
    {kFunction, 2, "f32_ f64_", "eq lt le min max div pow"},
    {kFunction, 1, "f32_", "round round_small sqrt exp tanh erf"},
    {kMathLibrary, 1, "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh", " f"},
    {kMathLibrary, 1, "ceil erf exp expm1 fabs floor log log1p nearbyint sqrt", " f"},
    {kMathLibrary, 2, "fmod pow", " f"},

    // Conversions.
    {kFunction, 1, "f32_ f64_", "from_bits to_bits"},
    {kFunction, 1, "", "f16_from_f32 bf16_from_f32 u64_from_f64"},
    {kFunction, 3, "", "i32_from_f32 i64_from_f64"},
    {kFunction, 1, "f16_ bf16_ f8e4m3fn_ f8e4m3fnuz_ f8e5m2_ f8e5m2fnuz_ f8e8m0_ f6e2m3_ f6e3m2_ f4e2m1_",
     "decode encode"},

    // Vectors.
    {kFunction, 1, "f32xN_ i32xN_", "splat neg abs bitcast sum product greatest least"},
    {kFunction, 2, "f32xN_ i32xN_", "add sub mul min max eq lt le"},
    {kFunction, 3, "f32xN_ i32xN_", "select"},
    {kFunction, 1, "f32xN_", "floor ceil round sqrt exp one_plus_exp expm1 log log1p tanh erf"},
    {kFunction, 1, "f32xN_", "sin cos tan asin acos atan"},
    {kFunction, 1, "f32xN_", "load load_f16 splat_f16 held convert from_f16 from_bf16"},
    {kFunction, 2, "f32xN_", "div store"},
    {kFunction, 3, "f32xN_", "fma"},
    {kFunction, 4, "f32xN_", "convert_field"},
    {kFunction, 0, "i32xN_", "ramp"},
    {kFunction, 1, "i32xN_", "not to_f16 to_bf16 from_f32 truncate"},
    {kFunction, 2, "i32xN_", "and or xor shift_left shift_right shift_left_by shift_right_by mul_high load"},
    {kFunction, 3, "i32xN_", "fma16 saturate store"},
    {kFunction, 4, "i32xN_", "store_part"},
    {kFunction, 5, "i32xN_", "load_part gather"},
    {kFunction, 6, "i32xN_", "load_strided"},

    // Shuffles, and the lanes of 64 bits that are made with them.
    {kFunction, 2, "i32xN_", "zip_low zip_high", kZips},
    {kFunction, 4, "i32xN_", "gather_near", kPermutes},
    {kFunction, 6, "i32xN_transpose_", "8 16 32", kZips},
    {kFunction, 1, "f64xN_ i64xN_", "splat load convert", kZips},
    {kFunction, 2, "f64xN_ i64xN_", "store add sub min max eq lt le", kZips},
    {kFunction, 3, "f64xN_ i64xN_", "store_part select", kZips},
    {kFunction, 4, "f64xN_ i64xN_", "load_part", kZips},
    {kFunction, 1, "f64xN_", "neg abs sqrt exp tanh from_f32 sum product greatest least", kZips},
    {kFunction, 2, "f64xN_", "mul div", kZips},
    {kFunction, 1, "i64xN_", "neg not bitcast", kZips},
    {kFunction, 2, "i64xN_", "and", kZips},
    {kFunction, 3, "f64xN_", "fma", kZips},
    {kFunction, 1, "", "f32xN_from_f64 i32xN_from_i64 i32xN_index_from_i64", kZips},

    // Dot instructions, in the widths of Target::dots, and their operands.
    {kFunction, 3, "dot_", "u8xN u4xN i8xN i16xN across_i8xN across_i16xN"},
    {kFunction, 1, "dot_across_i8xN_", "operand low_nibbles high_nibbles"},
    {kFunction, 1, "dot_across_i16xN_", "operand weights"},
    {kFunction, 1, "i32xN_", "load_bytes", kZips},
    // Only where a dot instruction multiplies pairs of 16-bit numbers.
    {kFunction, 1, "i32xN_", "even_bytes odd_bytes", kZips},
    {kFunction, 2, "i32xN_", "interleave", kZips},
};

std::vector<RuntimeEntry> ExpandRows() {
  std::vector<RuntimeEntry> table;
  for (const RuntimeRow& row : kRuntimeRows) {
    for (const std::string& stem : Strings(absl::StrSplit(std::string(row.stems), ' '))) {
      for (const std::string& name : Strings(absl::StrSplit(std::string(row.names), ' ')))
        table.push_back({stem + name, row.kind, row.parameters, row.needs});
    }
  }
  return table;
}

}  // namespace

const std::vector<RuntimeEntry>& RuntimeTable() {
  static const std::vector<RuntimeEntry> table = ExpandRows();
  return table;
}

const RuntimeEntry* FindInRuntime(std::string_view name) {
  static const auto by_name = [] {
    absl::flat_hash_map<std::string, const RuntimeEntry*> entries;
    for (const RuntimeEntry& entry : RuntimeTable()) entries[entry.name] = &entry;
    return entries;
  }();
  const std::optional<LanePattern> vector = LanePatternOf(name);
  const auto found = by_name.find(vector ? vector->pattern : std::string(name));
  return found == by_name.end() ? nullptr : found->second;
}

void CheckRuntimeCall(std::string_view function, size_t arguments) {
  const RuntimeEntry* entry = FindInRuntime(function);
  ONNXCC_CHECK(entry && entry->kind >= kFunction, "the runtime declares no function ", function);
  ONNXCC_CHECK(entry->parameters == arguments, function, " takes ", entry->parameters, " arguments");
}

std::optional<LanePattern> LanePatternOf(std::string_view name) {
  const size_t x = name.find('x');
  if (x == std::string_view::npos) return std::nullopt;
  const std::string_view lanes = name.substr(x + 1, name.find_first_not_of("0123456789", x + 1) - x - 1);
  if (lanes.empty()) return std::nullopt;
  return LanePattern{std::string(name).replace(x + 1, lanes.size(), "N"), std::string(lanes)};
}

}  // namespace onnxcc
