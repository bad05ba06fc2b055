// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "import/data.h"

namespace onnxcc {

// In any version, byte order and axis order; of numbers, bytes or Unicode.
Data ReadNpy(const std::filesystem::path& file);

struct ArchivedArray {
  std::string name;
  std::function<Data()> read;
};
// The arrays in the order of the archive, without hidden files. One that is never read may hold anything.
std::vector<ArchivedArray> OpenNpz(const std::filesystem::path& file);

}  // namespace onnxcc
