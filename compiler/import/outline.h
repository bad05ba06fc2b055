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

struct Outline {
  std::vector<OutlineTensor> inputs;  // Described by their types: "f32[batch, 3, ?]".
  std::vector<OutlineTensor> outputs;
};

Outline ReadOutline(const std::filesystem::path& file);

// The tensors of the main graph that depend on an input and lead to `outputs`, or without those to the
// model's, in the order of their computation. Described by their nodes: "Conv 'stem'".
std::vector<OutlineTensor> ComputedTensors(const std::filesystem::path& file,
                                           const std::vector<std::string>& outputs);

}  // namespace onnxcc
