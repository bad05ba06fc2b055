#include "import/files.h"

#include <cerrno>
#include <cstring>
#include <string_view>

#include "support/error.h"
#include "support/ownership.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr auto kLfsPointer = "version https://git-lfs"sv;

// The leading bytes of files that users mistake for a model, and what to tell them.
struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view verdict;
};

constexpr Magic kMagics[] = {
    {0, kLfsPointer, "a Git LFS pointer, not the model\n  fetch the model with `git lfs pull`"},
    {4, "ORTM", "an ONNX Runtime .ort file\n  use the .onnx file that it was made from"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or Keras checkpoint\n  unpack it, or export it to ONNX"},
    {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint\n  export it to ONNX"},
    {0, "\x80\4", "a Python pickle\n  export the model to ONNX"},
    {0, "\x80\5", "a Python pickle\n  export the model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model\n  export it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive\n  unpack it first"},
    {0, "GGUF", "a GGUF file, not an ONNX model"},
    {0, "\x93NUMPY", "a NumPy array, not an ONNX model"},
    {6, "\0\0{\""sv, "a safetensors file, which holds weights but no graph"},
};

std::string Head(const fs::path& file) {
  std::string head(256, '\0');
  head.resize(OpenInput(file).read(head.data(), std::ssize(head)).gcount());
  return head;
}

bool IsInside(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// A model must not make us read files elsewhere on the machine, by a path or by a link.
fs::path Locate(const fs::path& model, const std::string& location) {
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  if (fs::path(location).has_root_path() || location.find('\0') != std::string::npos ||
      !IsInside((folder / location).lexically_normal(), folder)) {
    Invalid("it lies outside the model's folder");
  }
  std::error_code error;
  fs::path file = fs::canonical(folder / location, error);
  if (error) Invalid(error.message(), "\n  put it beside the model");
  if (!IsInside(file, folder) && file.parent_path() != fs::canonical(model).parent_path()) {
    Invalid("it is a link that leads out of the model's folder\n  copy the file itself there (cp -L)");
  }
  if (!fs::is_regular_file(file)) Invalid("it is not a regular file");
  return file;
}

}  // namespace

std::ifstream OpenInput(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) Invalid("this is a folder, not a file");
  std::ifstream in(file, std::ios::binary);
  if (!in) Invalid("cannot be read: ", std::strerror(errno));
  ProtectInput(file);
  return in;
}

bool IsTflite(const fs::path& file) {
  std::error_code unreadable;
  return fs::is_regular_file(file, unreadable) && Head(file).find("TFL3", 4) == 4;
}

std::string Diagnose(const fs::path& file) {
  const std::string head = Head(file);
  if (head.empty()) return "the file is empty";
  for (const auto& [offset, bytes, verdict] : kMagics) {
    if (head.size() > offset && head.compare(offset, bytes.size(), bytes) == 0)
      return Cat("this is ", verdict);
  }
  // An ONNX model opens with the tag of field 1, its IR version.
  if (head[0] == '\x08') return "the model is truncated or damaged\n  download or export it again";
  const size_t start = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  const std::string text = start == std::string::npos ? "" : head.substr(start);
  if (text.find("ir_version") != std::string::npos) {
    return "this is ONNX as text\n  save it in binary form with onnx.save";
  }
  if (text.starts_with('<')) return "this is a web page (HTML), not the model\n  download the raw file";
  if (text.starts_with('{')) return "this is JSON, not an ONNX model";
  return "this is not an ONNX model, nor a TFLite one";
}

void RefuseLfsPointer(const fs::path& file) {
  if (fs::is_regular_file(file) && Head(file).starts_with(kLfsPointer))
    Invalid("it is a Git LFS pointer\n  fetch the data with `git lfs pull`");
}

std::string ReadExternalData(const fs::path& model, const std::string& location, int64_t offset,
                             int64_t length) try {
  const fs::path file = Locate(model, location);
  const auto size = static_cast<int64_t>(fs::file_size(file));
  if (size < 1024) RefuseLfsPointer(file);
  if (offset > size || length > size - offset) {
    Invalid("it is truncated: ", length, " bytes at offset ", offset, " do not fit in its ", size);
  }
  std::string bytes(length, '\0');
  if (!OpenInput(file).seekg(offset).read(bytes.data(), length)) Invalid("it cannot be read");
  return bytes;
} catch (const std::runtime_error& error) {
  Invalid("external data '", location, "': ", error.what());
}

}  // namespace onnxcc
