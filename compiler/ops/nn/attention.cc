// Attention and its relatives in the standard domains. Each step of the definition is a formula of its own:
//
//   y = Weighted(Softmax(Masked(Scores(query, key))), value)
//
// An exporter's own nodes arrive in that form too, so the same passes and the same tiling serve both.
#include "ops/nn/attention.h"

#include "ops/families.h"
#include "ops/operand.h"
#include "ops/scope.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// A sum into [batch, heads, queries, ...] for grouped-query attention, in which consecutive heads use the
// same one of `shared` key or value heads. The term is told which.
//
// Where the queries are too few to fill a register tile, the heads of a group get an axis of their own, and
// fill it instead. Otherwise the heads stay one axis, as in the softmax between the sums, so that all can run
// head by head.
Value SumByGroup(const Shape& shape, const Expr& shared, const Expr& length,
                 const std::function<Expr(const Indices& i, const Expr& shared_head, const Expr& r)>& term) {
  constexpr int64_t kEnoughQueries = 12;
  const Expr group = shared == shape[1] ? Expr(1) : shape[1] / shared;
  if (group == Expr(1) || (group.AsInt() > 0 && shape[2].range().max >= kEnoughQueries)) {
    return Sum(shape, {length},
               [&](const Indices& i, const Indices& r) { return term(i, i[1] / group, r[0]); });
  }
  const Value sum =
      Sum(Inserted(With(shape, 1, shared), 2, group), {length}, [&](const Indices& i, const Indices& r) {
        return term(With(Without(i, 2), 1, i[1] * group + i[2]), i[1], r[0]);
      });
  return Reshape(sum, shape);
}

Value RequireGroups(Value x, const Expr& heads) {
  return Require(x, x.dim(1) > 0 && Eq(heads % x.dim(1), 0), heads, " heads cannot share ", x.dim(1));
}

Expr InverseRoot(DType type, const Expr& size) { return 1 / Sqrt(Cast(type, size)); }

std::optional<double> ScaleAttribute(const OnnxNode& node) {
  return node.HasAttribute("scale") ? std::optional(node.Float("scale")) : std::nullopt;
}

// The type that the softmax computes in, which is never narrower than f32.
DType SoftmaxType(const OnnxNode& node, DType fallback) {
  const DType type = node.Type("softmax_precision", fallback);
  if (!IsFloat(type)) Invalid("softmax_precision must be a floating-point type");
  return ArithmeticType(type);
}

// Input k with an axis of heads, which it may have already.
Value Headed(const OnnxNode& node, size_t k, std::string_view count) {
  const Value x = ExpectFloat(node[k]);
  if (x.rank() != 4) return SplitHeads(x, CountAttribute(node, count));
  if (!node.HasAttribute(count)) return x;
  return Require(x, Eq(x.dim(1), CountAttribute(node, count)), count, " does not fit ", ShapeText(x.shape()));
}

// The keys beyond the end of a short mask are hidden.
Value ApplyMask(const OnnxNode& node, Value scores, Value mask) {
  ExpectMinRank(mask, 1, "the mask");
  const Expr keys = scores.dim(3);
  const Expr covered = node.version < 24 && mask.dim(-1).AsInt() == 1 ? keys : mask.dim(-1);
  mask = Require(mask, covered <= keys, "the mask is longer than the keys");
  mask = BroadcastTo(mask, With(scores.shape(), 3, covered));
  if (mask.dtype() == DType::kBool) return Masked(scores, mask);
  const Value sum =
      Compute(scores.shape(), [&](const Indices& i) { return scores(i) + Cast(scores.dtype(), mask(i)); });
  return Masked(sum, [&](const Indices& i) { return i[3] < covered; });
}

// A query that may see no key gets zeros, where a plain softmax gives NaN.
Value SoftmaxOfVisible(Value scores) {
  return Map(
      Softmax(scores, {3}), Reduce(Reducer::kMax, scores, {3}, kKeepDims),
      [](const Expr& weight, const Expr& top) { return Select(Eq(top, Lowest(top.dtype())), 0, weight); });
}

// How many keys a query may look back or ahead, unless it may see all.
std::optional<int64_t> Reach(const OnnxNode& node, std::string_view name) {
  if (node.version < 25) return std::nullopt;
  const int64_t reach = CountAttribute(node, name, /*fallback=*/-1, /*least=*/-1);
  return reach < 0 ? std::nullopt : std::optional(reach);
}

Outputs Attention(const OnnxNode& node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
  if (node.Has(kPastKey) != node.Has(kPastValue)) Invalid("past_key and past_value go together");
  const Value query = Headed(node, kQuery, "q_num_heads");
  const Value key = AfterPast(node.Optional(kPastKey), Headed(node, kKey, "kv_num_heads"));
  const Value value = AfterPast(node.Optional(kPastValue), Headed(node, kValue, "kv_num_heads"));

  const Value raw = Scores(query, key, ScaleAttribute(node));
  const Value capped = SoftCap(raw, node.Float("softcap", 0));
  Value masked = node.Has(kMask) ? ApplyMask(node, capped, node[kMask]) : capped;
  Value counts;
  if (node.Has(kKeyCounts)) {
    counts = RequireShape(ExpectInteger(node[kKeyCounts]), {query.dim(0)}, "nonpad_kv_seqlen");
    masked = Masked(masked, [&](const Indices& i) { return i[3] < ToIndex(counts(i[0])); });
  }
  // The queries follow the past, or else are the last tokens in a cache that the caller keeps.
  const auto position = [&](const Indices& i) {
    if (node.Has(kPastKey)) return node[kPastKey].dim(2) + i[2];
    return counts.defined() ? ToIndex(counts(i[0])) - query.dim(2) + i[2] : i[2];
  };
  const std::optional<int64_t> back = Reach(node, "left_window_size");
  std::optional<int64_t> ahead = Reach(node, "right_window_size");
  if (node.Flag("is_causal")) ahead = 0;
  if (back) masked = Masked(masked, [&](const Indices& i) { return position(i) - i[3] <= *back; });
  if (ahead) masked = Masked(masked, [&](const Indices& i) { return i[3] - position(i) <= *ahead; });

  const bool may_hide_all = node.Has(kMask) || counts.defined() || back.has_value();
  const Value precise = Cast(SoftmaxType(node, raw.dtype()), masked);
  const Value weights = Cast(raw.dtype(), may_hide_all ? SoftmaxOfVisible(precise) : Softmax(precise, {3}));
  const Value y = Weighted(weights, Cast(raw.dtype(), value));

  const Values stages = {raw, capped, masked, weights};
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= stages.size()) Invalid("qk_matmul_output_mode cannot be ", shown);
  return {node[kQuery].rank() == 3 ? MergeHeads(y) : y, key, value, stages[shown]};
}

// `x` after the subgraph in the attribute `name`, if there is one.
Value Modified(const OnnxNode& node, std::string_view name, Value x) {
  if (!node.HasAttribute(name)) return x;
  const Outputs outputs = node.scope->Run(name, {x});
  if (outputs.size() != 1 || !outputs[0].tensor.defined()) Invalid(name, " must give one tensor");
  ExpectSameType(x, outputs[0].tensor);
  return RequireShape(outputs[0].tensor, x.shape(), name);
}

Outputs FlexAttention(const OnnxNode& node) {
  const DType type = Operand(node, 0, 4, "the query").dtype();
  const Value raw = Scores(node[0], Operand(node, 1, 4, "the key"), ScaleAttribute(node));
  const DType precision = node.Type("softmax_precision", type);
  const Value scores = Modified(node, "score_mod", Cast(precision, raw));
  const Value weights =
      Modified(node, "prob_mod", Cast(precision, Softmax(Cast(SoftmaxType(node, type), scores), {3})));
  return Weighted(Cast(type, weights), Operand(node, 2, 4, "the value"));
}

Outputs RotaryEmbedding(const OnnxNode& node) {
  const Value x = Headed(node, 0, "num_heads");
  const int64_t turned = CountAttribute(node, "rotary_embedding_dim", 0, 0);
  const Expr pairs = (turned == 0 ? x.dim(3) : turned) / 2;
  const auto angles = [&](size_t k) {
    const Value table = Operand(node, k, node.Has(3) ? 2 : 3, "the cache");
    return BroadcastTo(node.Has(3) ? AtPositions(table, node[3]) : table, {x.dim(0), x.dim(2), pairs});
  };
  const Value cos = angles(1);
  const Value y = Rotate(x, cos, angles(2), ReadPairing(node));
  return node[0].rank() == 3 ? MergeHeads(y) : y;
}

}  // namespace

Value SplitHeads(Value x, const Expr& heads) {
  ExpectRank(x, 3, "a tensor of packed heads");
  const Expr size = x.dim(2) / heads;
  x = Require(x, Eq(size * heads, x.dim(2)), ShapeText(x.shape()), " does not split into ", heads, " heads");
  return Compute({x.dim(0), heads, x.dim(1), size},
                 [&](const Indices& i) { return x(i[0], i[2], i[1] * size + i[3]); });
}

Value MergeHeads(Value x) {
  return Reshape(Transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value AfterPast(Value past, Value x) { return past.defined() ? Concat({past, x}, 2) : x; }

Value Scores(Value query, Value key, std::optional<double> scale) {
  ExpectSameType(query, key);
  key = RequireShape(key, {query.dim(0), key.dim(1), key.dim(2), query.dim(3)}, "the key");
  key = RequireGroups(key, query.dim(1));
  const Value products = SumByGroup(With(query.shape(), 3, key.dim(2)), key.dim(1), key.dim(3),
                                    [&](const Indices& i, const Expr& head, const Expr& r) {
                                      return query(With(i, 3, r)) * key(i[0], head, i[3], r);
                                    });
  return products * (scale ? *scale : InverseRoot(query.dtype(), query.dim(3)));
}

Value SoftCap(Value scores, double cap) {
  return cap > 0 ? Map(scores, [&](const Expr& x) { return Tanh(x / cap) * cap; }) : scores;
}

Value Masked(Value scores, const std::function<Expr(const Indices&)>& visible) {
  return Compute(scores.shape(),
                 [&](const Indices& i) { return Select(visible(i), scores(i), Lowest(scores.dtype())); });
}

Value Weighted(Value weights, Value value) {
  ExpectSameType(weights, value);
  value = RequireShape(value, {weights.dim(0), value.dim(1), weights.dim(3), value.dim(3)}, "the value");
  value = RequireGroups(value, weights.dim(1));
  return SumByGroup(With(weights.shape(), 3, value.dim(3)), value.dim(1), value.dim(2),
                    [&](const Indices& i, const Expr& head, const Expr& r) {
                      return weights(With(i, 3, r)) * value(i[0], head, r, i[3]);
                    });
}

Pairing ReadPairing(const OnnxNode& node, std::string_view flag) {
  return node.Flag(flag) ? Pairing::kInterleaved : Pairing::kHalves;
}

Value Rotate(Value x, Value cos, Value sin, Pairing pairing) {
  const bool interleaved = pairing == Pairing::kInterleaved;
  const Expr pairs = cos.dim(2);
  x = Require(x, 2 * pairs <= x.dim(3), "a head of ", x.dim(3), " cannot turn ", pairs, " pairs");
  // The last two axes are the pair and the side of it, in the order in which they lie.
  const Shape rows = Part(x.shape(), 0, 3);
  const Shape split = Joined(rows, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Value turned = Compute(split, [&](const Indices& i) {
    const Expr pair = i[interleaved ? 3 : 4];
    const Expr side = i[interleaved ? 4 : 3];
    const auto element = [&](const Expr& s) {
      return x(i[0], i[1], i[2], interleaved ? 2 * pair + s : s * pairs + pair);
    };
    const Expr across = element(1 - side) * sin(i[0], i[2], pair);
    return element(side) * cos(i[0], i[2], pair) + Select(Eq(side, 0), -across, across);
  });
  const Value front = Reshape(turned, Joined(rows, {2 * pairs}));
  return front.shape() == x.shape() ? front
                                    : Concat({front, Slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs)}, 3);
}

Value AtPositions(Value table, Value positions) {
  ExpectRank(positions, 2, "position_ids");
  positions = IndicesBelow(positions, table.dim(0));
  return Compute(Joined(positions.shape(), {table.dim(1)}),
                 [&](const Indices& i) { return table(positions(i[0], i[1]), i[2]); });
}

Operators AttentionOperators() {
  return {
      {"Attention", 23, Attention, Operator::kWidened},
      {"RotaryEmbedding", 23, RotaryEmbedding, Operator::kWidened},
      {"ai.onnx.preview.FlexAttention", 1, FlexAttention, Operator::kWidened},
  };
}

}  // namespace onnxcc
