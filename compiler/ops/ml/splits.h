// A forest in which every test is one operation on integers, so that no core needs floats to walk it.
//
// A key is an integer that is worked out once for each sample. The key of a column sorts as the column does,
// with NaN on top, and its splits ask `key <= word`. The key of up to 31 categories has the bit of the one
// that the column holds, and its splits ask `key & word == 0`.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ops/ml/forest.h"

namespace onnxcc {

inline constexpr int kCategoriesInKey = 31;

struct SplitKey {
  enum Kind : uint8_t { kColumn, kNegatedColumn, kCategories };
  Kind kind = kColumn;
  int64_t column = 0;
  int64_t part = 0;  // Which 31 of the column's categories.
  auto operator<=>(const SplitKey&) const = default;
};

// Split k is the number k, and leaf k is the negative number ~k.
using Subtree = int64_t;
inline bool IsLeaf(Subtree subtree) { return subtree < 0; }

struct Split {
  SplitKey key;
  int64_t word = 0;
  Subtree passed = 0;
  Subtree failed = 0;
  auto operator<=>(const Split&) const = default;
};

// Equal leaves and equal subtrees are there once, and a split comes after its children.
struct Splits {
  std::vector<Split> splits;
  std::vector<Subtree> roots;
  int64_t depth = 0;
  // Boosted trees vote for one target each. They are then grouped by it, with as many roots for each, and a
  // leaf is one weight. Otherwise it has one for each target.
  bool grouped = false;
  std::vector<Floats> leaves;
  std::map<int64_t, Ints> categories;  // By column, as CategoryBits() gives them.
};

// Refuses positions that are out of range, and cycles.
Splits SplitsOf(const Forest& forest, DType type);

// The weight of a leaf that gives a target none.
double NoVote(Reducer reducer);

// These take the bits of an f32 or f64, as a signed integer.
Expr ColumnKey(const Expr& bits);
Expr CategoryBits(const Expr& bits);  // The same for equal numbers, and for all NaNs.
DType BitsType(DType type);
Expr Unsigned(const Expr& key);  // As keys and words are compared.

}  // namespace onnxcc
