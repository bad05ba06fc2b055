// Element types.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace onnxcc {

// The values are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kIndex = 0,  // Dimensions and positions: an integer that never wraps. No tensor holds it.
  kF32 = 1,
  kU8 = 2,
  kI8 = 3,
  kU16 = 4,
  kI16 = 5,
  kI32 = 6,
  kI64 = 7,
  kBool = 9,
  kF16 = 10,
  kF64 = 11,
  kU32 = 12,
  kU64 = 13,
  kBF16 = 16,
  kF8E4M3FN = 17,
  kF8E4M3FNUZ = 18,
  kF8E5M2 = 19,
  kF8E5M2FNUZ = 20,
  kU4 = 21,
  kI4 = 22,
  kF4E2M1 = 23,
  kF8E8M0 = 24,
  kU2 = 25,
  kI2 = 26,
  kF6E2M3 = 27,
  kF6E3M2 = 28,
};

// Nothing for strings, complex numbers and unknown codes.
std::optional<DType> DTypeFromOnnx(int64_t code);
std::optional<DType> DTypeFromName(std::string_view name);
std::string_view Name(DType type);  // "f32", "u8", "bool"
std::ostream& operator<<(std::ostream& out, DType type);

int Bits(DType type);                            // In memory: a bool takes 8.
int64_t ByteSize(DType type, int64_t elements);  // Packed, as in ONNX raw_data.
bool IsFloat(DType type);
inline bool IsHalf(DType type) { return type == DType::kF16 || type == DType::kBF16; }
bool IsInteger(DType type);  // Not bool, but kIndex.
bool IsSigned(DType type);   // Of an integer type.

// The type that arithmetic runs in: f32 for narrower floats, i8 or u8 for sub-byte integers, else `type`.
DType ArithmeticType(DType type);

// A closed range of integers. The ends of int64_t stand for "unbounded".
struct Interval {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
  bool Contains(Interval other) const { return min <= other.min && other.max <= max; }
  bool operator==(const Interval&) const = default;
};

// The values of an integer type or of bool. Unbounded for u64, which int64_t cannot describe.
Interval RangeOf(DType type);

}  // namespace onnxcc
