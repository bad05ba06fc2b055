// Values as files hold them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

// Any ONNX value whose elements are known. `kind` says which of the fields are in use.
struct Data {
  enum Kind : uint8_t { kTensor, kStrings, kSequence, kOptional };

  Kind kind = kTensor;
  Tensor tensor;                     // The numbers of a kTensor.
  Ints dims;                         // The shape of kStrings.
  std::vector<std::string> strings;  // The elements of kStrings, in row-major order.
  std::vector<Data> items;           // The elements of a kSequence. A kOptional has none or one.

  // The shape of a kTensor or of kStrings.
  const Ints& shape() const { return kind == kStrings ? dims : tensor.dims(); }
};

// Reads a .npy or a .pb file. A .pb file does not say whether it holds a tensor, a sequence or an optional,
// so `kind` must. It need not tell numbers from strings.
Data ReadData(const std::filesystem::path& file, Data::Kind kind = Data::kTensor);

}  // namespace onnxcc
