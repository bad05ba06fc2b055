#include "plan/chain.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/text.h"

namespace onnxcc {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

// A residual block and a strided layer, whose rows take 128 bytes.
class ChainTest : public ::testing::Test {
 protected:
  ChainTest() {
    for (const auto& node : graph_.nodes) {
      if (const auto stage = ChainStageOf(*node, nullptr, 1, /*needed_whole=*/false))
        stages_.push_back(*stage);
    }
    std::vector<const ChainStage*> all;
    for (const ChainStage& stage : stages_) all.push_back(&stage);
    chain_ = std::make_unique<Chain>(
        all, [](Value) { return false; }, FindTarget("generic"));
    steps_ = PlaceRows(chain_->rows, chain_->order, RowPacking::kTight);
    overlaps_ = chain_->FindOverlaps([](Value) { return true; });
    bytes_ = chain_->order.tight_bytes;
  }

  std::optional<std::string> Check() const { return CheckChain(*chain_, steps_, bytes_, overlaps_); }

  Graph graph_ = Parse(R"(graph (%x: f32[20, 32]) {
      %a: f32[20, 32] = exp(%x[i0, i1])
      %b: f32[20, 32] = reduce sum [3] %a[i0 + i2 - 1, i1]
      %c: f32[20, 32] = %a[i0, i1] + %b[i0, i1]
      %d: f32[10, 32] = reduce max [2] %c[2 * i0 + i2, i1]
      return %d })");
  std::vector<ChainStage> stages_;
  std::unique_ptr<Chain> chain_;
  std::vector<RowStep> steps_;
  Chain::Overlaps overlaps_;
  int64_t bytes_ = 0;
};

TEST_F(ChainTest, HoldsAFewRowsAndWritesOverItsInput) {
  EXPECT_EQ(Check(), std::nullopt);
  EXPECT_LE(bytes_, 5 * 128);
  ASSERT_EQ(overlaps_.size(), 1);
  EXPECT_EQ(overlaps_[0].lead, 0);
}

TEST_F(ChainTest, CheckSeesAWorkspaceThatIsTooSmall) {
  --bytes_;
  EXPECT_THAT(Check(), Optional(HasSubstr("workspace")));
}

TEST_F(ChainTest, CheckSeesEachMissingMove) {
  int moves = 0;
  for (RowStep& step : steps_) {
    if (step.moves.empty()) continue;
    const auto kept = std::exchange(step.moves, {});
    EXPECT_THAT(Check(), Optional(HasSubstr("does not find its row")));
    step.moves = kept;
    ++moves;
  }
  EXPECT_GT(moves, 0);
}

TEST_F(ChainTest, CheckSeesABandThatRunsTooSoon) {
  std::swap(steps_[1], steps_[2]);
  EXPECT_THAT(Check(), Optional(HasSubstr("before it is written")));
}

TEST_F(ChainTest, CheckSeesABandThatNeverRuns) {
  steps_.pop_back();
  EXPECT_THAT(Check(), Optional(HasSubstr("does not finish")));
}

TEST_F(ChainTest, CheckSeesAResultThatCoversUnreadRows) {
  overlaps_[0].lead = -3 * 128L;
  EXPECT_THAT(Check(), Optional(HasSubstr("covered")));
}

}  // namespace
}  // namespace onnxcc
