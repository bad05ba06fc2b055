// What a model file declares, read without importing it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace onnxcc {

struct OutlineTensor {
  std::string name;
  std::string description;
};

// Each description is a declared type, such as "f32[batch, 3, ?]".
struct Outline {
  std::vector<OutlineTensor> inputs;
  std::vector<OutlineTensor> outputs;
};

Outline ReadOutline(const std::filesystem::path& file);

// Lists the tensors of the main graph that depend on an input and lead to `outputs`, in the order of their
// computation. Empty `outputs` mean those of the model. Each description names a node, as in "Conv 'stem'".
std::vector<OutlineTensor> ComputedTensors(const std::filesystem::path& file,
                                           const std::vector<std::string>& outputs);

}  // namespace onnxcc
