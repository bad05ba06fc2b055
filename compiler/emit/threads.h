// The C that runs the parts of a kernel through a parallel-for.
#pragma once

#include <string>
#include <vector>

#include "emit/emit.h"

namespace onnxcc {

// For the header and for the source. Both are empty where they are not needed.
std::string DeclareParallelFor(const Unit& unit);
std::string DefineParallelFor(const Unit& unit);

// The function `name`, which runs each part of NAME_part. `parameters` declare those of the kernel.
std::string DefineSplitKernel(const Unit& unit, const Kernel& kernel, const std::string& name,
                              const std::vector<std::string>& parameters);

}  // namespace onnxcc
