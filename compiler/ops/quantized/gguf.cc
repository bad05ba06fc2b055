// DequantizePacked: weights in the block formats of GGUF files.
//
// A block is a fixed number of bytes that holds the codes of some elements with their scales. Each format is
// a formula for element j of a block. The numbers that it passes to `Block` are byte offsets in the block.
#include <algorithm>
#include <array>

#include "ops/checks.h"
#include "ops/families.h"

namespace onnxcc {
namespace {

Expr Real(const Expr& x) { return Cast(DType::kF32, x); }

// The fields of one block. Integers come as i32, and floats as f32.
struct Block {
  Value bytes;
  Expr start;

  Expr Byte(const Expr& offset) const { return Cast(DType::kI32, bytes(start + offset)); }
  Expr SignedByte(const Expr& offset) const {
    return Cast(DType::kI32, Bitcast(DType::kI8, bytes(start + offset)));
  }
  Expr BytePair(int offset) const { return Byte(offset) | ShiftLeft(Byte(offset + 1), 8); }
  Expr Half(int offset) const { return Real(Bitcast(DType::kF16, Cast(DType::kU16, BytePair(offset)))); }
  Expr Float(int offset) const {
    return Bitcast(DType::kF32, BytePair(offset) | ShiftLeft(BytePair(offset + 2), 16));
  }

  // Code j of `bits` bits. Consecutive codes lie in the lowest bits of `run` consecutive bytes, then in the
  // next bits of the same bytes, and so on until those are full.
  Expr Code(int offset, int bits, int run, const Expr& j) const {
    const int per_byte = 8 / bits;
    const Expr byte = Byte(offset + j / (run * per_byte) * run + j % run);
    return ShiftRight(byte, Cast(DType::kI32, j / run % per_byte * bits)) & ((1 << bits) - 1);
  }
};

using Decoder = Expr (*)(const Block& b, const Expr& j);

Expr LookUp(const Floats& table, const Expr& code) {
  return Constant(Tensor::FromDoubles(DType::kF32, {std::ssize(table)}, table))(code);
}

Expr NonLinearLevel(const Expr& code) {
  return LookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

// Twice the value of an E2M1 float. The scales of the formats that use it are halved to match.
Expr DoubledFp4(const Expr& code) {
  return LookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

// A word of fifth bits, and then the low four bits of each code.
Expr FiveBitCode(const Block& b, int offset, const Expr& j) {
  return b.Code(offset + 4, 4, 16, j) + b.Code(offset, 1, 1, j) * 16;
}

Expr DecodeQ2K(const Block& b, const Expr& j) {
  const Expr factors = b.Byte(j / 16);
  const Expr scale = b.Half(80) * Real(factors & 15);
  return scale * Real(b.Code(16, 2, 32, j)) - b.Half(82) * Real(ShiftRight(factors, 4));
}

Expr DecodeQ3K(const Block& b, const Expr& j) {
  const Expr factor = b.Code(96, 4, 8, j / 16) + b.Code(104, 2, 4, j / 16) * 16 - 32;
  const Expr level = b.Code(32, 2, 32, j) + b.Code(0, 1, 32, j) * 4 - 4;
  return b.Half(108) * Real(factor) * Real(level);
}

// Q4_K and Q5_K have a scale and a minimum of six bits for each 32 elements. The first four of each have a
// byte of their own, whose two spare bits are the high bits of the last four.
Expr WithSixBitFactors(const Block& b, const Expr& j, const Expr& code) {
  const Expr group = j / 32;
  const auto factor = [&](int offset, const Expr& low_bits) {
    const Expr byte = b.Byte(offset + group % 4);
    return Real(Select(group < 4, byte & 63, low_bits + ShiftRight(byte, 6) * 16));
  };
  const Expr nibbles = b.Byte(12 + group % 4);
  const Expr scale = b.Half(0) * factor(4, nibbles & 15);
  return scale * Real(code) - b.Half(2) * factor(8, ShiftRight(nibbles, 4));
}

Expr DecodeQ5K(const Block& b, const Expr& j) {
  return WithSixBitFactors(b, j, b.Code(48, 4, 32, j) + b.Code(16, 1, 32, j) * 16);
}

Expr DecodeQ6K(const Block& b, const Expr& j) {
  const Expr level = b.Code(0, 4, 64, j) + b.Code(128, 2, 32, j) * 16 - 32;
  return b.Half(208) * Real(b.SignedByte(192 + j / 16)) * Real(level);
}

Expr DecodeIq4Xs(const Block& b, const Expr& j) {
  const Expr factor = b.Code(4, 4, 1, j / 32) + b.Code(2, 2, 1, j / 32) * 16 - 32;
  return b.Half(0) * Real(factor) * NonLinearLevel(b.Code(8, 4, 16, j));
}

// A byte is a fraction whose leading digits in base 3 are the codes. Runs of 32, 16 and 4 bytes hold 160, 80
// and 16 of them.
Expr DecodeTq1(const Block& b, const Expr& j) {
  const auto by_run = [&](const Expr& first, const Expr& second, const Expr& third) {
    const Expr later = Select(j < 240, second, third);
    return Select(j < 160, first, later);
  };
  const Expr byte = b.Byte(by_run(j % 32, 32 + j % 16, 48 + j % 4));
  const Expr digit = by_run(j / 32, (j - 160) / 16, (j - 240) / 4);
  const Value powers = Constant(Tensor::FromInts(DType::kI32, {5}, {1, 3, 9, 27, 81}));
  const Expr fraction = (byte * powers(digit)) & 255;
  return b.Half(52) * Real(ShiftRight(fraction * 3, 8) - 1);
}

// The scale is 2 to the power of the first byte less 128, which is subnormal for 0 and 1.
Expr DecodeMxfp4(const Block& b, const Expr& j) {
  const Expr exponent = b.Byte(0);
  const Expr scale_bits = Select(exponent < 2, ShiftLeft(exponent + 1, 21), ShiftLeft(exponent - 1, 23));
  return Bitcast(DType::kF32, scale_bits) * DoubledFp4(b.Code(1, 4, 16, j));
}

// Each 16 elements have an E4M3 scale without a sign, whose code for NaN stands for zero.
Expr DecodeNvfp4(const Block& b, const Expr& j) {
  const Expr code = b.Byte(j / 16);
  const Expr magnitude = Real(Bitcast(DType::kF8E4M3FN, Cast(DType::kU8, code & 127)));
  const Expr greatest = Select(Eq(code, 255), Const(DType::kF32, 480), Const(DType::kF32, 0));
  const Expr scale = Select(Eq(code & 127, 127), greatest, magnitude) * 0.5;
  return scale * DoubledFp4(b.Code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int elements;  // In a block.
  int bytes;
  Decoder decode;
};

using B = const Block&;
using J = const Expr&;

constexpr auto kFormats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, [](B b, J j) { return b.Half(0) * Real(b.Code(2, 1, 1, j) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](B b, J j) { return b.Half(0) * Real(b.Code(2, 2, 1, j) - 1); }},
    {"gguf:q4_0", 32, 18, [](B b, J j) { return b.Half(0) * Real(b.Code(2, 4, 16, j) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b, J j) { return b.Half(0) * Real(b.Code(4, 4, 16, j)) + b.Half(2); }},
    {"gguf:q5_0", 32, 22, [](B b, J j) { return b.Half(0) * Real(FiveBitCode(b, 2, j) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b, J j) { return b.Half(0) * Real(FiveBitCode(b, 4, j)) + b.Half(2); }},
    {"gguf:q8_0", 32, 34, [](B b, J j) { return b.Half(0) * Real(b.SignedByte(2 + j)); }},
    {"gguf:q8_1", 32, 36, [](B b, J j) { return b.Half(0) * Real(b.SignedByte(4 + j)); }},
    {"gguf:q2_k", 256, 84, DecodeQ2K},
    {"gguf:q3_k", 256, 110, DecodeQ3K},
    {"gguf:q4_k", 256, 144, [](B b, J j) { return WithSixBitFactors(b, j, b.Code(16, 4, 32, j)); }},
    {"gguf:q5_k", 256, 176, DecodeQ5K},
    {"gguf:q6_k", 256, 210, DecodeQ6K},
    {"gguf:q8_k", 256, 292, [](B b, J j) { return b.Float(0) * Real(b.SignedByte(4 + j)); }},
    {"gguf:iq4_nl", 32, 18, [](B b, J j) { return b.Half(0) * NonLinearLevel(b.Code(2, 4, 16, j)); }},
    {"gguf:iq4_xs", 256, 136, DecodeIq4Xs},
    {"gguf:tq1_0", 256, 54, DecodeTq1},
    {"gguf:tq2_0", 256, 66, [](B b, J j) { return b.Half(64) * Real(b.Code(0, 2, 32, j) - 1); }},
    {"gguf:mxfp4", 32, 17, DecodeMxfp4},
    {"gguf:nvfp4", 64, 36, DecodeNvfp4},
});

const Format& ReadFormat(const OnnxNode& node) {
  const std::string name = node.String("format");
  Strings known;
  for (const Format& format : kFormats) {
    if (format.name == name) return format;
    known.emplace_back(format.name);
  }
  // IQ1, IQ2 and IQ3 index GGML's codebooks, which would bring their licence into the generated C.
  Unsupported("the format '", name, "' is not supported\n  store the weights in one of ", Join(known));
}

Outputs DequantizePacked(const OnnxNode& node) {
  const Format& format = ReadFormat(node);
  const DType type = node.Type("output_dtype", DType::kF32);
  if (!IsFloat(type)) Invalid("the output type is ", type);
  if (node[0].dtype() != DType::kU8) Invalid("the blocks must be u8, not ", node[0].dtype());
  const Ints dims = node.IntList("shape");
  if (dims.empty() || dims.back() % format.elements != 0)
    Invalid("the last dimension must be a multiple of the ", format.elements, " elements of a block");
  const int64_t blocks = ElementCount(dims) / format.elements;
  const Value bytes = RequireShape(node[0], {blocks * format.bytes}, "the input");
  const Value decoded = Compute({blocks, format.elements}, [&](const Indices& i) {
    return Cast(type, format.decode({bytes, i[0] * format.bytes}, i[1]));
  });
  return Reshape(decoded, ToShape(dims));
}

}  // namespace

Operators GgufOperators() { return {{"DequantizePacked", 29, DequantizePacked}}; }

}  // namespace onnxcc
