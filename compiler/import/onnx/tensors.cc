#include "import/onnx/tensors.h"

#include <bit>

#include <absl/strings/numbers.h>
#include "import/files.h"
#include "import/source.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxSparseBytes = int64_t{1} << 29;

template <typename Field>
Ints ReadDims(const Field& field) {
  if (field.size() > kMaxTensorRank) Unsupported("its rank is above ", kMaxTensorRank);
  Ints dims(field.begin(), field.end());
  if (ElementCount(dims) > INT64_MAX / 64) Invalid("its shape [", Join(dims), "] is impossibly large");
  return dims;
}

int64_t ByteCount(const StringStringEntryProto& entry) {
  int64_t count = 0;
  if (!absl::SimpleAtoi(entry.value(), &count) || count < 0)
    Invalid("its external data has the ", entry.key(), " '", entry.value(), "'");
  return count;
}

std::string ExternalBytes(const TensorProto& proto, int64_t size, const fs::path& file) {
  std::string location;
  int64_t offset = 0;
  int64_t length = size;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ByteCount(entry);
    if (entry.key() == "length") length = ByteCount(entry);
  }
  if (length != size && length != 0) Invalid("its external data has ", length, " bytes, but needs ", size);
  return ReadExternalData(file, location, offset, size);
}

// Unlike other narrow elements, those of six bits have an entry of int32_data each.
std::string SixBitBytes(const TensorProto& proto, DType type) {
  Tensor codes(type, {proto.int32_data_size()});
  for (int k = 0; k < proto.int32_data_size(); ++k) codes.Set(k, proto.int32_data(k));
  return codes.Raw();
}

// Encodes the typed list of a tensor as raw_data would hold it. Each entry of the list is one element, or one
// byte of packed elements.
std::string TypedBytes(const TensorProto& proto, DType type) {
  if (Bits(type) == 6) return SixBitBytes(proto, type);
  std::string raw;
  const int width = std::max(Bits(type) / 8, 1);
  const auto append = [&](uint64_t bits) {
    for (int k = 0; k < width; ++k) raw.push_back(static_cast<char>(bits >> (8 * k)));
  };
  if (type == DType::kF32) {
    for (const float x : proto.float_data()) append(std::bit_cast<uint32_t>(x));
  } else if (type == DType::kF64) {
    for (const double x : proto.double_data()) append(std::bit_cast<uint64_t>(x));
  } else if (type == DType::kI64) {
    for (const int64_t x : proto.int64_data()) append(x);
  } else if (type == DType::kU32 || type == DType::kU64) {
    for (const uint64_t x : proto.uint64_data()) append(x);
  } else {
    for (const int32_t x : proto.int32_data()) append(type == DType::kBool ? x != 0 : x);
  }
  return raw;
}

std::string TakeBytes(TensorProto& proto, DType type, int64_t size, const fs::path& file) {
  if (IsExternal(proto)) return ExternalBytes(proto, size, file);
  return proto.raw_data().empty() ? TypedBytes(proto, type) : std::move(*proto.mutable_raw_data());
}

Data ReadStrings(const TensorProto& proto, const Ints& dims) {
  if (proto.string_data_size() != ElementCount(dims)) {
    Invalid("it has ", proto.string_data_size(), " strings for the shape [", Join(dims), "]");
  }
  return {.kind = Data::kStrings,
          .dims = dims,
          .strings = Strings(proto.string_data().begin(), proto.string_data().end())};
}

// Where entry `k` of a sparse tensor lies, given either as a position or as coordinates.
int64_t SparsePosition(const Tensor& indices, int64_t k, const Ints& dims) {
  const Ints extents = indices.rank() == 1 ? Ints{ElementCount(dims)} : dims;
  int64_t position = 0;
  for (int64_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t index = indices.Int(k * std::ssize(extents) + axis);
    if (index < 0 || index >= extents[axis]) Invalid("its sparse index ", index, " is out of range");
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

bool IsExternal(const TensorProto& proto) { return proto.data_location() == TensorProto::EXTERNAL; }

bool IsExternal(const SparseTensorProto& proto) {
  return IsExternal(proto.values()) || IsExternal(proto.indices());
}

Data TakeData(TensorProto& proto, const fs::path& file) {
  const Ints dims = ReadDims(proto.dims());
  if (proto.data_type() == kStringCode) return ReadStrings(proto, dims);
  if (proto.data_type() <= kUndefinedCode) Invalid("it has no element type");
  if (proto.has_segment()) Unsupported("tensors in segments are not supported");
  const DType type = ElementType(proto.data_type());
  const int64_t size = ByteSize(type, ElementCount(dims));
  std::string raw = TakeBytes(proto, type, size, file);
  proto = {};  // Unlike Clear(), this frees the typed lists.
  if (raw.size() != size)
    Invalid("it has ", raw.size(), " bytes, but ", type, "[", Join(dims), "] takes ", size);
  return {.tensor = Tensor::FromRaw(type, dims, std::move(raw))};
}

Data TakeData(SparseTensorProto& proto, const fs::path& file) {
  const Ints dims = ReadDims(proto.dims());
  const Data values = TakeData(*proto.mutable_values(), file);
  if (values.kind != Data::kTensor) Unsupported("sparse tensors of strings are not supported");
  const int64_t count = values.tensor.size();
  if (ElementCount(dims) * CeilDiv(Bits(values.tensor.dtype()), 8) > kMaxSparseBytes) {
    Unsupported("it takes more than ", kMaxSparseBytes, " bytes when dense");
  }
  Tensor dense(values.tensor.dtype(), dims);
  if (count == 0) return {.tensor = dense};
  const Tensor indices = TakeData(*proto.mutable_indices(), file).tensor;
  if (!IsInteger(indices.dtype()) ||
      (indices.dims() != Ints{count} && indices.dims() != Ints{count, std::ssize(dims)})) {
    Invalid("its sparse indices do not match its ", count, " values");
  }
  for (int64_t k = 0; k < count; ++k) dense.Set(SparsePosition(indices, k, dims), values.tensor.At(k));
  return {.tensor = dense};
}

}  // namespace onnxcc::onnx
