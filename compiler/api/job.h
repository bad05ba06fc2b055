// From the options that users give to those that the layers take.
#pragma once

#include <filesystem>

#include "include/onnxcc/onnxcc.h"
#include "support/text.h"
#include "tools/job.h"

namespace onnxcc {

// Checks every value, and reads the files that the options name. An error starts with the flag at fault.
// Options::flags must have been applied.
Job MakeJob(const std::filesystem::path& model, const api::Options& options);

// What --target takes: "host", and then every target.
Strings TargetNames();

}  // namespace onnxcc
