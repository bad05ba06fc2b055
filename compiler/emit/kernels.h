// Each kernel of a Program as a C function, under comments with its ONNX nodes, its shapes and its schedule.
#pragma once

#include <string>

#include "emit/emit.h"
#include "support/text.h"

namespace onnxcc {

// The C function of each of the program's kernels, such as "kernel3_conv". `program` is one of the unit's.
Strings KernelNames(const Unit& unit, const Program& program);

// The ONNX nodes for a comment. Of very many, only the first are named.
std::string DescribeOrigins(const Origins& origins);

// Appends each kernel that needs extensions to its entry of `variant_code`, and the others to `code`.
void DefineKernels(const Unit& unit, const Program& program, std::string& code, Strings& variant_code);

}  // namespace onnxcc
