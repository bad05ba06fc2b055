// Constant tensors as C definitions.
#pragma once

#include <string>

#include "emit/emit.h"
#include "ir/tensor.h"
#include "target/target.h"

namespace onnxcc {

// Whether the definition assumes that the machine is little-endian.
bool DependsOnByteOrder(const Tensor& tensor, const Target& target);

// Appends to `out` the definition of a union `name`, whose member `values` is the array. `attributes` stands
// after the name.
void WriteWeights(std::string& out, const std::string& name, const std::string& attributes,
                  const Tensor& tensor, const Target& target);

// The same for a tensor that no kernel reads as a weight, such as an initial state. It needs no alignment.
void WriteTable(std::string& out, const std::string& name, const Tensor& tensor, const Unit& unit);

// The macro with which the application moves all these definitions to a section of its choice.
std::string WeightsSectionMacro(const Unit& unit);

// Preprocessor lines that stop the build for a big-endian machine.
std::string LittleEndianOnly(const std::string& message);

}  // namespace onnxcc
