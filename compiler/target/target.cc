#include "target/target.h"

#include "support/error.h"

namespace onnxcc {
namespace {

constexpr int64_t kKiB = 1024;
constexpr std::string_view kArmGcc = "arm-none-eabi-gcc";
constexpr std::string_view kHasDsp =
    "defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__ARMEL__) && defined(__GNUC__)";

// The cores of PCs and phones, which overlap loads with arithmetic and have caches.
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

// The figures of the Cortex-M0, M3 and M4 are those of Arm's technical reference manuals. A taken branch
// takes three cycles, so a loop with a counter and two pointers takes six for each trip.
constexpr Costs kCortexM0Costs{.loop_step = 2.5,
                               .packed_loop_step = 5,
                               .mul_high = 30,
                               .tile = 25,
                               .call = 80,
                               .moved_byte = 3,
                               .float_code_bytes = 10};

// The flash is that of an STM32L4R5 at 120 MHz, whose cache is the usual one of that family. Its two factors
// reproduce nine published MLPerf Tiny results on that chip within 3%.
constexpr Costs kCortexM4Costs{.loop_step = 1,
                               .packed_loop_step = 1,
                               .load_run = 1,
                               .spill = 3,
                               .float_divide = 16,
                               .tile = 18,
                               .im2col_word = 0.9,
                               .im2col_element = 3.2,
                               .im2col_row = 10,
                               .padding_byte = 3,
                               .call = 70,
                               .moved_byte = 1,
                               .flash = {.miss = 7.7},
                               .staged_byte = 0.8,
                               .board_factor = 1.1,
                               .code_bytes = 4.3,
                               .float_code_bytes = 5.8};
constexpr CodeStyle kCortexM4Style{.steps_per_trip = 8,
                                   .terms_per_trip = 64,
                                   .unrolled_terms = 100,
                                   .load_order = LoadOrder::kInRuns,
                                   .splits_multiply_add = true,
                                   .map_steps_per_trip = 12};

// Arm publishes no timings for the Cortex-M7. It issues a load beside a multiplication, predicts branches,
// and has a data cache in front of its flash.
constexpr Costs kCortexM7Costs{.exposed_share = 0.3,
                               .latency = 2,
                               .loop_step = 1,
                               .packed_loop_step = 1,
                               .spill = 2,
                               .float_divide = 16,
                               .tile = 10,
                               .im2col_word = 0.5,
                               .im2col_element = 1.6,
                               .im2col_widened = 1,
                               .im2col_row = 5,
                               .padding_byte = 3,
                               .uncached_load_factor = 1.5,
                               .moved_byte = 0.5,
                               .code_bytes = 4.3,
                               .float_code_bytes = 5.8};
constexpr CodeStyle kCortexM7Style{
    .unrolled_terms = 100, .load_order = LoadOrder::kEarly, .map_steps_per_trip = 12};

// A Helium instruction takes two cycles, but a load and a multiplication overlap, and loops are free. So in
// code that mixes them each instruction adds about one cycle, which is what Costs has by default.
constexpr Costs kCortexM55Costs;

// Armv7E-M's `smlad`, on bytes that are read in place or on activations that were widened beforehand.
std::vector<Dot> DualMacs() {
  const auto dual_mac = [](std::string_view name, DType activation) {
    return Dot{.name = name, .lanes = 1, .depth = 4, .activation = activation, .dual_mac = true};
  };
  return {dual_mac("dot_u8x4", DType::kU8), dual_mac("dot_i8x4", DType::kI8),
          dual_mac("dot_i16x4", DType::kI16)};
}

Target CortexM3() {
  return {.name = "cortex-m3",
          .headers = {"armv7m.h"},
          .feature_test = "defined(__thumb2__) && defined(__GNUC__)",
          .c_flags = "-mthumb -mcpu=cortex-m3",
          .board_compiler = kArmGcc,
          .units = {{1, 5, 65, 2}},  // Floats are computed in software.
          .integers = {1, 12, 2, 1},
          .costs = kCortexM4Costs,
          .style = kCortexM4Style,
          .displacements = {-255, 4095},
          .alignment = 8,
          .address_bits = 32,
          .activation_type = DType::kU8};
}

// The M3 with DSP instructions, a faster multiplier and a floating-point unit.
Target CortexM4() {
  Target target = CortexM3();
  target.name = "cortex-m4";
  target.headers = {"dsp.h", "armv7m.h"};
  target.feature_test = kHasDsp;
  target.c_flags = "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard";
  target.units = {{1, 27, 2, 2}};
  target.integers = {1, 12, 1, 1};
  target.dots = DualMacs();
  target.float_displacements = {-1020, 1020};
  return target;
}

Target CortexM7() {
  Target target = CortexM4();
  target.name = "cortex-m7";
  target.c_flags = "-mthumb -mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-sp-d16";
  target.units = {{1, 28, 1.5, 0.75}};
  target.integers = {1, 12, 1, 0.75};
  target.costs = kCortexM7Costs;
  target.style = kCortexM7Style;
  target.l1_bytes = 16 * kKiB;
  return target;
}

// It has the M4's instructions, a pipeline of the same depth, and no published timings of its own.
Target CortexM33() {
  Target target = CortexM4();
  target.name = "cortex-m33";
  target.c_flags = "-mthumb -mcpu=cortex-m33 -mfloat-abi=hard";
  return target;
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
       .units = {{1, 5, 190, 2}},  // Floats are computed in software.
       .integers = {1, 5, 2, 2.5},
       .costs = kCortexM0Costs,
       .style = {.steps_per_trip = 8, .load_order = LoadOrder::kAtUse},
       .displacements = {0, 31},
       .alignment = 8,
       .address_bits = 32,
       .activation_type = DType::kU8},
      CortexM3(),
      CortexM4(),
      CortexM7(),
      CortexM33(),
      {.name = "cortex-m55",
       .headers = {"helium_float.h", "helium.h", "dsp.h", "armv7m.h"},
       .feature_test = "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2) && defined(__GNUC__)",
       .subsets = {{{"helium.h", "dsp.h", "armv7m.h"},
                    "defined(__ARM_FEATURE_MVE) && defined(__GNUC__)",
                    "builds for integer Helium only, so floats are computed one at a time"},
                   {{"dsp.h", "armv7m.h"},
                    kHasDsp,
                    "does not build for Helium, so this runs the fallback of DSP instructions and plain C"}},
       .c_flags = "-mthumb -mcpu=cortex-m55 -mfloat-abi=hard",
       .board_compiler = "clang",
       .units = {{4, 8, 1, 1}, {1, 24, 1, 1}},
       .integers = {1, 12, 1, 1},
       .dots =
           {{.name = "dot_across_i8x16", .lanes = 1, .depth = 16, .activation = DType::kI8, .registers = 6}},
       .costs = kCortexM55Costs,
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
