#include "import/tflite/file.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "import/files.h"

namespace onnxcc::tflite {
namespace {

constexpr uint32_t kFormatVersion = 3;
constexpr flatbuffers::uoffset_t kMaxTables = 20 * kMaxModelNodes;

// The custom operators in which the compilers of accelerators wrap their machine code.
constexpr std::pair<std::string_view, std::string_view> kAccelerators[] = {
    {"edgetpu-custom-op", "the Edge TPU"},
    {"ethos-u", "the Arm Ethos-U, by Vela"},
    {"NeutronGraph", "the NXP Neutron"},
    {"DISPATCH_OP", "an NPU, by LiteRT"},
};

DType TypeOf(const Tensor& tensor) {
  static const std::map<TensorType, DType> kTypes = {
      {TensorType::FLOAT32, DType::kF32},   {TensorType::FLOAT16, DType::kF16},
      {TensorType::BFLOAT16, DType::kBF16}, {TensorType::FLOAT64, DType::kF64},
      {TensorType::BOOL, DType::kBool},     {TensorType::INT2, DType::kI2},
      {TensorType::INT4, DType::kI4},       {TensorType::UINT4, DType::kU4},
      {TensorType::INT8, DType::kI8},       {TensorType::UINT8, DType::kU8},
      {TensorType::INT16, DType::kI16},     {TensorType::UINT16, DType::kU16},
      {TensorType::INT32, DType::kI32},     {TensorType::UINT32, DType::kU32},
      {TensorType::INT64, DType::kI64},     {TensorType::UINT64, DType::kU64}};
  if (const auto found = kTypes.find(tensor.type()); found != kTypes.end()) return found->second;
  const std::string name = EnumNameTensorType(tensor.type());
  Unsupported("the element type ", name.empty() ? Cat(static_cast<int>(tensor.type())) : name,
              " is not supported");
}

Ints DimsOf(const Tensor& tensor) {
  if (flatbuffers::VectorLength(tensor.dims()) > kMaxTensorRank)
    Unsupported("a rank of ", tensor.dims()->size(), " is above the limit of ", kMaxTensorRank);
  const std::vector<int32_t> dims = Numbers(tensor.dims());
  if (std::ranges::any_of(dims, [](int32_t dim) { return dim < 0; })) Invalid("it has a negative dimension");
  return {dims.begin(), dims.end()};
}

// An open dimension is -1 in `open_dims`, and has a suggested size in `dims`.
bool IsOpen(const Tensor& tensor, size_t axis) {
  return axis < flatbuffers::VectorLength(tensor.open_dims()) && tensor.open_dims()->Get(axis) < 0;
}

void ReadScales(const Quantization& quantization, Annotation& annotation) {
  if (quantization.scheme() != 0)
    Unsupported("quantisation in blocks or by a custom scheme is not supported");
  const std::vector<float> scales = Numbers(quantization.scales());
  // Old converters give a plain integer tensor the scale zero.
  if (std::ranges::all_of(scales, [](float scale) { return scale == 0; })) return;
  if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale) && scale >= 0; }))
    Invalid("it has a scale that is negative or not finite");
  annotation.scales.assign(scales.begin(), scales.end());
  annotation.axis = quantization.axis();
  Ints& zeros = annotation.zero_points = Numbers(quantization.zero_points());
  if (zeros.size() <= 1) zeros.resize(scales.size(), zeros.empty() ? 0 : zeros[0]);
  if (zeros.size() != scales.size())
    Invalid("it has ", scales.size(), " scales, but ", zeros.size(), " zero points");
  for (const int64_t zero : zeros) {
    if (!RangeOf(annotation.dtype).Contains({zero, zero}))
      Invalid("the zero point ", zero, " is no ", annotation.dtype);
  }
}

}  // namespace

File::File(const std::filesystem::path& path) {
  std::ifstream in = OpenInput(path);
  bytes_.resize(std::filesystem::file_size(path));
  in.read(bytes_.data(), std::ssize(bytes_));
  // A FlatBuffer ends within 2 GB. Only weights lie beyond.
  const size_t size = std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()), size, kMaxGraphNesting,
                                 kMaxTables);
  if (!in || !VerifyModelBuffer(verifier) || model().subgraphs() == nullptr)
    Invalid("the TFLite model is truncated or damaged\n  download or convert it again");
  if (model().version() != kFormatVersion)
    Unsupported("version ", model().version(), " of the TFLite format is not supported, only ",
                kFormatVersion);
  RefuseForeignModels();
}

void File::RefuseForeignModels() const {
  for (const OperatorCode* code : Tables(model().codes())) {
    for (const auto& [name, accelerator] : kAccelerators) {
      if (code->custom_name() == nullptr || code->custom_name()->string_view() != name) continue;
      Unsupported("the model was compiled for an accelerator: ", accelerator,
                  "\n  use the .tflite file that it was compiled from");
    }
  }
  for (const Metadata* metadata : Tables(model().metadata())) {
    if (metadata->name() != nullptr && metadata->name()->string_view() == "COMPRESSION_METADATA")
      Unsupported(
          "the weights are compressed for TFLite Micro\n  use the .tflite file from before that step");
  }
}

SourceNode File::KindOf(const Operator& op) const {
  const OperatorCode& code = TableAt(model().codes(), op.code(), "operator code");
  // Old files have only the field of one byte, and new ones fill it with at most 127.
  const auto builtin = static_cast<Builtin>(std::max<int32_t>(code.short_builtin(), code.builtin()));
  if (builtin == Builtin::CUSTOM)
    return {.domain = "custom", .type = flatbuffers::GetString(code.custom_name())};
  const std::string name = EnumNameBuiltin(builtin);
  return {.domain = "tflite", .type = name.empty() ? Cat("BUILTIN_", static_cast<int>(builtin)) : name};
}

std::string_view File::Stored(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                              uint64_t size) const {
  if (flatbuffers::VectorLength(inside) > 0)
    return {reinterpret_cast<const char*>(inside->Data()), inside->size()};
  if (offset <= 1) return {};  // A converter writes 1 until it knows the place.
  if (offset > bytes_.size() || size > bytes_.size() - offset)
    Invalid("the TFLite model is truncated: ", size, " bytes at offset ", offset, " lie past its end");
  return bytes().substr(offset, size);
}

std::string_view File::CustomOptionsOf(const Operator& op) const {
  return Stored(op.custom_options(), op.custom_options_offset(), op.custom_options_size());
}

std::optional<onnxcc::Tensor> File::DataOf(const Tensor& tensor) {
  if (tensor.external_buffer() != 0) Unsupported("weights in another file are not supported");
  if (tensor.buffer() == 0) return std::nullopt;
  const Buffer& buffer = TableAt(model().buffers(), tensor.buffer(), "buffer");
  const std::string_view stored = Stored(buffer.bytes(), buffer.offset(), buffer.size());
  if (stored.empty()) return std::nullopt;
  if (tensor.sparsity() != nullptr)
    Unsupported("sparse weights are not supported\n  convert the model without EXPERIMENTAL_SPARSITY");
  const DType type = TypeOf(tensor);
  const Ints dims = DimsOf(tensor);
  const int64_t count = ElementCount(dims);
  // Some tools pad a buffer to its alignment.
  if (count > 8 * std::ssize(stored) || ByteSize(type, count) > std::ssize(stored))
    Invalid("its ", stored.size(), " bytes do not fill ", type, "[", Join(dims), "]");
  const auto [entry, is_new] = decoded_.try_emplace({tensor.buffer(), type});
  if (is_new || entry->second.size() != count)
    entry->second = onnxcc::Tensor::FromRaw(type, dims, std::string(stored.substr(0, ByteSize(type, count))));
  return entry->second.Reshaped(dims);
}

Annotation AnnotationOf(const Tensor& tensor) {
  Annotation annotation{.dtype = TypeOf(tensor), .dims = DimsOf(tensor)};
  for (size_t axis = 0; annotation.dims && axis < annotation.dims->size(); ++axis) {
    if (IsOpen(tensor, axis)) annotation.dims.reset();
  }
  // Without dimensions it is a scalar, or else nobody inferred its shape.
  if (annotation.dims == Ints{} && !tensor.has_rank()) annotation.dims.reset();
  if (tensor.quantization() != nullptr && IsInteger(annotation.dtype))
    ReadScales(*tensor.quantization(), annotation);
  return annotation;
}

Declaration DeclarationOf(const Tensor& tensor, const std::string& name) {
  Declaration declared{.name = name, .element_type = static_cast<int>(TypeOf(tensor))};
  std::vector<DeclaredDim>& dims = declared.dims.emplace();
  for (const int64_t size : DimsOf(tensor)) {
    const DeclaredDim open{.name = dims.empty() ? "batch" : "", .usual_size = size};
    dims.push_back(IsOpen(tensor, dims.size()) ? open : DeclaredDim{size});
  }
  return declared;
}

}  // namespace onnxcc::tflite
