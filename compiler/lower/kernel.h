// From one node and the places of its tensors to one C function.
#pragma once

#include <vector>

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

// Where a tensor's elements are.
struct View {
  int buffer = -1;
  Expr offset = 0;  // In elements, like the strides.
  Exprs strides;
  Expr skipped = 0;  // Elements before the pointer that a kernel gets: a band needs only some rows.
  bool operator==(const View&) const = default;
};

struct LoweredKernel {
  Kernel kernel;
  // For each pointer parameter, the input that it is, or one of these.
  static constexpr int kOutput = -1;
  static constexpr int kScratch = -2;
  std::vector<int> pointers;
};

// `node` is a Compute or an Update. An Update finds its initial tensor in `out`.
LoweredKernel LowerKernel(const Node& node, const std::vector<View>& inputs, const View& out,
                          const Target& target, bool compact);

}  // namespace onnxcc
