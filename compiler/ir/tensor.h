// A tensor whose elements are known: a weight, a folded constant or test data.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "ir/dtype.h"
#include "ir/scalar.h"

namespace onnxcc {

using Ints = std::vector<int64_t>;

// The product of `dims`. Refuses negative dimensions and products that overflow.
int64_t ElementCount(const Ints& dims);

// Dense and row-major. Copies share their elements until one of them is written.
class Tensor {
 public:
  Tensor() : Tensor(DType::kF32, {0}) {}
  Tensor(DType dtype, Ints dims);  // Zeros.

  // From ONNX raw_data, whose size must fit the shape.
  static Tensor FromRaw(DType dtype, Ints dims, std::string raw);
  static Tensor FromInts(DType dtype, Ints dims, const Ints& values);
  static Tensor FromDoubles(DType dtype, Ints dims, const std::vector<double>& values);

  DType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return size_; }

  Scalar At(int64_t position) const;
  std::span<const float> floats() const {  // Of an f32 tensor.
    return {reinterpret_cast<const float*>(bytes_->data()), static_cast<size_t>(size_)};
  }
  // Replaces each position by its element, and a negative one by zero.
  void Gather(std::span<Scalar> positions) const;
  void Set(int64_t position, Scalar value);
  void Set(int64_t first, std::span<const Scalar> values);
  int64_t Int(int64_t position) const { return Convert(At(position), dtype_, DType::kI64); }
  double Double(int64_t position) const { return ToDouble(At(position), dtype_); }
  Ints ToInts() const;
  std::vector<double> ToDoubles() const;

  std::string Raw() const;  // As ONNX raw_data.
  // Like Raw() without the copy, but sub-byte elements take a byte each.
  std::string_view bytes() const { return *bytes_; }
  Tensor Reshaped(Ints dims) const;

  bool operator==(const Tensor& other) const;  // Bit for bit.

 private:
  DType dtype_;
  int width_;
  Ints dims_;
  int64_t size_;
  std::shared_ptr<std::string> bytes_;
};

}  // namespace onnxcc
