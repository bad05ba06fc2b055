// The rotary embeddings of com.microsoft. They differ from ONNX's only in how they find each token's angles.
#include <algorithm>

#include "ops/contrib/fused_attention.h"
#include "ops/families.h"
#include "ops/operand.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

Outputs RotaryEmbedding(const OnnxNode& node) {
  // Neither changes the result in ONNX Runtime.
  node.Flag("is_packed_batching");
  node.Float("scale", 1);
  const Shape table = Operand(node, 2, 2, "cos_cache").shape();
  const int64_t stated = CountAttribute(node, "rotary_embedding_dim", 0, 0);
  const int64_t heads = CountAttribute(node, "num_heads", 0, 0);
  const Expr pairs = stated == 0 ? table[1] : stated / 2;
  Value x = Require(node[0], pairs > 0 && pairs <= table[1] && Bool(stated % 2 == 0),
                    "the caches do not fit rotary_embedding_dim");
  ExpectMinRank(x, 3, "the input");
  if (x.rank() != 4) x = SplitHeads(x, heads > 0 ? heads : Max(x.dim(2) / (2 * table[1]), 1));
  Value positions = ExpectInteger(node[1]);
  if (positions.rank() < 2) {
    const Expr first = OnlyElement(positions, "the first position");
    positions = Compute({x.dim(2)}, [&](const Indices& i) { return ToIndex(first) + i[0]; });
  }
  // Where a cache is wider than the rotation, ONNX Runtime reads it as if its rows were that much shorter.
  const auto angles = [&](size_t k) {
    const Value flat = Reshape(ShapedOperand(node, k, table, "the cache"), {Product(table)});
    return Reshape(Slice(flat, 0, 0, table[0] * pairs), {table[0], pairs});
  };
  const Value cos = angles(2);
  const Value y = RotateAt(x, cos, angles(3), positions, ReadPairing(node));
  return node[0].rank() == 3 ? MergeHeads(y) : y;
}

// Each token has three positions: its time, and its row and column in an image. Each pair of a head turns by
// one of them. They take the pairs in three runs, or else in turns for as long as the last two have any left.
Outputs MultimodalRotaryEmbedding(const OnnxNode& node) {
  if (node.Flag("is_packed_batching")) Unsupported("is_packed_batching is not supported");
  const Value cos = Operand(node, 2, 2, "cos_cache");
  const Value sin = ShapedOperand(node, 3, cos.shape(), "sin_cache");
  const int64_t heads = CountAttribute(node, "num_heads", 0, 0);
  const int64_t turned = CountAttribute(node, "rotary_embedding_dim", 0, 0);
  const Expr pairs = cos.dim(1);
  Value x = ExpectFloat(node[0]);
  ExpectMinRank(x, 3, "the input");
  if (x.rank() != 4) x = SplitHeads(x, heads > 0 ? heads : Max(x.dim(2) / Max(2 * pairs, 1), 1));
  const Ints sections = node.IntList("mrope_section");
  if (sections.size() != 3 || std::ranges::min(sections) < 0 || std::ranges::max(sections) > kIndexLimit)
    Invalid("mrope_section must be three counts");
  x = Require(
      x, Eq(sections[0] + sections[1] + sections[2], pairs) && Eq(turned > 0 ? turned : x.dim(3), 2 * pairs),
      "mrope_section and the caches do not fit the rotated part of a head");
  const Value positions =
      IndicesBelow(RequireShape(node[1], {3, x.dim(0), x.dim(2)}, "position_ids"), cos.dim(0));
  const bool in_turns = node.Flag("mrope_layout");
  const auto which = [&](const Expr& pair) {
    if (!in_turns) return Select(pair < sections[0], 0, Select(pair < sections[0] + sections[1], 1, 2));
    const auto is_turn_of = [&](int k) { return Eq(pair % 3, k) && pair < 3 * sections[k]; };
    return Select(is_turn_of(1), 1, Select(is_turn_of(2), 2, 0));
  };
  const double scale = node.Float("scale", 1);
  const auto angles = [&](Value table) {
    return Compute({x.dim(0), x.dim(2), pairs},
                   [&](const Indices& i) { return table(positions(which(i[2]), i[0], i[1]), i[2]) * scale; });
  };
  const Value cosines = angles(cos);
  const Value y = Rotate(x, cosines, angles(sin), ReadPairing(node));
  return node[0].rank() == 3 ? MergeHeads(y) : y;
}

}  // namespace

Value RotateAt(Value x, Value cos, Value sin, Value positions, Pairing pairing) {
  positions = BroadcastTo(positions, {x.dim(0), x.dim(2)});
  const Value cosines = AtPositions(cos, positions);
  return Rotate(x, cosines, AtPositions(sin, positions), pairing);
}

Operators RotaryEmbeddingOperators() {
  return {
      {"com.microsoft.MRotaryEmbedding", 1, MultimodalRotaryEmbedding, Operator::kWidened},
      {"com.microsoft.RotaryEmbedding", 1, RotaryEmbedding, Operator::kWidened},
  };
}

}  // namespace onnxcc
