// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "import/data.h"

namespace onnxcc {

// In any version, byte order and axis order; of numbers, bytes or Unicode.
Data ReadNpy(const std::filesystem::path& file);
// The arrays by name, in the order of the archive.
std::vector<std::pair<std::string, Data>> ReadNpz(const std::filesystem::path& file);

}  // namespace onnxcc
