// The operators that ONNX Runtime's weight-only quantiser writes. A weight has 2, 4 or 8 bits, and each block
// of weights has its own scale and zero point:
//
//   w[column, k] = (code[column, k] - zero[column, k / block]) * scale[column, k / block]
#include "ops/contrib/fused.h"
#include "ops/families.h"
#include "ops/operand.h"
#include "ops/quantized/quantized.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

int64_t FieldBits(const OnnxNode& node) {
  const int64_t bits = node.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Unsupported("weights of ", bits, " bits are not supported");
  return bits;
}

// The accuracy_level of MatMulNBits that lets it round its input to bytes.
constexpr int64_t kInt8Accuracy = 4;
constexpr int32_t kInfinityBits = 0x7F800000;

// `x` as [..., block, element], padded with zeros. Each block is rounded to 127 steps on either side of zero.
Value RoundedInBlocks(Value x, int64_t block) {
  const int64_t last = x.rank() - 1;
  const Shape shape = Joined(With(x.shape(), last, CeilDiv(x.dim(last), Expr(block))), {block});
  const Value blocks = Compute(shape, [&](const Indices& i) {
    return Cast(DType::kF32, x(Joined(Part(i, 0, last), {i[last] * block + i[last + 1]})));
  });
  // The encodings of magnitudes are ordered like the magnitudes, with NaN last, so that a NaN spreads.
  const Value sizes = Map(blocks, [](const Expr& e) { return Bitcast(DType::kI32, e) & INT32_MAX; });
  // An infinity has no step, and gives NaN too.
  const Value scales = Map(Reduce(Reducer::kMax, sizes, {last + 1}, kKeepDims), [](const Expr& peak) {
    return Bitcast(DType::kF32, Select(peak < kInfinityBits, peak, INT32_MAX)) / 127.0;
  });
  const Scaling scaling{scales, {}};
  return Cast(x.dtype(), Dequantize(Quantize(blocks, scaling, DType::kI8), scaling));
}

// The weights of MatMulNBits.
struct BlockWeights {
  Value codes;   // [columns, blocks * block], perhaps with padding at the end of a row.
  Value scales;  // [columns, blocks]
  Value zeros;   // One for each scale, as codes or as floats.

  // The real value of weight `k` of a column, which belongs to this block.
  Expr At(const Expr& column, const Expr& k, const Expr& block) const {
    const Indices group = {column, block};
    const DType type = scales.dtype();
    if (IsFloat(zeros.dtype()))
      return (Cast(type, codes(column, k)) - Cast(type, zeros(group))) * scales(group);
    return Cast(type, Dequantize(codes(column, k), scales(group), zeros(group)));
  }
};

BlockWeights ReadBlockWeights(const OnnxNode& node, int64_t columns, const Expr& blocks, int64_t block) {
  const int64_t bits = FieldBits(node);
  const auto unpacked = [&](size_t k, const Expr& fields) {
    return UnpackedFields(Reshape(node[k], {columns, CeilDiv(fields * bits, Expr(8))}), bits);
  };
  const Value codes = unpacked(1, blocks * block);
  const Value scales = Reshape(ExpectFloat(node[2]), {columns, blocks});
  if (!node.Has(3)) return {codes, scales, Full(scales.shape(), Const(DType::kU8, 1 << (bits - 1)))};
  return {codes, scales, IsFloat(node[3].dtype()) ? Reshape(node[3], scales.shape()) : unpacked(3, blocks)};
}

Outputs MatMulNBits(const OnnxNode& node) {
  const int64_t accuracy_level = node.Int("accuracy_level", 0);
  if (node.Flag("weight_prepacked")) Unsupported("the weights are packed for a GPU");
  const int64_t bits = FieldBits(node);
  const int64_t depth = CountAttribute(node, "K");
  const int64_t columns = CountAttribute(node, "N");
  const int64_t block = CountAttribute(node, "block_size");
  if (Product(node[1].shape()).AsInt() == 0) {
    // Empty weights stand for a projection that was left out, such as that of an absent adapter.
    ExpectMinRank(ExpectFloat(node[0]), 1, "the input");
    const Shape shape = With(node[0].shape(), node[0].rank() - 1, columns);
    return PlusOptional(Full(shape, Const(node[0].dtype(), 0)), node, 5);
  }
  const Expr blocks = CeilDiv(Expr(depth), Expr(block));
  const BlockWeights weights = ReadBlockWeights(node, columns, blocks, block);
  // This input names the block of each row, where the blocks are not runs of rows.
  const Value groups =
      node.Has(4) ? CheckedIndices(RequireShape(node[4], {depth}, "g_idx"), blocks) : Value();
  // Lower accuracy levels allow 16-bit floats at most, which no target here multiplies faster than f32.
  const bool in_bytes =
      accuracy_level == kInt8Accuracy && !groups.defined() && !IsFloat(weights.zeros.dtype()) && bits > 2;
  if (!in_bytes) {
    const Value real = Compute({depth, columns}, [&](const Indices& i) {
      return weights.At(i[1], i[0], groups.defined() ? groups(i[0]) : i[0] / block);
    });
    return PlusOptional(MatMul(node[0], real), node, 5);
  }
  ExpectMinRank(node[0], 1, "the input");
  ExpectSameType(node[0], weights.scales);
  const Value x = Require(node[0], Eq(node[0].dim(-1), depth), "the input must have ", depth, " columns");
  const Value rounded = RoundedInBlocks(x, block);
  const int64_t last = x.rank() - 1;
  const Value y =
      Sum(With(x.shape(), last, columns), {blocks, block}, [&](const Indices& i, const Indices& r) {
        return rounded(Joined(Part(i, 0, last), r)) * weights.At(i[last], r[0] * block + r[1], r[0]);
      });
  return PlusOptional(y, node, 5);
}

// The real values of the table of GatherBlockQuantized, in f32. Integers have a zero point for each block.
// Narrow floats have none, and their scales may be shared along any axis.
Value DequantizedTable(const OnnxNode& node) {
  const bool is_float = IsFloat(node[0].dtype());
  const bool packed = node[0].dtype() == DType::kU8;
  const int64_t bits = packed ? FieldBits(node) : node.Int("bits", 4);
  const int64_t axis = NormalAxis(node.Int("quantize_axis", 1), node[0].rank());
  const Value data = packed ? UnpackedFields(node[0], bits) : ExpectNumber(node[0]);
  const int64_t stated_block = CountAttribute(node, "block_size", 128, is_float ? 0 : 1);
  const Expr block = stated_block == 0 ? Max(data.dim(axis), 1) : stated_block;
  const Shape shape = With(data.shape(), axis, CeilDiv(data.dim(axis), block));
  ExpectRank(ExpectFloat(node[2]), data.rank(), "the scales");
  const Value scales = is_float ? BroadcastTo(node[2], shape) : RequireShape(node[2], shape, "the scales");
  Value zeros = Full(shape, Const(DType::kF32, packed ? 1 << (bits - 1) : 0));
  if (node.Has(3)) {
    if (is_float) Invalid("a table of floats has no zero points");
    Shape stored = shape;
    if (packed) stored.back() = CeilDiv(shape.back() * bits, Expr(8));
    zeros = RequireShape(node[3], stored, "the zero points");
    if (packed) zeros = UnpackedFields(zeros, bits);
  }
  return Compute(data.shape(), [&](const Indices& i) {
    const Indices group = With(i, axis, i[axis] / block);
    return (Cast(DType::kF32, data(i)) - Cast(DType::kF32, zeros(group))) * Cast(DType::kF32, scales(group));
  });
}

// Unlike in Gather, an index that is out of range gives zeros.
Outputs GatherBlockQuantized(const OnnxNode& node) {
  const Value table = DequantizedTable(node);
  const int64_t axis = NormalAxis(node.Int("gather_axis", 0), table.rank());
  const Value indices = Cast(DType::kI64, ExpectInteger(node[1]));
  const Expr extent = Cast(DType::kI64, table.dim(axis));
  const Value valid = Map(indices, [&](const Expr& index) { return index >= -extent && index < extent; });
  const Value safe =
      Map(valid, indices, [](const Expr& is_valid, const Expr& index) { return Select(is_valid, index, 0); });
  const Value rows = Gather(table, safe, axis);
  return Compute(rows.shape(), [&](const Indices& i) {
    return Cast(node[2].dtype(), Select(valid(Part(i, axis, axis + valid.rank())), rows(i), 0));
  });
}

}  // namespace

Operators BlockQuantizedOperators() {
  return {
      {"com.microsoft.GatherBlockQuantized", 1, GatherBlockQuantized},
      {"com.microsoft.MatMulNBits", 1, MatMulNBits, Operator::kWidened},
  };
}

}  // namespace onnxcc
