// A .tflite file that the FlatBuffers verifier has passed. That guards the offsets, and this class guards the
// numbers by which one table refers to another.
#pragma once

#include <import/tflite/schema_generated.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "import/source.h"
#include "support/error.h"

namespace onnxcc::tflite {

// A list that is left out is empty. Writers do not align their numbers, so those are copied as bytes.
template <typename T>
std::vector<T> Numbers(const flatbuffers::Vector<T>* list) {
  std::vector<T> numbers(flatbuffers::VectorLength(list));
  if (!numbers.empty()) std::memcpy(numbers.data(), list->Data(), numbers.size() * sizeof(T));
  for (T& number : numbers) number = flatbuffers::EndianScalar(number);
  return numbers;
}

template <typename T>
std::vector<const T*> Tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  return list == nullptr ? std::vector<const T*>() : std::vector<const T*>(list->begin(), list->end());
}

template <typename T>
const T& TableAt(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t k, std::string_view what) {
  if (k < 0 || k >= flatbuffers::VectorLength(list))
    Invalid("the model is damaged: it has no ", what, " ", k);
  return *list->Get(k);
}

class File {
 public:
  // Refuses a damaged file, and one that only an accelerator or a decompressor can run.
  explicit File(const std::filesystem::path& path);

  const Model& model() const { return *GetModel(bytes_.data()); }
  std::string_view bytes() const { return bytes_; }

  // Returns a node that has only the domain and the type of the operator.
  SourceNode KindOf(const Operator& op) const;
  std::string_view CustomOptionsOf(const Operator& op) const;
  // The stored elements of a tensor. One that the run computes has none.
  std::optional<onnxcc::Tensor> DataOf(const Tensor& tensor);

 private:
  // Bytes lie either `inside` the FlatBuffer, or behind it at `offset` in the file.
  std::string_view Stored(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const;
  void RefuseForeignModels() const;

  std::string bytes_;
  // Tensors may share a buffer, which is then decoded once.
  std::map<std::pair<uint32_t, DType>, onnxcc::Tensor> decoded_;
};

// These throw Fault::kUnsupported for a type or a scheme of quantisation that we lack.
Annotation AnnotationOf(const Tensor& tensor);
Declaration DeclarationOf(const Tensor& tensor, const std::string& name);

}  // namespace onnxcc::tflite
