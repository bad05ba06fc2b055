#include "ops/item_list.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/builder.h"
#include "support/error.h"

namespace onnxcc {
namespace {

Values TensorsIn(const ItemList& list) {
  Values tensors;
  for (const Datum& item : list.ToVector()) tensors.push_back(item.tensor);
  return tensors;
}

TEST(ItemList, EditsAgreeWithAVectorAndLeaveOlderListsAlone) {
  const GraphBuilder builder;
  std::mt19937 random;
  std::vector<std::pair<ItemList, Values>> versions = {{ItemList(std::vector<Datum>()), {}}};
  for (int edit = 0; edit < 600; ++edit) {
    auto [list, expected] = versions.back();
    const int64_t size = std::ssize(expected);
    if (size > 0 && random() % 4 == 0) {
      const auto position = static_cast<int64_t>(random() % size);
      list = list.Erased(position);
      expected.erase(expected.begin() + position);
    } else {
      const Ints positions = {0, size, static_cast<int64_t>(random() % (size + 1))};
      const int64_t position = positions[edit / 200];
      const Value item = Parameter({DType::kF32, {2}});
      list = list.Inserted(position, item);
      expected.insert(expected.begin() + position, item);
    }
    versions.emplace_back(list, expected);
  }
  for (const auto& [list, expected] : versions) {
    ASSERT_EQ(list.size(), std::ssize(expected));
    ASSERT_EQ(TensorsIn(list), expected);
    for (int64_t k = 0; k < list.size(); ++k) ASSERT_EQ(list.At(k).tensor, expected[k]);
  }
}

TEST(ItemList, TheFormOfAnElementFollowsTheEdits) {
  const GraphBuilder builder;
  const Value pair = Parameter({DType::kF32, {2}});
  const ItemList mixed = ItemList(std::vector<Datum>(5, pair)).Inserted(3, Parameter({DType::kF32, {7}}));
  EXPECT_EQ(mixed.element().Text(), "f32[<=7]");
  EXPECT_EQ(mixed.Erased(3).element().Text(), "f32[2]");
  EXPECT_THROW(mixed.Inserted(0, Parameter({DType::kI32, {2}})), Error);
}

}  // namespace
}  // namespace onnxcc
