#include "ir/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/error.h"

namespace onnxcc {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are held as ONNX stores them");

// Leaves room to count bits and to add sizes without overflow.
constexpr int64_t kMostElements = int64_t{1} << 48;

template <typename T>
void ReadAll(const char* bytes, std::span<Scalar> positions) {
  for (Scalar& position : positions) {
    T value = 0;
    if (position >= 0) std::memcpy(&value, bytes + position * sizeof value, sizeof value);
    position = value;  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <size_t kWidth>
void WriteRun(char* bytes, std::span<const Scalar> values) {
  for (size_t k = 0; k < values.size(); ++k) std::memcpy(bytes + k * kWidth, &values[k], kWidth);
}

}  // namespace

int64_t ElementCount(const Ints& dims) {
  int64_t count = 1;
  bool empty = false;
  for (int64_t dim : dims) {
    if (dim < 0) Invalid("the shape [", Join(dims), "] has a negative dimension");
    empty |= dim == 0;
    if (dim != 0 && (__builtin_mul_overflow(count, dim, &count) || count > kMostElements)) {
      Invalid("the shape [", Join(dims), "] is too large");
    }
  }
  return empty ? 0 : count;
}

Tensor::Tensor(DType dtype, Ints dims)
    : dtype_(dtype),
      width_(std::max(Bits(dtype) / 8, 1)),
      dims_(std::move(dims)),
      size_(ElementCount(dims_)),
      bytes_(std::make_shared<std::string>(size_ * width_, '\0')) {}

Tensor Tensor::FromRaw(DType dtype, Ints dims, std::string raw) {
  const int64_t size = ElementCount(dims);
  if (std::ssize(raw) != ByteSize(dtype, size)) {
    Invalid(dtype, "[", Join(dims), "] takes ", ByteSize(dtype, size), " bytes, but there are ", raw.size());
  }
  if (const int bits = Bits(dtype); bits < 8) {
    Tensor unpacked(dtype, std::move(dims));
    for (int64_t k = 0; k < size; ++k) {
      // A code of six bits may end in the next byte.
      const int first = static_cast<uint8_t>(raw[k * bits / 8]);
      const int last = static_cast<uint8_t>(raw[((k + 1) * bits - 1) / 8]);
      const int code = (first | last << 8) >> (k * bits % 8) & ((1 << bits) - 1);
      unpacked.Set(k, IsSigned(dtype) ? Convert(code, DType::kU8, dtype) : code);
    }
    return unpacked;
  }
  if (dtype == DType::kBool) {
    for (char& byte : raw) byte = static_cast<char>(byte != 0);
  }
  Tensor tensor(dtype, {0});
  tensor.dims_ = std::move(dims);
  tensor.size_ = size;
  *tensor.bytes_ = std::move(raw);
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Ints dims, const Ints& values) {
  Tensor tensor(dtype, std::move(dims));
  ONNXCC_CHECK(tensor.size() == std::ssize(values));
  for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, Convert(values[k], DType::kI64, dtype));
  return tensor;
}

Tensor Tensor::FromDoubles(DType dtype, Ints dims, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(dims));
  ONNXCC_CHECK(tensor.size() == std::ssize(values));
  for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, FromDouble(values[k], dtype));
  return tensor;
}

Scalar Tensor::At(int64_t position) const {
  Gather({&position, 1});
  return position;
}

void Tensor::Gather(std::span<Scalar> positions) const {
  const char* bytes = bytes_->data();
  switch (width_) {
    case 1:
      return IsSigned(dtype_) ? ReadAll<int8_t>(bytes, positions) : ReadAll<uint8_t>(bytes, positions);
    case 2:
      return dtype_ == DType::kI16 ? ReadAll<int16_t>(bytes, positions) : ReadAll<uint16_t>(bytes, positions);
    case 4:
      return dtype_ == DType::kI32 ? ReadAll<int32_t>(bytes, positions) : ReadAll<uint32_t>(bytes, positions);
    default:
      return ReadAll<int64_t>(bytes, positions);
  }
}

void Tensor::Set(int64_t position, Scalar value) { Set(position, {&value, 1}); }

void Tensor::Set(int64_t first, std::span<const Scalar> values) {
  if (bytes_.use_count() > 1) bytes_ = std::make_shared<std::string>(*bytes_);
  char* const bytes = bytes_->data() + first * width_;
  switch (width_) {
    case 1:
      return WriteRun<1>(bytes, values);
    case 2:
      return WriteRun<2>(bytes, values);
    case 4:
      return WriteRun<4>(bytes, values);
    default:
      return WriteRun<8>(bytes, values);
  }
}

Ints Tensor::ToInts() const {
  Ints values(size_);
  for (int64_t k = 0; k < size_; ++k) values[k] = Int(k);
  return values;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(size_);
  for (int64_t k = 0; k < size_; ++k) values[k] = Double(k);
  return values;
}

std::string Tensor::Raw() const {
  const int bits = Bits(dtype_);
  if (bits >= 8) return *bytes_;
  std::string raw(ByteSize(dtype_, size_), '\0');
  for (int64_t k = 0; k < size_; ++k) {
    const int64_t first = k * bits / 8;
    const Scalar shifted = (At(k) & ((1 << bits) - 1)) << (k * bits % 8);
    raw[first] = static_cast<char>(raw[first] | shifted);
    if (shifted > UINT8_MAX) raw[first + 1] = static_cast<char>(shifted >> 8);
  }
  return raw;
}

Tensor Tensor::Reshaped(Ints dims) const {
  ONNXCC_CHECK(ElementCount(dims) == size_, "[", Join(dims_), "] as [", Join(dims), "]");
  Tensor reshaped = *this;
  reshaped.dims_ = std::move(dims);
  return reshaped;
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && dims_ == other.dims_ &&
         (bytes_ == other.bytes_ || *bytes_ == *other.bytes_);
}

}  // namespace onnxcc
