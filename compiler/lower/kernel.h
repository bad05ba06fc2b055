// From one step of a Plan to one C function. The formula's loads become elements of pointers, with a guard
// where they may fall outside their tensor. That Nest becomes loops, and the passes of lower/cleanups.h
// finish them.
//
//   %y: f32[2, 8] = %x[i0, i1 - 1]    becomes    for i0 < 2, i1 < 8: out[8 * i0 + i1] = i1 >= 1 ? x0[8 * i0 +
//   i1 - 1] : 0
#pragma once

#include <vector>

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

struct LoweredKernel {
  // What one of the kernel's pointer parameters points to.
  struct Operand {
    View view;
    DType unit;  // What the view's offset counts.
  };

  Kernel kernel;
  std::vector<Operand> operands;     // One for each pointer among the parameters, in their order.
  std::vector<std::string> remarks;  // Why the kernel is slower than it might be.
};

LoweredKernel LowerKernel(const KernelStep& step, const Target& target);

}  // namespace onnxcc
