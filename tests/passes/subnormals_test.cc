#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

TEST(Subnormals, BecomeZerosWhereTheyAreBusyAndTheUserIsTold) {
  const auto with = [](int rows, std::string_view weights) {
    return Cat("graph (%x: f32[", rows, ", 3]) { %w: f32[3] = constant {", weights, "}  %y: f32[", rows,
               "] = reduce sum [3] %x[i0, i1] * %w[i1]  return %y }");
  };
  std::vector<std::string> notes;
  const auto pass = [&](const Graph& graph) { return FlushSubnormalWeights(graph, notes); };
  ExpectUnchanged(pass, with(4, "1e-40, -1e-45, 1.0"));
  ExpectUnchanged(pass, with(4096, "1.1754944e-38, 0.0, 1.0"));
  EXPECT_TRUE(notes.empty());
  ExpectPass(pass, with(4096, "1e-40, -1e-45, 1.0"), with(4096, "0.0, -0.0, 1.0"), {.relative = 1e-30});
  EXPECT_EQ(notes.size(), 1);
}

}  // namespace
}  // namespace onnxcc
