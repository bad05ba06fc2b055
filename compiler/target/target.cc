#include "target/target.h"

#include "support/error.h"

namespace onnxcc {
namespace {

constexpr int64_t kKiB = 1024;
constexpr std::string_view kArmGcc = "arm-none-eabi-gcc";
constexpr std::string_view kHasDsp = "defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__GNUC__)";

// The cores of PCs and phones, which overlap loads with arithmetic and have caches. A Cortex-M takes the
// defaults.
constexpr Costs kOutOfOrderCosts{.exposed_share = 0.15,
                                 .latency = 4,
                                 .loop_step = 2,
                                 .packed_loop_step = 2,
                                 .partial_narrow_lane = 2,
                                 .moved_byte = 0.05,
                                 .near_byte = 1.0 / 32,
                                 .far_byte = 1.0 / 8,
                                 .spilled_byte = 0.1,
                                 .near_transform = 2,
                                 .far_transform = 5,
                                 .code_bytes = 10};
constexpr CodeStyle kOutOfOrderStyle{.spare_registers = 1,
                                     .sliding_taps_held = 3,
                                     .dots_per_trip = 8,
                                     .rolled_accumulators = 12,
                                     .map_steps_per_trip = 1,
                                     .peeled_map_axes = 2,
                                     .has_fast_memcpy = true};

constexpr CodeStyle PinningLoads(CodeStyle style) {
  style.pins_shared_loads = true;
  return style;
}

// Sums of 16-bit products on the Cortex-M DSP extension. Bytes unpack in the order 0, 2, 1, 3, so weights
// are stored in that order where the activations have been widened beforehand.
Dot DualMac(std::string_view name, DType activation) {
  const bool widened = activation == DType::kI16;
  return {.name = name,
          .lanes = 1,
          .depth = 4,
          .activation = activation,
          .operand_registers = 2,
          .activation_cost = widened ? 1.6 : 3.0,
          .weight_cost = 3,
          .cost = 2,
          .weight_order = widened ? std::vector{0, 2, 1, 3} : std::vector<int>{}};
}

#if defined(__x86_64__)
#define X86_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define X86_HAS(feature) false
#endif

#if defined(__aarch64__)
constexpr bool kOnAarch64 = true;
#else
constexpr bool kOnAarch64 = false;
#endif

}  // namespace

const std::vector<Target>& AllTargets() {
  static const std::vector<Target> targets = {
      {.name = "generic",
       .runs_here = true,
       .units = {{1, 16, 0.5, 0.5}},
       .costs = kOutOfOrderCosts,
       .style = kOutOfOrderStyle,
       .l1_bytes = 32 * kKiB,
       .l2_bytes = 256 * kKiB,
       .little_endian = false,
       .slow_subnormals = true},
      {.name = "x86-avx2",
       .headers = {"avx2.h"},
       // Microsoft's compiler has FMA with AVX2 and no macro for it. clang for Windows has the macro.
       .feature_test =
           "defined(__AVX2__) && (defined(__FMA__) || (defined(_MSC_VER) && !defined(__clang__)))",
       .c_flags = "-mavx2 -mfma -mf16c",
       .runs_here = X86_HAS("avx2") && X86_HAS("fma"),
       .units = {{8, 16, 0.5, 0.5}, {1, 16, 0.5, 0.5}},
       .dots = {{.name = "dot_i16x16",
                 .lanes = 8,
                 .depth = 2,
                 .activation = DType::kI16,
                 .activation_cost = 0.5,
                 .weight_cost = 0.5,
                 .cost = 0.7}},
       .costs = kOutOfOrderCosts,
       .style = PinningLoads(kOutOfOrderStyle),
       .l1_bytes = 32 * kKiB,
       .l2_bytes = 512 * kKiB,
       .alignment = 32,
       .slow_subnormals = true,
       .activation_type = DType::kU8},
      {.name = "x86-avx512",
       .headers = {"avx512.h", "avx2.h"},
       .feature_test = "defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__) && "
                       "(defined(__FMA__) || (defined(_MSC_VER) && !defined(__clang__)))",
       .c_flags = "-march=skylake-avx512",
       .runs_here = X86_HAS("avx512bw") && X86_HAS("avx512vl") && X86_HAS("avx512dq"),
       .units = {{16, 32, 0.58, 0.58}, {8, 32, 0.5, 0.5}, {1, 32, 0.5, 0.5}},
       .dots = {{.name = "dot_u8x64", .lanes = 16, .depth = 4, .activation = DType::kU8}},
       .costs = kOutOfOrderCosts,
       .style = kOutOfOrderStyle,
       .l1_bytes = 32 * kKiB,
       .l2_bytes = 1024 * kKiB,
       .alignment = 64,
       .slow_subnormals = true,
       .activation_type = DType::kU8},
      {.name = "arm-neon",
       .headers = {"neon.h"},
       .feature_test = "defined(__aarch64__) && defined(__ARM_NEON)",
       .runs_here = kOnAarch64,
       .units = {{4, 32, 0.5, 0.5}, {1, 32, 0.5, 0.5}},
       .dots = {{.name = "dot_i8x16",
                 .lanes = 4,
                 .depth = 4,
                 .activation = DType::kI8,
                 .activation_cost = 0.7,
                 .weight_cost = 0.5,
                 .cost = 0.5}},
       .costs = kOutOfOrderCosts,
       .style = kOutOfOrderStyle,
       .l1_bytes = 32 * kKiB,
       .l2_bytes = 256 * kKiB,
       .slow_subnormals = true},
      {.name = "cortex-m0",
       .headers = {"armv6m.h"},
       .feature_test = "defined(__ARM_ARCH_6M__)",
       .c_flags = "-mthumb -mcpu=cortex-m0",
       .board_compiler = kArmGcc,
       .units = {{1, 5, 2, 1}},
       .integer_registers = 5,
       .displacements = {0, 31},
       .alignment = 8,
       .address_bits = 32,
       .activation_type = DType::kU8},
      {.name = "cortex-m4",
       .headers = {"dsp.h"},
       .feature_test = kHasDsp,
       .c_flags = "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard",
       .board_compiler = kArmGcc,
       .units = {{1, 24, 1, 1}},
       .dots = {DualMac("dot_u8x4", DType::kU8), DualMac("dot_i8x4", DType::kI8),
                DualMac("dot_i16x4", DType::kI16)},
       .displacements = {-255, 1020},
       .alignment = 8,
       .address_bits = 32,
       .activation_type = DType::kU8},
      {.name = "cortex-m55",
       .headers = {"helium_float.h", "helium.h", "dsp.h"},
       .feature_test = "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2) && defined(__GNUC__)",
       .subsets = {{{"helium.h", "dsp.h"},
                    "defined(__ARM_FEATURE_MVE) && defined(__GNUC__)",
                    "builds for integer Helium only, so floats are computed one at a time"},
                   {{"dsp.h"},
                    kHasDsp,
                    "does not build for Helium, so this runs the fallback of DSP instructions and plain C"}},
       .c_flags = "-mthumb -mcpu=cortex-m55 -mfloat-abi=hard",
       .board_compiler = "clang",
       .units = {{4, 8, 1, 1}, {1, 24, 1, 1}},
       .dots =
           {{.name = "dot_across_i8x16", .lanes = 1, .depth = 16, .activation = DType::kI8, .registers = 6}},
       .displacements = {-127, 127},
       .address_bits = 32,
       .loop = "PLAIN_FOR"},
  };
  return targets;
}

const Target& FindTarget(std::string_view name) {
  const auto found = std::find_if(AllTargets().rbegin(), AllTargets().rend(), [&](const Target& target) {
    return name == "host" ? target.runs_here : target.name == name;
  });
  if (found != AllTargets().rend()) return *found;
  Fail(Fault::kUsage, "unknown target '", name, "'; the targets are host, ",
       Join(AllTargets(), ", ", [](const Target& target) { return target.name; }));
}

}  // namespace onnxcc
