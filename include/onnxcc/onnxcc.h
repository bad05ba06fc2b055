// The compiler as a library. Link onnxcc::api, from find_package(onnxcc COMPONENTS api).
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace onnxcc::api {

struct Options {
  std::string name = "model";  // The source includes NAME.h, and its symbols start with NAME.
  std::string target = "host";
  // Any further options of `onnxcc compile`, a word each: {"--dim", "batch=4", "--io", "arena"}.
  std::vector<std::string> flags;
};

// The values are the exit statuses of the command.
enum class Status {  // NOLINT(performance-enum-size)
  kOk = 0,
  kUsage = 2,
  kInvalid = 3,
  kUnsupported = 4,
  kOverBudget = 5,
  kTool = 6,
  kInternal = 70,
};

struct Result {
  Status status = Status::kOk;
  std::string error;  // Every blocker, with advice.
  std::vector<std::string> notes;
  std::string source;                        // NAME.c
  std::string header;                        // NAME.h
  std::string c_flags;                       // For full speed, beside -O2.
  std::string weights;                       // NAME.weights, with --weights file.
  std::map<std::string, std::string> files;  // The regions of --backend onnx, by their file names.

  bool ok() const { return status == Status::kOk; }
};

// Writes no file and throws no exception.
Result Compile(const std::filesystem::path& model, const Options& options = {});

}  // namespace onnxcc::api
