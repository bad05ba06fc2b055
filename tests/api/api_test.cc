#include "include/onnxcc/onnxcc.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace onnxcc::api {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

Result CompileDigits(const Options& options) { return Compile(MODELS "/digits_f32/model.onnx", options); }

TEST(Api, FieldsAndFlagsGiveTheSameFiles) {
  const Result typed = CompileDigits({.target = "cortex-m4",
                                      .optimize = Goal::kRam,
                                      .pools = {{"fast", 512}, {"slow", 1 << 20, 3}},
                                      .io_in_arena = true,
                                      .weights_in_file = true,
                                      .weight_type = FloatType::kF16,
                                      .backends = {OnnxBackend{{{"Gemm"}}, "npu"}}});
  const Result spelled = CompileDigits(
      {.flags = {"--target=cortex-m4", "--optimize=ram", "--pool=fast=512", "--pool=slow=1M:3", "--io=arena",
                 "--weights=file", "--weight-type=f16", "--backend=onnx,name=npu,match=Gemm"}});
  ASSERT_TRUE(typed.ok()) << typed.error;
  EXPECT_EQ(typed.source, spelled.source);
  EXPECT_EQ(typed.header, spelled.header);
  EXPECT_EQ(typed.weights, spelled.weights);
  EXPECT_EQ(typed.files.size(), 1);
}

TEST(Api, FlagsApplyOnTopOfFields) {
  const Result result = CompileDigits({.target = "cortex-m4", .flags = {"--target", "generic"}});
  EXPECT_EQ(result.summary.target, "generic");
  EXPECT_THAT(result.header,
              HasSubstr("MODEL_ARENA_BYTES " + std::to_string(result.summary.arena_bytes) + "\n"));
}

TEST(Api, AWrongFieldIsNamedByItsFlag) {
  const std::pair<Options, std::string> cases[] = {
      {{.target = "z80"}, "--target"},
      {{.dims = {{"N", Bounds{1, 0}}}}, "--dim"},
      {{.shapes = {{"image", {-1}}}}, "--shape"},
      {{.capacities = {.trips = 0}}, "--capacity"},
      {{.max_ram = -1}, "--max-ram"},
      {{.pools = {{"two words", 64}}}, "--pool"},
      {{.threads = 0}, "--threads"},
      {{.backends = {OnnxBackend{}}}, "--backend"},
      {{.passes = {.disabled = {"lower"}}}, "--disable-pass"},
  };
  for (const auto& [options, flag] : cases) {
    const Result result = CompileDigits(options);
    EXPECT_EQ(result.status, Status::kUsage) << flag;
    EXPECT_THAT(result.error, StartsWith(flag + ": "));
  }
}

TEST(Api, FailuresAreStatuses) {
  EXPECT_EQ(CompileDigits({.max_ram = 1}).status, Status::kOverBudget);
  EXPECT_EQ(Compile("missing.onnx").status, Status::kInvalid);
}

}  // namespace
}  // namespace onnxcc::api
