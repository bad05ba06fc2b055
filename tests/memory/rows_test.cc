#include "memory/rows.h"

#include <gtest/gtest.h>

namespace onnxcc {
namespace {

// Two layers with bands of one row. The second reads three rows of the first, which has six of 16 bytes.
class TwoStageChain : public testing::Test {
 protected:
  static constexpr int64_t kRowBytes = 16;

  const std::vector<RowRange> windows_ = {{0, 3}, {1, 4}, {2, 5}, {3, 6}};
  const RowChain chain_{
      .stages = {{.bands = 6, .height = 1, .rows = 6, .inner = true},
                 {.bands = 4, .height = 1, .rows = 4, .inner = false, .reads = {{0, windows_}}}},
      .row_bytes = {kRowBytes, kRowBytes}};
};

TEST_F(TwoStageChain, KeepsOnlyTheRowsOfOneWindow) {
  const RowOrder order = OrderRows(chain_);
  EXPECT_EQ(order.stages, (std::vector{0, 0, 0, 1, 0, 1, 0, 1, 0, 1}));
  EXPECT_EQ(order.tight_bytes, 3 * kRowBytes);
}

TEST_F(TwoStageChain, EachBandFindsItsRowsSideBySide) {
  const RowOrder order = OrderRows(chain_);
  for (const RowPacking packing : {RowPacking::kTight, RowPacking::kSeparate}) {
    // The number of the row that lies in each slot of the workspace.
    std::vector<int64_t> slots(order.WorkspaceBytes(packing) / kRowBytes);
    for (const RowStep& step : PlaceRows(chain_, order, packing)) {
      for (const auto& [to, from, bytes] : step.moves) {
        const std::vector<int64_t> before = slots;
        for (int64_t k = 0; k < bytes; k += kRowBytes)
          slots.at((to + k) / kRowBytes) = before.at((from + k) / kRowBytes);
      }
      if (step.stage == 0) {
        slots.at(step.output / kRowBytes) = step.band;
        continue;
      }
      for (int64_t k = 0; k < 3; ++k) EXPECT_EQ(slots.at(step.inputs[0] / kRowBytes + k), step.band + k);
    }
  }
}

}  // namespace
}  // namespace onnxcc
