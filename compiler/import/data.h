// Values as files hold them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

// Any ONNX value whose elements are known.
struct Data {
  enum Kind : uint8_t { kTensor, kStrings, kSequence, kOptional };

  Kind kind = kTensor;
  Tensor tensor;                     // Of kTensor.
  Ints dims;                         // Of kStrings.
  std::vector<std::string> strings;  // Of kStrings, row-major.
  std::vector<Data> items;           // The elements of a sequence; none or one for an optional.
};

// A .npy file, or a .pb file that holds a value of this kind. Either kind of tensor reads the other too.
Data ReadData(const std::filesystem::path& file, Data::Kind kind = Data::kTensor);

// The name inside a .pb file that holds a value of this kind. Empty if it has none, or holds something else.
std::string StoredName(const std::filesystem::path& file, Data::Kind kind);

}  // namespace onnxcc
