#include "import/source.h"

#include <algorithm>

#include "import/blockers.h"
#include "import/files.h"
#include "import/onnx/reader.h"
#include "import/tflite/reader.h"

namespace onnxcc {
namespace {

SourceGraph ReadTfliteSignature(const std::filesystem::path& file) {
  const Source source = tflite::Read(file);
  SourceGraph signature{source.graph.inputs, source.graph.outputs};
  std::erase_if(signature.inputs, [&](const Declaration& input) {
    return std::ranges::count(source.states, input.name, &SourceState::before) > 0;
  });
  return signature;
}

}  // namespace

DType ElementType(int code) {
  if (code == kComplex64Code || code == kComplex128Code) Unsupported("complex numbers are not supported");
  const std::optional<DType> type = DTypeFromOnnx(code);
  if (!type) Unsupported("the element type ", code, " is not known");
  return *type;
}

bool Declaration::HoldsStrings() const { return element_type == kStringCode; }

Data::Kind Declaration::kind() const {
  if (!containers.empty() && !is_map) return containers[0];
  return HoldsStrings() ? Data::kStrings : Data::kTensor;
}

Source ReadSource(const std::filesystem::path& file) {
  return IsTflite(file) ? tflite::Read(file) : ReadOnnx(file);
}

SourceGraph ReadSignature(const std::filesystem::path& file) {
  return InContext(file.string(),
                   [&] { return IsTflite(file) ? ReadTfliteSignature(file) : ReadOnnxSignature(file); });
}

}  // namespace onnxcc
