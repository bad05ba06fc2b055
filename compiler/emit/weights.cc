// Small tensors are written as numbers, for people to read. Large ones are string literals, which a C
// compiler takes in at a tenth of the time and a third of the memory. Both are exact to the bit.
// C initialises the first member of a union, so the spelling comes first and the typed array second:
//
//   static const union { float values[2]; } bias = {{ 0.5f, -1.0f, }};
//   static const union { uint32_t bits[2]; float values[2]; } mask = {{ 0u, 4286578688u, }};
//   static const union { struct { char rest[8]; } text; float values[2]; } large = {{ "..." }};
#include "emit/weights.h"

#include <absl/strings/substitute.h>

#include <algorithm>

#include "emit/expression.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr int64_t kMostElementsAsNumbers = 1024;
constexpr int64_t kBytesPerLine = 64;
// Strict C99 allows 4,095 characters in a string. The rows are exactly full, so no terminator is stored.
constexpr int64_t kBytesPerRow = 63 * kBytesPerLine;
constexpr size_t kWeightLineWidth = 100;

constexpr const char* kLittleEndianCheck = R"(
#if defined(__BYTE_ORDER__) && defined(__ORDER_BIG_ENDIAN__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "$0"
#endif
)";

// Elements narrower than a byte have no literals at all.
bool IsWrittenAsStrings(const Tensor& tensor, const Target& target) {
  const int bits = Bits(tensor.dtype());
  if (bits < 8) return tensor.size() > 0;
  return tensor.size() > kMostElementsAsNumbers && (target.little_endian || bits == 8);
}

// Octal escapes are as short as they can be. One that a digit follows needs all three of its own.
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

// Floats are written as the integers of their encoding if there are many, or if one has no decimal literal.
bool IsWrittenAsBits(const Tensor& tensor) {
  if (tensor.dtype() != DType::kF32 && tensor.dtype() != DType::kF64) return false;
  if (tensor.size() > kMostElementsAsNumbers) return true;
  for (int64_t k = 0; k < tensor.size(); ++k) {
    if (!HasDecimalLiteral(tensor.dtype(), tensor.At(k))) return true;
  }
  return false;
}

// The bytes are cut into full rows and a rest, which is never empty.
int64_t FullRows(std::string_view bytes) { return (std::ssize(bytes) - 1) / kBytesPerRow; }

std::string StringsMember(std::string_view bytes) {
  const int64_t rows = FullRows(bytes);
  const std::string rows_member = rows > 0 ? absl::Substitute("char rows[$0][$1]; ", rows, kBytesPerRow) : "";
  return absl::Substitute("struct { $0char rest[$1]; } text; ", rows_member,
                          std::ssize(bytes) - rows * kBytesPerRow);
}

void WriteStrings(std::string& out, std::string_view bytes) {
  const int64_t rows = FullRows(bytes);
  if (rows > 0) {
    out += "{";
    for (int64_t row = 0; row < rows; ++row) WriteString(out, bytes.substr(row * kBytesPerRow, kBytesPerRow));
    out += "},";
  }
  WriteString(out, bytes.substr(rows * kBytesPerRow));
}

}  // namespace

bool DependsOnByteOrder(const Tensor& tensor, const Target& target) {
  return IsWrittenAsStrings(tensor, target) && Bits(tensor.dtype()) > 8;
}

void WriteWeights(std::string& out, const std::string& name, const std::string& attributes,
                  const Tensor& tensor, const Target& target) {
  const DType type = tensor.dtype();
  const bool is_packed = Bits(type) < 8;
  const int64_t count = std::max<int64_t>(is_packed ? ByteSize(type, tensor.size()) : tensor.size(), 1);
  const auto open = [&](const std::string& spelling_member) {
    out += absl::Substitute("static const union { $0$1 values[$2]; } $3 $4 = {{", spelling_member,
                            StorageType(type), count, name, attributes);
  };
  if (IsWrittenAsStrings(tensor, target)) {
    const std::string packed = is_packed ? tensor.Raw() : "";
    const std::string_view bytes = is_packed ? packed : tensor.bytes();
    open(StringsMember(bytes));
    WriteStrings(out, bytes);
  } else if (IsWrittenAsBits(tensor)) {
    const DType bits = type == DType::kF32 ? DType::kU32 : DType::kU64;
    open(Cat(StorageType(bits), " bits[", count, "]; "));
    WriteNumbers(out, tensor, bits);
  } else {
    open("");
    WriteNumbers(out, tensor, type);
  }
  out += "\n}};\n";
}

void WriteTable(std::string& out, const std::string& name, const Tensor& tensor, const Unit& unit) {
  out += "\n";
  WriteWeights(out, name, WeightsSectionMacro(unit), tensor, unit.target);
}

std::string WeightsSectionMacro(const Unit& unit) { return unit.MacroPrefix() + "_WEIGHTS_SECTION"; }

std::string LittleEndianOnly(const std::string& message) {
  return absl::Substitute(kLittleEndianCheck, message);
}

}  // namespace onnxcc
