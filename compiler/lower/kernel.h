// From one step of a Plan to one C function.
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
  std::vector<Operand> operands;
  std::vector<std::string> remarks;
};

LoweredKernel LowerKernel(const KernelStep& step, const Target& target);

}  // namespace onnxcc
