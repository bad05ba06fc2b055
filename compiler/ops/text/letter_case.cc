#include "ops/text/letter_case.h"

#include <algorithm>

#include "ir/shape.h"
#include "ops/algebra.h"
#include "ops/tensor/indexing.h"
#include "ops/text/unicode.h"

namespace onnxcc {
namespace {

constexpr int kLongestEncoding = 4;
constexpr int kBitsPerContinuation = 6;

// A table from each code point to its other case. Most blocks of 64 code points have no letters, so equal
// blocks are stored once. An entry is the exclusive or of the two cases, which lie in the same plane of
// 65,536.
class CaseTable {
 public:
  explicit CaseTable(CaseMapping mapping) {
    std::vector<Ints> blocks = {Ints(kBlock, 0)};
    Ints numbers;
    for (char32_t first = 0; first <= kLastCodePoint; first += kBlock) {
      Ints block;
      for (char32_t point = first; point < first + kBlock; ++point) block.push_back(point ^ mapping(point));
      numbers.push_back(std::ranges::find(blocks, block) - blocks.begin());
      if (numbers.back() == std::ssize(blocks)) blocks.push_back(std::move(block));
    }
    // A load past the end gives zero, which is the block without letters.
    while (numbers.back() == 0) numbers.pop_back();
    Ints entries;
    for (const Ints& block : blocks) entries = Joined(std::move(entries), block);
    numbers_ = Constant(Tensor::FromInts(DType::kU8, {std::ssize(numbers)}, numbers));
    blocks_ = Constant(Tensor::FromInts(DType::kU16, {std::ssize(blocks), kBlock}, entries));
  }

  Expr operator()(const Expr& point) const {
    const Expr position = Cast(DType::kIndex, point);
    const Expr block = Cast(DType::kIndex, numbers_(position / kBlock));
    return point ^ Cast(DType::kI32, blocks_(block, position % kBlock));
  }

 private:
  static constexpr int kBlock = 64;
  Value numbers_;
  Value blocks_;
};

Expr Int32(int64_t value) { return ConstBits(DType::kI32, value); }

Expr EncodedLength(const Expr& point) {
  Expr length = Int32(1);
  for (const int first : {0x80, 0x800, 0x10000}) length = length + Cast(DType::kI32, point >= first);
  return length;
}

// The high bits of the first byte of a character of `length` bytes, which is at least 2.
int LeadMark(int length) { return (0xFF00 >> length) & 0xFF; }

// Byte `k` of the encoding of `point`.
Expr EncodedByte(const Expr& point, const Expr& k) {
  const Expr length = EncodedLength(point);
  const Expr bits = ShiftRight(point, Max(length - 1 - k, 0) * kBitsPerContinuation);
  Expr mark = Int32(0);
  for (int own = 2; own <= kLongestEncoding; ++own)
    mark = Select(Eq(length, own), Int32(LeadMark(own)), mark);
  return Select(Eq(k, 0), bits | mark, (bits & 0x3F) | 0x80);
}

// The character that starts at the byte `i` of `rows`, or 0 if none does.
Expr DecodeAt(Value rows, const Indices& i) {
  const auto byte = [&](int offset) { return Cast(DType::kI32, rows(i[0], i[1] + offset)); };
  Expr decoded = Select(byte(0) < 0x80, byte(0), Int32(0));
  for (int length = 2; length <= kLongestEncoding; ++length) {
    Expr is_valid = Eq(byte(0) & LeadMark(length + 1), LeadMark(length));
    Expr point = byte(0) & (0x7F >> length);
    for (int k = 1; k < length; ++k) {
      is_valid = is_valid && Eq(byte(k) & 0xC0, 0x80);
      point = point * (1 << kBitsPerContinuation) + (byte(k) & 0x3F);
    }
    decoded = Select(is_valid && Eq(EncodedLength(point), length), point, decoded);
  }
  return decoded;
}

// The length that a first byte announces.
Expr AnnouncedLength(const Expr& lead) {
  Expr length = Int32(1);
  for (int own = 2; own <= kLongestEncoding; ++own)
    length = length + Cast(DType::kI32, lead >= LeadMark(own));
  return length;
}

}  // namespace

Value WithCase(Value rows, CaseMapping mapping, int64_t width) {
  const CaseTable table(mapping);
  const Value mapped = Compute(rows.shape(), [&](const Indices& i) { return table(DecodeAt(rows, i)); });
  const int64_t most_bytes = WidthInOtherCase(rows.dim(1).range().max);
  const DType count_type = most_bytes <= RangeOf(DType::kU8).max ? DType::kU8 : DType::kI32;
  // A byte that belongs to no character is copied, and the zeros after the end are not.
  const Value lengths = Compute(rows.shape(), [&](const Indices& i) {
    Expr is_copied = Ne(rows(i), 0);
    for (int k = 1; k < kLongestEncoding; ++k) {
      const Indices earlier = {i[0], i[1] - k};
      is_copied = is_copied && (Eq(mapped(earlier), 0) || AnnouncedLength(rows(earlier)) <= k);
    }
    return Cast(count_type, Select(Ne(mapped(i), 0), EncodedLength(mapped(i)), Cast(DType::kI32, is_copied)));
  });
  const Value ends = Cumulative(Reducer::kSum, lengths, 1);
  const Value empty = Full({rows.dim(0), width}, Const(DType::kU8, 0));
  const Value changed = Update(empty, Joined(rows.shape(), {kLongestEncoding}), [&](const Indices& at) {
    const Indices i = Part(at, 0, 2);
    const Expr k = Cast(DType::kI32, at[2]);
    const Expr byte = Select(Ne(mapped(i), 0), Cast(DType::kU8, EncodedByte(mapped(i), k)), rows(i));
    const Expr place = Cast(DType::kI32, ends(i[0], i[1] - 1)) + k;
    return Write{{i[0], Cast(DType::kIndex, place)}, byte, place < Cast(DType::kI32, ends(i))};
  });
  if (most_bytes <= width) return changed;
  const Value longest = Reduce(Reducer::kMax, ends, {0, 1}, kDropDims);
  return Checked(changed, Cast(DType::kI32, longest()) <= width, RunError::kSize);
}

}  // namespace onnxcc
