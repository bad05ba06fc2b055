// The C that runs the parts of a kernel through a parallel-for. The kernel's arguments go into a struct, and
// each task unpacks them and calls KERNEL_part with its own part number and its own piece of the scratch.
#pragma once

#include <string>
#include <vector>

#include "emit/emit.h"

namespace onnxcc {

// For the header and for the source. Both are empty where they are not needed.
std::string DeclareParallelFor(const Unit& unit);
std::string DefineParallelFor(const Unit& unit);

struct KernelParameter {
  std::string type;  // It ends in a space or a star.
  std::string name;

  std::string Declaration() const { return type + name; }
};

// The function `name`, which runs every part of `name`_part. `parameters` match Kernel::parameters.
std::string DefineSplitKernel(const Unit& unit, const Kernel& kernel, const std::string& name,
                              const std::vector<KernelParameter>& parameters);

}  // namespace onnxcc
