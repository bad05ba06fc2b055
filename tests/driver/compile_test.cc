#include "driver/compile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/text.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using testing::HasSubstr;
using testing::Not;

// The inputs are named x0, x1 and so on, and the outputs y0, y1 and so on.
Model ModelFrom(std::string_view text) {
  Model model{.graph = Parse(text)};
  for (size_t k = 0; k < model.graph.parameters.size(); ++k) model.inputs.push_back({Cat("x", k)});
  for (size_t k = 0; k < model.graph.results.size(); ++k) model.outputs.push_back({Cat("y", k)});
  return model;
}

CompileOptions OptionsFor(const char* target) { return {.name = "net", .target = target}; }

std::optional<Fault> FaultOf(std::string_view text, const CompileOptions& options) {
  try {
    Compile(ModelFrom(text), options);
    return std::nullopt;
  } catch (const Error& error) {
    return error.fault();
  }
}

// The sum reads every element of %e for each of its own, so %e needs a buffer of 12 bytes.
constexpr std::string_view kTwoKernels = R"(graph (%x: f32[3]) {
  %w: f32[2, 3] = constant {1.0, 2.0, 3.0, 4.0, 5.0, 6.0}
  %e: f32[3] = exp(%x[i0]) from Exp "grow"
  %y: f32[2] = reduce sum [3] %e[i1] * %w[i0, i1] from MatMul "mix"
  return %y
})";

constexpr std::string_view kDoubles = "graph (%x: f64[4]) { %y: f64[4] = %x[i0] * %x[i0]  return %y }";

TEST(Compile, AKernelIsAFunctionUnderItsNodesAndShapes) {
  const std::string source = Compile(ModelFrom(R"(graph (%x: f32[100]) {
    %y: f32[100] = -%x[i0] from Neg "flip"
    return %y
  })"),
                                     OptionsFor("cortex-m0"))
                                 .source.Whole();
  EXPECT_THAT(source, HasSubstr(R"(
/* Neg 'flip' */
/* f32[100] -> f32[100] */
KERNEL void kernel0_neg(float *out, const float *x0) {
)"));
  EXPECT_THAT(source, HasSubstr(R"(
int net_run(void *arena, const float *in_x0, float *out_y0) {
  (void)arena;
  NET_KERNEL_BEGIN(0);
  /* Neg 'flip' */
  kernel0_neg(out_y0, in_x0);
  NET_KERNEL_END(0);
  return 0;
}
)"));
}

TEST(Compile, TheReportCountsWorkAndMemory) {
  const Compiled compiled = Compile(ModelFrom(kTwoKernels), OptionsFor("cortex-m0"));
  const Report& report = compiled.report;
  EXPECT_EQ(report.macs, 6);
  EXPECT_EQ(report.weight_bytes, 24);
  ASSERT_EQ(report.kernels.size(), 2);
  EXPECT_EQ(report.kernels[0].function, "kernel0_exp");
  EXPECT_EQ(report.kernels[1].function, "kernel1_matmul");
  EXPECT_EQ(report.kernels[1].weight_bytes, 24);
  ASSERT_EQ(report.buffers.size(), 1);
  EXPECT_EQ(report.buffers[0].bytes, 12);
  EXPECT_THAT(compiled.header, HasSubstr(Cat("#define NET_ARENA_BYTES ", report.arena_bytes, "\n")));
}

TEST(Compile, OnlyAMicrocontrollerGetsAnEstimateOfCycles) {
  EXPECT_GT(Compile(ModelFrom(kTwoKernels), OptionsFor("cortex-m4")).report.estimated_cycles, 0);
  EXPECT_EQ(Compile(ModelFrom(kTwoKernels), OptionsFor("x86-avx2")).report.estimated_cycles, std::nullopt);
}

TEST(Compile, WeightsInAFileLeaveTheSource) {
  CompileOptions options = OptionsFor("cortex-m0");
  options.weights_in_file = true;
  const Compiled compiled = Compile(ModelFrom(kTwoKernels), options);
  EXPECT_EQ(compiled.weights.bytes, 32 + 24 + 8);
  EXPECT_THAT(compiled.header, HasSubstr("#define NET_WEIGHTS_BYTES 64\n"));
  EXPECT_THAT(compiled.source.Whole(),
              HasSubstr("  if (net_check_weights(weights, weights_bytes) != 0) return NET_ERR_WEIGHTS;\n"));
  EXPECT_THAT(compiled.source.Whole(), Not(HasSubstr("static const union")));
}

TEST(Compile, TheBindingsFollowTheSignature) {
  CompileOptions options = OptionsFor("cortex-m0");
  options.rust = options.package = true;
  const Compiled compiled = Compile(ModelFrom(kTwoKernels), options);
  EXPECT_THAT(
      compiled.files.at("net.rs"),
      HasSubstr("pub fn run(&mut self, in_x0: &[f32; 3], out_y0: &mut [f32; 2]) -> Result<(), Error> {"));
  EXPECT_THAT(compiled.package.at("examples/run_net/run_net.ino"),
              HasSubstr("const int status = net_run(&the_arena, in_x0, out_y0);"));
}

TEST(Compile, DoublesAreGuardedOrRefused) {
  EXPECT_THAT(Compile(ModelFrom(kDoubles), OptionsFor("generic")).source.Whole(),
              HasSubstr("__SIZEOF_DOUBLE__ < 8"));
  EXPECT_THAT(Compile(ModelFrom(kTwoKernels), OptionsFor("generic")).source.Whole(),
              Not(HasSubstr("__SIZEOF_DOUBLE__ < 8")));
  EXPECT_EQ(FaultOf(kDoubles, OptionsFor("avr")), Fault::kUnsupported);
}

TEST(Compile, AnObjectMustFitTheAddresses) {
  EXPECT_EQ(FaultOf("graph (%x: i8[32767]) { %y: i8[1] = %x[5]  return %y }", OptionsFor("avr")),
            std::nullopt);
  EXPECT_EQ(FaultOf("graph (%x: i8[32768]) { %y: i8[1] = %x[5]  return %y }", OptionsFor("avr")),
            Fault::kUnsupported);
}

TEST(Compile, AMissedBudgetIsRefusedOrReported) {
  CompileOptions options = OptionsFor("cortex-m0");
  options.max_flash = 8;
  EXPECT_EQ(FaultOf(kTwoKernels, options), Fault::kOverBudget);
  options.report_over_budget = true;
  EXPECT_TRUE(Compile(ModelFrom(kTwoKernels), options).over_budget.has_value());
}

TEST(Compile, ANameMustFitAnIncludeLine) {
  EXPECT_EQ(FaultOf(kTwoKernels, {.name = "a\"b", .target = "generic"}), Fault::kUsage);
  const Compiled compiled = Compile(ModelFrom(kTwoKernels), {.name = "$0 ${NAME}", .target = "generic"});
  EXPECT_THAT(compiled.source.Whole(), HasSubstr("#include \"$0 ${NAME}.h\"\n"));
}

}  // namespace
}  // namespace onnxcc
