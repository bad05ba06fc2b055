// Constant tensors as C definitions.
#pragma once

#include <string>

#include "ir/tensor.h"
#include "target/target.h"

namespace onnxcc {

// Whether the definition assumes that the machine is little-endian.
bool DependsOnByteOrder(const Tensor& tensor, const Target& target);

// Defines `name`, whose member `values` is the array. `attributes` follows the name.
void WriteWeights(std::string& out, const std::string& name, const std::string& attributes,
                  const Tensor& tensor, const Target& target);

// Preprocessor lines that stop the build for a big-endian machine.
std::string LittleEndianOnly(std::string_view message);

}  // namespace onnxcc
