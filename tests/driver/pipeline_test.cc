#include "driver/pipeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "ir/text.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr std::string_view kTwoMaps = R"(graph (%x: f32[8]) {
  %a: f32[8] = exp(%x[i0])
  %y: f32[8] = -%a[i0]
  return %y
})";

Graph Optimized(const PassRunner& runner) {
  Strings notes;
  return Optimize(Parse(kTwoMaps), FindTarget("generic"), {}, runner, notes);
}

Strings PassesAtLevel(int level) {
  Strings names;
  Optimized({.level = level, .on_step = [&](std::string_view name) { names.emplace_back(name); }});
  return names;
}

TEST(Pipeline, EachLevelAddsPasses) {
  EXPECT_EQ(Join(PassesAtLevel(0), " "), "weights16 activations16");
  EXPECT_EQ(Join(PassesAtLevel(1), " "),
            "fold regions fold common fuse positions fold quantize weights16 views fuse fold activations16");
}

TEST(Pipeline, EveryPassThatRunsHasOneName) {
  const Strings names = PassNames();
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
  for (const std::string& pass : PassesAtLevel(2)) EXPECT_THAT(names, testing::Contains(pass));
  EXPECT_EQ(PrintableSteps().front(), "import");
  EXPECT_EQ(PrintableSteps().back(), "lower");
}

TEST(Pipeline, ADisabledPassIsSkippedEachTime) {
  EXPECT_EQ(Print(Optimized({})),
            Print(Parse("graph (%x: f32[8]) { %y: f32[8] = -exp(%x[i0])  return %y }")));
  EXPECT_EQ(Print(Optimized({.disabled = {"fuse"}})), Print(Parse(kTwoMaps)));
}

}  // namespace
}  // namespace onnxcc
