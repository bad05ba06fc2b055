// A model file with the checked options of one command. api/job.h makes a Job from what the user gave.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "import/import.h"
#include "passes/input_form.h"
#include "passes/stream.h"
#include "quantizer/quantizer.h"
#include "tools/toolchain.h"

namespace onnxcc {

// The options that derive the model to compile from the one in the file. See tools/derive.h.
struct Derivation {
  std::vector<InputForm> inputs;
  std::optional<QuantizerOptions> quantizer;
  std::vector<std::filesystem::path> calibration;
  std::vector<Stream> streams;

  bool empty() const { return inputs.empty() && !quantizer && streams.empty(); }
};

struct Job {
  std::filesystem::path model;
  ImportOptions import;
  Derivation derivation;
  CompileOptions compile;
  ToolOptions tools;
  std::vector<std::filesystem::path> data;
  Strings other_arrays;  // The arrays in the data that belong to no tensor, such as labels.
  std::vector<std::filesystem::path> self_test_data;
  bool exports_quantized = false;
  std::function<void(const std::string& step)> progress = [](const std::string&) {};
};

struct CompiledJob {
  Imported imported;  // Its model has ports but no body.
  Compiled compiled;
  std::string quantized_onnx;  // With Job::exports_quantized.
};

// Imports and compiles the model, with any self-tests. `check` may refuse the model before the long work.
CompiledJob CompileJob(const Job& job, const std::function<void(const Imported&)>& check = nullptr);

}  // namespace onnxcc
