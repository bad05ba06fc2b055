// What every command that compiles is given.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "import/import.h"
#include "tools/toolchain.h"

namespace onnxcc {

struct Job {
  std::filesystem::path model;
  ImportOptions import;
  CompileOptions compile;
  ToolOptions tools;
  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> self_test_data;
  std::function<void(const std::string& step)> progress = [](const std::string&) {};
};

struct CompiledJob {
  Imported imported;  // Its model has ports but no body.
  Compiled compiled;
};

// Imports and compiles the model, with any self-tests. `check` may refuse the model before the long work.
CompiledJob CompileJob(const Job& job, const std::function<void(const Imported&)>& check = nullptr);

}  // namespace onnxcc
