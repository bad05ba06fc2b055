#include "import/data.h"

#include "import/numpy.h"
#include "import/onnx/value_files.h"

namespace onnxcc {

Data ReadData(const std::filesystem::path& file, Data::Kind kind) {
  return file.extension() == ".npy" ? ReadNpy(file) : onnx::ReadValue(file, kind);
}

}  // namespace onnxcc
