// The table of targets: first the microcontrollers, then the cores of PCs and phones. A target that resembles
// another starts as a copy of it.
#include "target/target.h"

#include "support/error.h"

namespace onnxcc {
namespace {

constexpr int64_t kKiB = 1024;
constexpr std::string_view kArmGcc = "arm-none-eabi-gcc";
constexpr std::string_view kHasDsp =
    "defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__ARMEL__) && defined(__GNUC__)";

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
  const auto dual_mac = [](std::string_view name, DType activation, DType weight = DType::kI8) {
    return Dot{
        .name = name, .lanes = 1, .depth = 4, .activation = activation, .weight = weight, .dual_mac = true};
  };
  return {dual_mac("dot_u8x4", DType::kU8),
          dual_mac("dot_i8x4", DType::kI8),
          dual_mac("dot_i16x4", DType::kI16),
          dual_mac("dot_u8_i4x4", DType::kU8, DType::kI4),
          dual_mac("dot_i8_i4x4", DType::kI8, DType::kI4),
          dual_mac("dot_i16_i4x4", DType::kI16, DType::kI4)};
}

// Helium's `vmladava`, which adds the products of two whole vectors to one sum.
std::vector<Dot> DotsAcrossLanes() {
  const Dot bytes{
      .name = "dot_across_i8x16", .lanes = 1, .depth = 16, .activation = DType::kI8, .sum_registers = 6};
  Dot wide = bytes;
  wide.name = "dot_across_i16x8";
  wide.depth = 8;
  wide.activation = DType::kI16;
  wide.wide_data_only = true;
  Dot nibbles = bytes;
  nibbles.depth = 32;
  nibbles.weight = DType::kI4;
  nibbles.activation_cost = nibbles.cost = 2;
  nibbles.weight_cost = 4;
  return {bytes, wide, nibbles};
}

Target CortexM0() {
  return {.name = "cortex-m0",
          .headers = {"armv6m.h"},
          .feature_test = "defined(__ARM_ARCH_6M__)",
          .c_flags = "-mthumb -mcpu=cortex-m0",
          .board = EmulatedBoard{BoardKind::kCortexM, kArmGcc},
          // Floats are computed in software.
          .units = {{.lanes = 1, .registers = 5, .arithmetic_cost = 190, .load_cost = 2}},
          .integers = {.lanes = 1, .registers = 5, .arithmetic_cost = 2, .load_cost = 2.5},
          .costs = kCortexM0Costs,
          .style = {.steps_per_trip = 8, .load_order = LoadOrder::kAtUse},
          .displacements = {0, 31},
          .alignment = 8,
          .address_bits = 32,
          .activation_type = DType::kU8};
}

Target CortexM3() {
  return {.name = "cortex-m3",
          .headers = {"armv7m.h"},
          .feature_test = "defined(__thumb2__) && defined(__GNUC__)",
          .c_flags = "-mthumb -mcpu=cortex-m3",
          .board = EmulatedBoard{BoardKind::kCortexM, kArmGcc},
          // Floats are computed in software.
          .units = {{.lanes = 1, .registers = 5, .arithmetic_cost = 65, .load_cost = 2}},
          .integers = {.lanes = 1, .registers = 12, .arithmetic_cost = 2, .load_cost = 1},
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
  target.units = {{.lanes = 1, .registers = 27, .arithmetic_cost = 2, .load_cost = 2}};
  target.integers = {.lanes = 1, .registers = 12, .arithmetic_cost = 1, .load_cost = 1};
  target.dots = DualMacs();
  target.float_displacements = {-1020, 1020};
  return target;
}

Target CortexM7() {
  Target target = CortexM4();
  target.name = "cortex-m7";
  target.c_flags = "-mthumb -mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-sp-d16";
  target.units = {{.lanes = 1, .registers = 28, .arithmetic_cost = 1.5, .load_cost = 0.75}};
  target.integers = {.lanes = 1, .registers = 12, .arithmetic_cost = 1, .load_cost = 0.75};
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

Target CortexM55() {
  return {
      .name = "cortex-m55",
      .headers = {"helium_float.h", "helium.h", "dsp.h", "armv7m.h"},
      .feature_test = "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2) && defined(__GNUC__)",
      .subsets = {{{"helium.h", "dsp.h", "armv7m.h"},
                   "defined(__ARM_FEATURE_MVE) && defined(__GNUC__)",
                   "builds for integer Helium only, so floats are computed one at a time"},
                  {{"dsp.h", "armv7m.h"},
                   kHasDsp,
                   "does not build for Helium, so this runs the fallback of DSP instructions and plain C"}},
      .c_flags = "-mthumb -mcpu=cortex-m55 -mfloat-abi=hard",
      .board = EmulatedBoard{BoardKind::kCortexM, "clang"},
      .units = {{.lanes = 4, .registers = 8, .arithmetic_cost = 1, .load_cost = 1},
                {.lanes = 1, .registers = 24, .arithmetic_cost = 1, .load_cost = 1}},
      .integers = {.lanes = 1, .registers = 12, .arithmetic_cost = 1, .load_cost = 1},
      .dots = DotsAcrossLanes(),
      .costs = kCortexM55Costs,
      .displacements = {-127, 127},
      .address_bits = 32,
      .loop = "PLAIN_FOR"};
}

// A small core such as the ESP32-C3's, where each instruction takes about a cycle. A multiply-add is two of
// them.
Target Riscv32() {
  return {
      .name = "riscv32",
      .headers = {"riscv.h"},
      .feature_test = "defined(__riscv) && __riscv_xlen == 32 && defined(__GNUC__)",
      .c_flags = "-march=rv32imc -mabi=ilp32",
      .board = EmulatedBoard{BoardKind::kRiscv, "riscv64-unknown-elf-gcc"},
      // Floats are computed in software.
      .units = {{.lanes = 1, .registers = 10, .arithmetic_cost = 130, .load_cost = 1}},
      .integers = {.lanes = 1, .registers = 22, .arithmetic_cost = 2, .load_cost = 1},
      .costs = {.loop_step = 1, .packed_loop_step = 1, .spill = 2, .tile = 18, .call = 60, .moved_byte = 1},
      .style = {.steps_per_trip = 8,
                .terms_per_trip = 64,
                .unrolled_terms = 100,
                .load_order = LoadOrder::kAtUse,
                .loop_registers = 26},
      .displacements = {-2048, 2047},
      .alignment = 8,
      .address_bits = 32,
      .activation_type = DType::kU8};
}

// Its 32 registers have 8 bits, so they hold two sums and their operands. Flash is scarcer than time.
Target Avr() {
  return {.name = "avr",
          .headers = {"avr.h"},
          .feature_test = "defined(__AVR__) && defined(__GNUC__)",
          .c_flags = "-mmcu=atmega328p",
          .board = EmulatedBoard{BoardKind::kAvr, "avr-gcc"},
          .units = {{.lanes = 1, .registers = 3, .arithmetic_cost = 280, .load_cost = 12}},
          .integers = {.lanes = 1, .registers = 4, .arithmetic_cost = 45, .load_cost = 6},
          .costs = {.loop_step = 12,
                    .packed_loop_step = 12,
                    .mul_high = 250,
                    .tile = 80,
                    .call = 150,
                    .moved_byte = 8,
                    .code_bytes = 20,
                    .float_code_bytes = 24},
          .style = {.steps_per_trip = 1,
                    .map_steps_per_trip = 1,
                    .largest_unrolled_epilogue = 0,
                    .has_fast_memcpy = true},
          .alignment = 8,
          .address_bits = 16,
          .separate_flash = true,
          .has_doubles = false};
}

// The cores of PCs and phones, which overlap loads with arithmetic and have caches.
constexpr Costs kOutOfOrderCosts{.exposed_share = 0.15,
                                 .latency = 4,
                                 .loop_step = 2,
                                 .packed_loop_step = 2,
                                 .partial_narrow_lane = 2,
                                 .transposed_element = 0.5,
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
                                     .overlapped_walks = 10,
                                     .rolled_accumulators = 12,
                                     .map_steps_per_trip = 1,
                                     .peeled_map_axes = 2,
                                     .has_fast_memcpy = true};

constexpr CodeStyle PinningLoads(CodeStyle style) {
  style.pins_shared_loads = true;
  return style;
}

// Plain C for any machine.
Target Generic() {
  return {.name = "generic",
          .runs_here = true,
          .units = {{.lanes = 1, .registers = 16, .arithmetic_cost = 0.5, .load_cost = 0.5}},
          .costs = kOutOfOrderCosts,
          .style = kOutOfOrderStyle,
          .l1_bytes = 32 * kKiB,
          .l2_bytes = 256 * kKiB,
          .little_endian = false,
          .slow_subnormals = true};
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

// `pmaddwd` and its equal in WebAssembly, which multiply pairs of 16-bit numbers.
Dot PairDot(std::string_view name, int lanes, DType weight) {
  return {.name = name,
          .lanes = lanes,
          .depth = 32 / Bits(weight),
          .activation = DType::kI16,
          .weight = weight,
          .activation_cost = 0.5,
          .weight_cost = 0.5,
          .cost = 0.7};
}

Dot ForWideData(Dot dot) {
  dot.wide_data_only = true;
  return dot;
}

// Its 16 registers of 4 lanes have no fused multiply-add, and its loads cannot broadcast.
Target X86Sse2() {
  return {.name = "x86-sse2",
          .headers = {"sse2.h", "x86.h", "simd.h"},
          .feature_test =
              "(defined(__SSE2__) && !defined(__TINYC__)) || (defined(_M_X64) && !defined(_M_ARM64EC))",
          .units = {{.lanes = 4, .registers = 15, .arithmetic_cost = 0.7, .load_cost = 0.5},
                    {.lanes = 1, .registers = 16, .arithmetic_cost = 0.7, .load_cost = 0.7}},
          .shuffles = Shuffles::kZips,
          .dots = {PairDot("dot_i16x8", 4, DType::kI8), PairDot("dot_i16x8", 4, DType::kU4)},
          .costs = kOutOfOrderCosts,
          .style = kOutOfOrderStyle,
          .l1_bytes = 32 * kKiB,
          .l2_bytes = 256 * kKiB,
          .slow_subnormals = true,
          .activation_type = DType::kU8};
}

Target X86Avx2() {
  return {
      .name = "x86-avx2",
      .headers = {"avx2.h", "x86.h", "simd.h"},
      // Microsoft's compiler has FMA with AVX2 and no macro for it. clang for Windows has the macro.
      .feature_test = "defined(__AVX2__) && (defined(__FMA__) || (defined(_MSC_VER) && !defined(__clang__)))",
      .c_flags = "-mavx2 -mfma -mf16c",
      .runs_here = X86_HAS("avx2") && X86_HAS("fma"),
      .units = {{.lanes = 8, .registers = 16, .arithmetic_cost = 0.5, .load_cost = 0.5},
                {.lanes = 1, .registers = 16, .arithmetic_cost = 0.5, .load_cost = 0.5}},
      .shuffles = Shuffles::kPermutes,
      .dots = {PairDot("dot_i16x16", 8, DType::kI8),
               {.name = "dot_u4x32",
                .lanes = 8,
                .depth = 8,
                .activation = DType::kI8,
                .weight = DType::kU4,
                .activation_cost = 0.5,
                .weight_cost = 0.5}},
      .costs = kOutOfOrderCosts,
      .style = PinningLoads(kOutOfOrderStyle),
      .l1_bytes = 32 * kKiB,
      .l2_bytes = 512 * kKiB,
      .alignment = 32,
      .slow_subnormals = true,
      .converts_f16 = true,
      .activation_type = DType::kU8};
}

Target X86Avx512() {
  return {
      .name = "x86-avx512",
      .headers = {"avx512.h", "avx2.h", "x86.h", "simd.h"},
      .feature_test =
          "defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__) && "
          "(defined(__FMA__) || (defined(_MSC_VER) && !defined(__clang__)))",
      .c_flags = "-march=skylake-avx512",
      .runs_here = X86_HAS("avx512bw") && X86_HAS("avx512vl") && X86_HAS("avx512dq"),
      .units = {{.lanes = 16, .registers = 32, .arithmetic_cost = 0.58, .load_cost = 0.58},
                {.lanes = 8, .registers = 32, .arithmetic_cost = 0.5, .load_cost = 0.5},
                {.lanes = 1, .registers = 32, .arithmetic_cost = 0.5, .load_cost = 0.5}},
      .shuffles = Shuffles::kPermutes,
      .dots = {{.name = "dot_u8x64", .lanes = 16, .depth = 4, .activation = DType::kU8},
               {.name = "dot_u4x64", .lanes = 16, .depth = 8, .activation = DType::kI8, .weight = DType::kU4},
               ForWideData(PairDot("dot_i16x32", 16, DType::kI8))},
      .costs = kOutOfOrderCosts,
      .style = kOutOfOrderStyle,
      .l1_bytes = 32 * kKiB,
      .l2_bytes = 1024 * kKiB,
      .alignment = 64,
      .slow_subnormals = true,
      .converts_f16 = true,
      .activation_type = DType::kU8};
}

// One program for every x86-64 processor. All those with AVX2 and FMA also have F16C, so the generated code
// does not ask for it, which older C compilers could not do.
Target X86() {
  const auto variant = [](Target target, Extensions extensions) {
    target.headers.insert(target.headers.begin(), "x86_variants.h");
    target.extensions = extensions;
    return target;
  };
  const Target baseline = X86Sse2();
  Target target = X86Avx512();
  target.name = "x86";
  target.headers = baseline.headers;
  target.feature_test = baseline.feature_test;
  target.c_flags = "";
  target.runs_here = false;
  target.variants = {variant(X86Avx512(), {"avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni",
                                           "avx512bw,avx512dq,avx512vl,avx512vnni"}),
                     variant(X86Avx2(), {"avx2,fma,f16c", "avx2,fma"}), baseline};
  return target;
}

Target ArmNeon() {
  const auto sdot = [](DType weight) {
    return Dot{.name = "dot_i8x16",
               .lanes = 4,
               .depth = 32 / Bits(weight),
               .activation = DType::kI8,
               .weight = weight,
               .activation_cost = 0.7,
               .weight_cost = 0.5,
               .cost = 0.5};
  };
  return {.name = "arm-neon",
          .headers = {"neon.h", "simd.h"},
          .feature_test = "defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)",
          .runs_here = kOnAarch64,
          .units = {{.lanes = 4, .registers = 32, .arithmetic_cost = 0.5, .load_cost = 0.5},
                    {.lanes = 1, .registers = 32, .arithmetic_cost = 0.5, .load_cost = 0.5}},
          .shuffles = Shuffles::kZips,
          .dots = {sdot(DType::kI8), sdot(DType::kU4)},
          .costs = kOutOfOrderCosts,
          .style = kOutOfOrderStyle,
          .l1_bytes = 32 * kKiB,
          .l2_bytes = 256 * kKiB,
          .slow_subnormals = true,
          .converts_f16 = true};
}

// The engine maps it to the machine's own vectors, of which those of x86 are the fewest. It keeps some
// registers for itself.
Target WasmSimd() {
  Target target = X86Sse2();
  target.name = "wasm-simd";
  target.headers = {"wasm.h", "simd.h"};
  target.feature_test = "defined(__wasm_simd128__)";
  target.c_flags = "-msimd128";
  target.wasi_compiler = "clang --target=wasm32-wasi";
  target.units = {{.lanes = 4, .registers = 13, .arithmetic_cost = 0.7, .load_cost = 0.5},
                  {.lanes = 1, .registers = 14, .arithmetic_cost = 0.7, .load_cost = 0.7}};
  target.style.has_fast_memcpy = false;
  target.address_bits = 32;
  return target;
}

}  // namespace

const std::vector<Target>& AllTargets() {
  static const std::vector<Target> targets = {
      Generic(),  X86Avx2(),  X86Avx512(), X86(),       ArmNeon(),   WasmSimd(), CortexM0(),
      CortexM3(), CortexM4(), CortexM7(),  CortexM33(), CortexM55(), Riscv32(),  Avr(),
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
