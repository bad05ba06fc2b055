#include "ops/math/generator.h"

#include "ir/builder.h"
#include "support/hash.h"

namespace onnxcc {
namespace {

// SplitMix64's increment. It is odd, so a state returns only after 2^64 calls, and nearby seeds start far
// apart in that cycle.
constexpr uint64_t kIncrement = 0x9E37'79B9'7F4A'7C15;

Expr Word(uint64_t value) { return ConstBits(DType::kU64, static_cast<Scalar>(value)); }

// The finalisers of SplitMix64 and MurmurHash3. Each bit of `x` changes each bit of the result half of the
// time.
Expr Mix64(Expr x) {
  x = (x ^ ShiftRight(x, 30)) * Word(0xBF58'476D'1CE4'E5B9);
  x = (x ^ ShiftRight(x, 27)) * Word(0x94D0'49BB'1331'11EB);
  return x ^ ShiftRight(x, 31);
}

Expr Mix32(Expr x) {
  x = (x ^ ShiftRight(x, 16)) * 0x85EB'CA6BU;
  x = (x ^ ShiftRight(x, 13)) * 0xC2B2'AE35U;
  return x ^ ShiftRight(x, 16);
}

// The 64-bit key of a site, as u32[2]. It is computed once, so that each element needs only the 32-bit
// arithmetic that vectors and microcontrollers have.
Value KeyOf(const DrawSite& site) {
  const auto mixed = [](const Expr& x) { return Compute({}, ComputeOp{Mix64(x)}); };
  Value key = mixed(site.generator() ^ Word(site.path));
  for (const Expr& trip : site.trips) key = mixed(key() + Cast(DType::kU64, trip + 1) * Word(kIncrement));
  return Compute({2}, [&](const Indices& i) {
    return Cast(DType::kU32, Select(Eq(i[0], 0), key(), ShiftRight(key(), 32)));
  });
}

}  // namespace

DrawSite DrawSite::Inside(std::string_view name) const { return {generator, Hash64(name, path), trips}; }

Value DrawUniform(const DrawSite& site, DType type, const Shape& shape) {
  const Value key = KeyOf(site);
  return Compute(shape, [&](const Indices& i) {
    const Expr bits = Mix32(Mix32(Cast(DType::kU32, Flatten(i, shape)) + key(0)) ^ key(1));
    return Cast(type, Cast(DType::kI32, ShiftRight(bits, 8))) * 0x1p-24;
  });
}

Value Advanced(Value generator) { return Compute({}, ComputeOp{generator() + Word(kIncrement)}); }

}  // namespace onnxcc
