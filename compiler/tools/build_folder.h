// The folder in which a model is built and run. With --keep it is the user's, and may hold their files.
#pragma once

#include <filesystem>
#include <vector>

#include "support/files.h"

namespace onnxcc {

// Refuses a folder in which a build would replace a file that onnxcc did not write. It changes nothing.
void CheckBuildFolder(const std::filesystem::path& folder);

// Writes the test program's sources from runtime/board/, and `generated`, whose paths are bare file names.
void FillBuildFolder(const std::filesystem::path& folder, std::vector<NewFile> generated);

}  // namespace onnxcc
