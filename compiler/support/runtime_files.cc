#include "support/runtime_files.h"

#include <algorithm>

#include "support/error.h"

namespace onnxcc {

std::string_view RuntimeFile(std::string_view path) {
  const std::vector<EmbeddedFile> files = RuntimeFiles();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  ONNXCC_CHECK(found != files.end(), "no file runtime/", path);
  return found->text;
}

}  // namespace onnxcc
