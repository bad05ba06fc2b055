// Small tensors are written as numbers, for people to read. Large ones are string literals, which a C
// compiler takes in at a tenth of the time and a third of the memory. Both are exact to the bit.
#include "emit/weights.h"

#include <algorithm>

#include "emit/expression.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr int64_t kLargestReadable = 1024;  // Elements.
constexpr int64_t kBytesPerLine = 64;
// Strict C99 allows 4,095 characters in a string. The rows are exactly full, so no terminator is stored.
constexpr int64_t kBytesPerRow = 63 * kBytesPerLine;
constexpr size_t kWeightLineWidth = 100;

bool AsStrings(const Tensor& tensor, const Target& target) {
  const int bits = Bits(tensor.dtype());
  return tensor.size() > 0 &&
         (bits < 8 || (tensor.size() > kLargestReadable && (target.little_endian || bits == 8)));
}

void WriteString(std::string& out, std::string_view bytes) {
  for (size_t k = 0; k < bytes.size(); ++k) {
    if (k % kBytesPerLine == 0) out += k == 0 ? "\n  \"" : "\"\n  \"";
    const auto byte = static_cast<uint8_t>(bytes[k]);
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?') {
      out += bytes[k];
      continue;
    }
    const bool digit_follows = k + 1 < bytes.size() && bytes[k + 1] >= '0' && bytes[k + 1] <= '7';
    out += '\\';
    for (int shift : {6, 3, 0}) {
      if (digit_follows || shift == 0 || byte >> shift) out += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  out += "\",";
}

void WriteNumbers(std::string& out, const Tensor& tensor, DType type) {
  size_t line = 0;
  for (int64_t k = 0; k < tensor.size(); ++k) {
    if (k == 0 || out.size() - line > kWeightLineWidth) {
      line = out.size();
      out += "\n ";
    }
    out.append(" ").append(Literal(type, tensor.At(k))).append(",");
  }
  if (tensor.size() == 0) out += "0";
}

// Infinities, NaNs and subnormals have no portable literal.
bool HasOnlyPlainFloats(const Tensor& tensor) {
  for (int64_t k = 0; k < tensor.size(); ++k) {
    if (Literal(tensor.dtype(), tensor.At(k)).starts_with('f')) return false;
  }
  return true;
}

}  // namespace

bool DependsOnByteOrder(const Tensor& tensor, const Target& target) {
  return AsStrings(tensor, target) && Bits(tensor.dtype()) > 8;
}

void WriteWeights(std::string& out, const std::string& name, const std::string& attributes,
                  const Tensor& tensor, const Target& target) {
  const DType type = tensor.dtype();
  const int64_t count = std::max<int64_t>(Bits(type) < 8 ? ByteSize(type, tensor.size()) : tensor.size(), 1);
  const auto open = [&](const std::string& first_member) {
    out += Cat("static const union { ", first_member, StorageType(type), " values[", count, "]; } ", name,
               " ", attributes, " = {{");
  };
  if (AsStrings(tensor, target)) {
    const std::string packed = Bits(type) < 8 ? tensor.Raw() : "";
    const std::string_view bytes = Bits(type) < 8 ? packed : tensor.bytes();
    const int64_t rows = (std::ssize(bytes) - 1) / kBytesPerRow;
    open(Cat("struct { ", rows ? Cat("char rows[", rows, "][", kBytesPerRow, "]; ") : "", "char rest[",
             std::ssize(bytes) - rows * kBytesPerRow, "]; } text; "));
    for (int64_t row = 0; row < rows; ++row) {
      out += row == 0 ? "{" : "";
      WriteString(out, bytes.substr(row * kBytesPerRow, kBytesPerRow));
    }
    out += rows ? "}," : "";
    WriteString(out, bytes.substr(rows * kBytesPerRow));
  } else if ((type == DType::kF32 || type == DType::kF64) &&
             (tensor.size() > kLargestReadable || !HasOnlyPlainFloats(tensor))) {
    const DType bits = type == DType::kF32 ? DType::kU32 : DType::kU64;
    open(Cat(StorageType(bits), " bits[", count, "]; "));
    WriteNumbers(out, tensor, bits);
  } else {
    open("");
    WriteNumbers(out, tensor, type);
  }
  out += "\n}};\n";
}

std::string LittleEndianOnly(std::string_view message) {
  return Cat(
      "\n#if defined(__BYTE_ORDER__) && defined(__ORDER_BIG_ENDIAN__) && __BYTE_ORDER__ == "
      "__ORDER_BIG_ENDIAN__\n#error \"",
      message, "\"\n#endif\n");
}

}  // namespace onnxcc
