#include "import/onnx/protos.h"

#include <bit>

#include <absl/strings/numbers.h>
#include <onnx/onnx-data.pb.h>
#include "import/blockers.h"
#include "import/files.h"
#include "import/numpy.h"
#include "import/source.h"
#include "support/math.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostSparseBytes = int64_t{1} << 29;

template <typename Field>
Ints ReadDims(const Field& field) {
  if (field.size() > kMostRank) Unsupported("its rank is above ", kMostRank);
  Ints dims(field.begin(), field.end());
  if (ElementCount(dims) > INT64_MAX / 64) Invalid("its shape [", Join(dims), "] is impossibly large");
  return dims;
}

std::string ExternalBytes(const onnx::TensorProto& proto, int64_t size, const fs::path& file) {
  std::string location;
  int64_t offset = 0;
  int64_t length = size;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    int64_t* number = entry.key() == "offset" ? &offset : entry.key() == "length" ? &length : nullptr;
    if (number != nullptr && (!absl::SimpleAtoi(entry.value(), number) || *number < 0)) {
      Invalid("its external data has the ", entry.key(), " '", entry.value(), "'");
    }
  }
  if (length != size && length != 0) Invalid("its external data has ", length, " bytes, but needs ", size);
  return ReadExternalData(file, location, offset, size);
}

// Unlike other narrow elements, those of six bits have an entry of int32_data each.
std::string SixBitBytes(const onnx::TensorProto& proto, DType type) {
  Tensor codes(type, {proto.int32_data_size()});
  for (int k = 0; k < proto.int32_data_size(); ++k) codes.Set(k, proto.int32_data(k));
  return codes.Raw();
}

// Each entry of a typed field holds one element, or one byte of packed elements.
std::string TypedBytes(const onnx::TensorProto& proto, DType type) {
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

Data TakeStrings(const onnx::TensorProto& proto, const Ints& dims) {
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

Data TakeComposite(onnx::OptionalProto& proto, const fs::path& file);

Data TakeComposite(onnx::SequenceProto& proto, const fs::path& file) {
  if (proto.map_values_size() > 0) Unsupported("sequences of maps are not supported");
  Data data{.kind = Data::kSequence};
  for (auto& item : *proto.mutable_tensor_values()) data.items.push_back(TakeData(item, file));
  for (auto& item : *proto.mutable_sequence_values()) data.items.push_back(TakeComposite(item, file));
  for (auto& item : *proto.mutable_optional_values()) data.items.push_back(TakeComposite(item, file));
  return data;
}

Data TakeComposite(onnx::OptionalProto& proto, const fs::path& file) {
  Data data{.kind = Data::kOptional};
  if (proto.has_tensor_value()) {
    data.items.push_back(TakeData(*proto.mutable_tensor_value(), file));
  } else if (proto.has_sequence_value()) {
    data.items.push_back(TakeComposite(*proto.mutable_sequence_value(), file));
  }
  return data;
}

template <typename Proto>
Proto Parse(const fs::path& file, std::string_view what) {
  Proto proto;
  std::ifstream in = OpenInput(file);
  RefuseLfsPointer(file);
  if (!proto.ParseFromIstream(&in))
    Invalid("this is not an ONNX ", what, ", or it is truncated\n  data is a .pb, .npy or .npz file");
  return proto;
}

template <typename Proto>
std::string NameIn(const fs::path& file) {
  Proto proto;
  std::ifstream in(file, std::ios::binary);
  return proto.ParseFromIstream(&in) ? proto.name() : "";
}

}  // namespace

Data TakeData(onnx::TensorProto& proto, const fs::path& file) {
  const Ints dims = ReadDims(proto.dims());
  if (proto.data_type() == onnx::TensorProto::STRING) return TakeStrings(proto, dims);
  if (proto.data_type() <= 0) Invalid("it has no element type");
  if (proto.has_segment()) Unsupported("tensors in segments are not supported");
  const DType type = ElementType(proto.data_type());
  const int64_t size = ByteSize(type, ElementCount(dims));
  std::string raw = proto.data_location() == onnx::TensorProto::EXTERNAL ? ExternalBytes(proto, size, file)
                    : proto.raw_data().empty()                           ? TypedBytes(proto, type)
                                               : std::move(*proto.mutable_raw_data());
  proto = {};
  if (raw.size() != size)
    Invalid("it has ", raw.size(), " bytes, but ", type, "[", Join(dims), "] takes ", size);
  return {.tensor = Tensor::FromRaw(type, dims, std::move(raw))};
}

Data TakeData(onnx::SparseTensorProto& proto, const fs::path& file) {
  const Ints dims = ReadDims(proto.dims());
  const Data values = TakeData(*proto.mutable_values(), file);
  if (values.kind != Data::kTensor) Unsupported("sparse tensors of strings are not supported");
  const int64_t count = values.tensor.size();
  if (ElementCount(dims) * CeilDiv(Bits(values.tensor.dtype()), 8) > kMostSparseBytes) {
    Unsupported("it takes more than ", kMostSparseBytes, " bytes when dense");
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

std::string StoredName(const fs::path& file, Data::Kind kind) {
  // An optional keeps its name in the same field as a sequence.
  const bool is_container = kind == Data::kSequence || kind == Data::kOptional;
  return is_container ? NameIn<onnx::SequenceProto>(file) : NameIn<onnx::TensorProto>(file);
}

Data ReadData(const fs::path& file, Data::Kind kind) {
  if (file.extension() == ".npy") return ReadNpy(file);
  return InContext(file.string(), [&] {
    if (kind == Data::kSequence) {
      auto proto = Parse<onnx::SequenceProto>(file, "sequence");
      return TakeComposite(proto, file);
    }
    if (kind == Data::kOptional) {
      auto proto = Parse<onnx::OptionalProto>(file, "optional");
      return TakeComposite(proto, file);
    }
    auto proto = Parse<onnx::TensorProto>(file, "tensor");
    return TakeData(proto, file);
  });
}

}  // namespace onnxcc
