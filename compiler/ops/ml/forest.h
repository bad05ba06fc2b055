// Decision trees as tables that are walked with integers, with nothing rounded.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ops/operator.h"

namespace onnxcc {

struct Forest {
  // The first seven are in the order in which TreeEnsemble numbers them.
  enum class Test : uint8_t { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kUnequal, kMember, kLeaf };
  struct Node {
    Test test = Test::kLeaf;
    int64_t feature = 0;
    Floats values;  // The threshold, or the members.
    int64_t if_true = 0;
    int64_t if_false = 0;
    bool nan_is_true = false;
    std::vector<std::pair<int64_t, double>> votes;  // Of a leaf: targets and weights.
  };

  std::vector<Node> nodes;
  Ints roots;
  int64_t targets = 1;
  Reducer reducer = Reducer::kSum;
};

// [rows, targets]: the votes of the leaves that each row of `x` reaches, reduced; zero where there is none.
// `x` is an f32 or f64 matrix. Refuses positions that are out of range, and cycles.
Value Predict(const Forest& forest, Value x);

}  // namespace onnxcc
