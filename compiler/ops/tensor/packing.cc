// Pack and Unpack: small codes as a stream of bits along one axis, the least significant bit first.
//
// The codes are the digits of a number in some radix, a group of them to each number. With `bits = 3`, a
// group is one digit in radix 8. With `radix = 3, group_size = 5`, five digits make a field of 8 bits.
#include <bit>

#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

struct Grouping {
  int64_t radix = 0;
  Ints place_values;  // Of the digits of a group.
  int field_bits = 0;

  int64_t size() const { return std::ssize(place_values); }
  DType field_type() const { return field_bits <= 32 ? DType::kU32 : DType::kU64; }
  Expr Fields(const Expr& codes) const { return CeilDiv(codes, size()); }
  Expr Words(const Expr& codes, DType word) const { return CeilDiv(Fields(codes) * field_bits, Bits(word)); }
};

Grouping ReadGrouping(const OnnxNode& node) {
  if (node.HasAttribute("bits")) {
    if (node.HasAttribute("radix") || node.HasAttribute("group_size"))
      Invalid("the attribute 'bits' excludes 'radix' and 'group_size'");
    const int64_t bits = node.Int("bits");
    if (bits < 1 || bits > 8) Invalid("the attribute 'bits' must be from 1 to 8");
    return {.radix = int64_t{1} << bits, .place_values = {1}, .field_bits = static_cast<int>(bits)};
  }
  Grouping grouping{.radix = node.Int("radix")};
  if (grouping.radix < 2 || grouping.radix > 256) Invalid("the attribute 'radix' must be from 2 to 256");
  int64_t values = 1;
  while (grouping.size() < CountAttribute(node, "group_size")) {
    if (values > INT64_MAX / grouping.radix) Invalid("a group has more than 63 bits");
    grouping.place_values.push_back(values);
    values *= grouping.radix;
  }
  grouping.field_bits = std::bit_width(static_cast<uint64_t>(values - 1));
  return grouping;
}

DType ExpectWordType(DType type) {
  if (type != DType::kU8 && type != DType::kU32) Invalid("the packed words must be u8 or u32, not ", type);
  return type;
}

// Reads the elements of `x` along `axis` as a stream of fields of `from_bits`, and cuts it into `count`
// fields of `to_bits`. The type of `x` is wide enough for both.
Value Recut(Value x, int64_t axis, int from_bits, int to_bits, const Expr& count) {
  const DType type = x.dtype();
  const bool stays_within_one = from_bits % to_bits == 0;
  const int64_t most_sources = stays_within_one ? 1 : (to_bits + from_bits - 2) / from_bits + 1;
  const Expr mask = Cast(type, ConstBits(DType::kU64, static_cast<Scalar>((uint64_t{1} << to_bits) - 1)));
  return Compute(With(x.shape(), axis, count), [&](const Indices& i) {
    const Expr first = i[axis] * to_bits / from_bits;
    const Expr skipped_bits = i[axis] * to_bits % from_bits;
    Expr field = ShiftRight(x(With(i, axis, first)), Cast(type, skipped_bits));
    for (int64_t k = 1; k < most_sources; ++k)
      field = field | ShiftLeft(x(With(i, axis, first + k)), Cast(type, k * from_bits - skipped_bits));
    return field & mask;
  });
}

Outputs Pack(const OnnxNode& node) {
  const Value codes = node[0];
  if (codes.dtype() != DType::kU8) Invalid("the codes must be u8, not ", codes.dtype());
  const int64_t axis = NormalAxis(node.Int("axis", -1), codes.rank());
  const Grouping grouping = ReadGrouping(node);
  const DType word = ExpectWordType(node.Type("output_type", DType::kU8));
  const DType type = grouping.field_type();
  const Shape shape = With(codes.shape(), axis, grouping.Fields(codes.dim(axis)));
  const Value fields = Compute(shape, [&](const Indices& i) {
    Expr field = Const(type, 0);
    for (int64_t k = 0; k < grouping.size(); ++k) {
      const Expr digit = Cast(type, codes(With(i, axis, i[axis] * grouping.size() + k)));
      field = field + digit * ConstBits(type, grouping.place_values[k]);
    }
    return field;
  });
  return Cast(word,
              Recut(fields, axis, grouping.field_bits, Bits(word), grouping.Words(codes.dim(axis), word)));
}

Outputs Unpack(const OnnxNode& node) {
  const DType word = ExpectWordType(node[0].dtype());
  const int64_t axis = NormalAxis(node.Int("axis", -1), node[0].rank());
  const Grouping grouping = ReadGrouping(node);
  const Expr stored = node[0].dim(axis);
  Expr count = IndexElement(node[1], "the count");
  if (count.Contains(Op::kLoad)) {
    const int64_t most_fields = stored.range().max * Bits(word) / grouping.field_bits;
    count = RunTimeSize(count, {0, most_fields * grouping.size()});
  }
  const Value words = Require(node[0], count >= 0 && Eq(stored, grouping.Words(count, word)), stored,
                              " words do not hold ", count, " codes");
  const DType type = grouping.field_type();
  const Value fields =
      Recut(Cast(type, words), axis, Bits(word), grouping.field_bits, grouping.Fields(count));
  if (grouping.size() == 1) return Cast(DType::kU8, fields);
  const Value place_values = Constant(Tensor::FromInts(type, {grouping.size()}, grouping.place_values));
  return Compute(With(words.shape(), axis, count), [&](const Indices& i) {
    const Expr field = fields(With(i, axis, i[axis] / grouping.size()));
    return Cast(DType::kU8, field / place_values(i[axis] % grouping.size()) % grouping.radix);
  });
}

}  // namespace

Operators PackingOperators() { return {{"Pack", 29, Pack}, {"Unpack", 29, Unpack}}; }

}  // namespace onnxcc
