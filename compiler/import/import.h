// ONNX to Graph.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/model.h"

namespace onnxcc {

struct ImportOptions {
  std::map<std::string, int64_t> dims;           // --dim SYM=N
  std::map<std::string, int64_t> dim_bounds;     // --dim 'SYM<=N'
  std::map<std::string, Ints> shapes;            // --shape
  std::map<std::string, std::string> constants;  // --const: a .pb or .npy file, or numbers
  std::vector<std::string> outputs;              // --outputs
};

struct Imported {
  Model model;
  std::vector<std::string> notes;  // What the user should know, such as a batch dimension taken as 1.
};

// Throws one Error that lists every blocker.
Imported Import(const std::filesystem::path& file, const ImportOptions& options);

}  // namespace onnxcc
