#include "import/read.h"

#include "import/blockers.h"
#include "import/files.h"
#include "import/onnx/reader.h"
#include "import/tflite/reader.h"

namespace onnxcc {

Source ReadSource(const std::filesystem::path& file) {
  return IsTflite(file) ? tflite::Read(file) : onnx::Read(file);
}

SourceGraph ReadSignature(const std::filesystem::path& file) {
  return InContext(file.string(),
                   [&] { return IsTflite(file) ? tflite::ReadSignature(file) : onnx::ReadSignature(file); });
}

}  // namespace onnxcc
