// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "import/data.h"

namespace onnxcc {

// Reads an array of numbers, bytes or Unicode, in any version of the format, byte order and axis order.
Data ReadNpy(const std::filesystem::path& file);

struct ArchivedArray {
  std::string name;
  std::function<Data()> read;
};

// Lists the arrays in the order of the archive, without hidden files. Each is parsed only when it is read.
std::vector<ArchivedArray> OpenNpz(const std::filesystem::path& file);

}  // namespace onnxcc
