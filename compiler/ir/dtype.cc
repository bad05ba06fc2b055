#include "ir/dtype.h"

#include <array>
#include <ostream>

namespace onnxcc {
namespace {

enum class Kind : uint8_t { kNone, kBool, kSigned, kUnsigned, kFloat };

struct Traits {
  std::string_view name;
  int bits = 0;
  Kind kind = Kind::kNone;
};

// Indexed by the ONNX code.
constexpr std::array<Traits, 29> kTraits = {{
    {"index", 64, Kind::kSigned},
    {"f32", 32, Kind::kFloat},
    {"u8", 8, Kind::kUnsigned},
    {"i8", 8, Kind::kSigned},
    {"u16", 16, Kind::kUnsigned},
    {"i16", 16, Kind::kSigned},
    {"i32", 32, Kind::kSigned},
    {"i64", 64, Kind::kSigned},
    {},
    {"bool", 8, Kind::kBool},
    {"f16", 16, Kind::kFloat},
    {"f64", 64, Kind::kFloat},
    {"u32", 32, Kind::kUnsigned},
    {"u64", 64, Kind::kUnsigned},
    {},
    {},
    {"bf16", 16, Kind::kFloat},
    {"f8e4m3fn", 8, Kind::kFloat},
    {"f8e4m3fnuz", 8, Kind::kFloat},
    {"f8e5m2", 8, Kind::kFloat},
    {"f8e5m2fnuz", 8, Kind::kFloat},
    {"u4", 4, Kind::kUnsigned},
    {"i4", 4, Kind::kSigned},
    {"f4e2m1", 4, Kind::kFloat},
    {"f8e8m0", 8, Kind::kFloat},
    {"u2", 2, Kind::kUnsigned},
    {"i2", 2, Kind::kSigned},
    {"f6e2m3", 6, Kind::kFloat},
    {"f6e3m2", 6, Kind::kFloat},
}};

const Traits& TraitsOf(DType type) { return kTraits[static_cast<size_t>(type)]; }

}  // namespace

std::optional<DType> DTypeFromOnnx(int64_t code) {
  if (code < 1 || code >= std::ssize(kTraits) || kTraits[code].kind == Kind::kNone) return std::nullopt;
  return static_cast<DType>(code);
}

std::optional<DType> DTypeFromName(std::string_view name) {
  for (size_t code = 0; code < kTraits.size() && !name.empty(); ++code) {
    if (kTraits[code].name == name) return static_cast<DType>(code);
  }
  return std::nullopt;
}

std::string_view Name(DType type) { return TraitsOf(type).name; }
std::ostream& operator<<(std::ostream& out, DType type) { return out << Name(type); }

int Bits(DType type) { return TraitsOf(type).bits; }

int64_t ByteSize(DType type, int64_t elements) {
  const int bits = Bits(type);
  return bits >= 8 ? elements * (bits / 8) : (elements * bits + 7) / 8;
}

bool IsFloat(DType type) { return TraitsOf(type).kind == Kind::kFloat; }
bool IsSigned(DType type) { return TraitsOf(type).kind == Kind::kSigned; }
bool IsInteger(DType type) { return IsSigned(type) || TraitsOf(type).kind == Kind::kUnsigned; }

DType ArithmeticType(DType type) {
  if (IsFloat(type)) return Bits(type) < 32 ? DType::kF32 : type;
  if (Bits(type) < 8) return IsSigned(type) ? DType::kI8 : DType::kU8;
  return type;
}

Interval RangeOf(DType type) {
  if (type == DType::kBool) return {0, 1};
  if (IsFloat(type) || Bits(type) == 64) return {};
  const int64_t count = int64_t{1} << Bits(type);
  return IsSigned(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

}  // namespace onnxcc
