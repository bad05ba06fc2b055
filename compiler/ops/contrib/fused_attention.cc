// The forms of attention in com.microsoft, which ONNX Runtime's optimiser writes.
#include "ops/contrib/fused_attention.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/families.h"
#include "ops/known.h"
#include "ops/nn/attention.h"
#include "ops/operand.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// Whether `mask` lets through the score at [batch, head, query, key]. A vector holds the end of the keys of
// each sequence. After these come either their starts, or 2 * batch + 2 offsets that only a GPU has use for.
Formula PaddingMask(Value mask, const Shape& scores) {
  const Expr batch = scores[0];
  if (ExpectInteger(mask).rank() == 1) {
    const Expr has_starts = Eq(mask.dim(0), 2 * batch);
    mask = Require(mask, Eq(mask.dim(0), batch) || has_starts || Eq(mask.dim(0), 3 * batch + 2),
                   "the mask does not fit the batch");
    return [=](const Indices& i) {
      return i[3] < ToIndex(mask(i[0])) && (!has_starts || i[3] >= ToIndex(mask(batch + i[0])));
    };
  }
  if (mask.rank() != 2 && mask.rank() != 3) Unsupported("a mask must have 1, 2 or 3 axes");
  mask = BroadcastTo(Unsqueeze(mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}), scores);
  return [=](const Indices& i) { return mask(i) > 0; };
}

// The scores of Attention and MultiHeadAttention. `mask` and `bias` may be undefined. Padding and future keys
// get a finite penalty, so a query that sees nothing else still has a result.
Value PaddedScores(const OnnxNode& node, Value query, Value key, const Expr& past, Value mask, Value bias) {
  Value scores = Scores(query, key, ScaleUnlessZero(node));
  if (bias.defined()) scores = scores + BroadcastTo(bias, scores.shape());
  const double penalty = node.Float("mask_filter_value", -10000);
  const bool is_causal = node.Flag("unidirectional");
  if (!mask.defined() && !is_causal) return scores;
  const Formula is_real = mask.defined() ? PaddingMask(mask, scores.shape()) : Formula();
  const Expr queries = query.dim(2);
  return Compute(scores.shape(), [&](const Indices& i) {
    Expr score = is_real ? Select(is_real(i), scores(i), scores(i) + penalty) : scores(i);
    if (!is_causal) return score;
    // The last query sees every key, even where there are more new keys than queries.
    const Expr sees_all = past + queries < key.dim(2) && Eq(i[2], queries - 1);
    return Select(i[3] <= past + i[2] || sees_all, score, scores(i) + std::numeric_limits<float>::lowest());
  });
}

Outputs Attention(const OnnxNode& node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };
  if (node.Has(kPastLength)) Unsupported("past_sequence_length is not supported");
  Value packed = MatMul(Operand(node, kInput, 3, "the input"), Operand(node, kWeights, 2, "the weights"));
  if (node.Has(kBias)) packed = packed + ShapedOperand(node, kBias, {packed.dim(2)}, "the bias");
  return PackedAttention(node, packed, node.Optional(kMask), node.Optional(kPast), node.Optional(kScoreBias));
}

// The keys or values of MultiHeadAttention.
struct Cache {
  Value present;
  Value used;  // The rows of `present` that hold tokens.
};

// `buffer`, of which `length` rows are in use, with `fresh` written after those.
Cache WrittenInto(Value buffer, const Expr& length, Value fresh) {
  ExpectRank(buffer, 4, "the past");
  ExpectSameType(buffer, fresh);
  const Expr end = length + fresh.dim(2);
  buffer = RequireShape(buffer, With(fresh.shape(), 2, buffer.dim(2)), "the past");
  buffer = Require(buffer, end <= buffer.dim(2), "the past has no room for the new tokens");
  const Value present = Compute(buffer.shape(), [&](const Indices& i) {
    return Select(i[2] >= length && i[2] < end, fresh(With(i, 2, i[2] - length)), buffer(i));
  });
  return {present, Slice(present, 2, 0, end)};
}

Outputs MultiHeadAttention(const OnnxNode& node) {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kBeams
  };
  if (node.Has(kBeams))
    Unsupported("cache_indirection is not supported; export the model without beam search");
  const int64_t heads = CountAttribute(node, "num_heads");
  Expr bias_start =
      0;  // The bias is those of the query, the key and the value in a row, so they are read in that order.
  const auto headed = [&](Input k) {
    // A missing input is packed into the last one given, as [batch, tokens, heads, part, size].
    const Input last_given = node.Has(kKey) ? kKey : kQuery;
    const Input holder = node.Has(k) ? k : last_given;
    Value x = ExpectFloat(node[holder]);
    const bool ready = x.rank() == 4;  // Keys and values that come with heads have their bias already.
    if (!node.Has(kValue) && (k != kQuery || !node.Has(kKey))) {
      ExpectRank(x, 5, "a packed input");
      x = Require(x, Eq(x.dim(3), 3 - static_cast<int>(holder)), "a packed input has the wrong shape");
      x = Transpose(Pick(x, 3, k - holder), {0, 2, 1, 3});
    } else if (!ready) {
      x = SplitHeads(x, heads);
    }
    x = Require(x, Eq(x.dim(1), heads), "num_heads does not fit ", ShapeText(x.shape()));
    const Expr start = std::exchange(bias_start, bias_start + heads * x.dim(3));
    if (!node.Has(kBias) || ready) return x;
    Value bias = Operand(node, kBias, 1, "the bias");
    bias = Require(bias, bias_start <= bias.dim(0), "the bias is too short");
    return x + Reshape(Slice(bias, 0, start, heads * x.dim(3)), {heads, 1, x.dim(3)});
  };
  const Value query = headed(kQuery);
  if (node.Has(kPastKey)) ExpectRank(node[kPastKey], 4, "past_key");
  Expr past = node.Has(kPastKey) ? node[kPastKey].dim(2) : 0;
  const bool shares_buffer = node.Has(kPastKey) && node.Has(kPastLength);
  if (shares_buffer) {
    const Expr length = IndexElement(node[kPastLength], "past_sequence_length");
    past = RunTimeSize(length, {0, past.range().max}, "past");
  }
  const auto cached = [&](Input k, Value fresh) {
    if (shares_buffer) return WrittenInto(node[k], past, fresh);
    const Value all = AfterPast(node.Optional(k), fresh);
    return Cache{all, all};
  };
  const Cache keys = cached(kPastKey, headed(kKey));
  const Cache values = cached(kPastValue, headed(kValue));
  const Value scores =
      PaddedScores(node, query, keys.used, past, node.Optional(kMask), node.Optional(kScoreBias));
  return {MergeHeads(Weighted(Softmax(scores, {3}), values.used)), keys.present, values.present, scores};
}

}  // namespace

std::optional<double> ScaleUnlessZero(const OnnxNode& node) {
  const double scale = node.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Outputs PackedAttention(const OnnxNode& node, Value packed, Value mask, Value past, Value bias) {
  if (node.Flag("do_rotary")) Unsupported("do_rotary is not supported");
  if (node.Flag("past_present_share_buffer") && past.defined()) {
    Unsupported("past_present_share_buffer is not supported");
  }
  node.Int("rotary_embedding_dim", 0);  // Means nothing without do_rotary.
  ExpectRank(packed, 3, "the input");
  const Ints sizes = node.IntList("qkv_hidden_sizes");
  const auto is_size = [](int64_t size) { return size > 0 && size <= kIndexLimit; };
  if (!sizes.empty() && (sizes.size() != 3 || !std::ranges::all_of(sizes, is_size)))
    Invalid("qkv_hidden_sizes needs three sizes");
  const Shape widths = sizes.empty() ? Shape(3, packed.dim(2) / 3) : ToShape(sizes);
  packed = Require(packed, Eq(widths[0] + widths[1] + widths[2], packed.dim(2)),
                   "the weights do not split into query, key and value");
  const int64_t heads = CountAttribute(node, "num_heads");
  const Value query = SplitHeads(Slice(packed, 2, 0, widths[0]), heads);
  Value key = SplitHeads(Slice(packed, 2, widths[0], widths[1]), heads);
  Value value = SplitHeads(Slice(packed, 2, widths[0] + widths[1], widths[2]), heads);
  if (past.defined()) {
    ExpectRank(past, 5, "the past");
    past = Require(past, Eq(past.dim(0), 2), "the past must hold keys and values");
    key = AfterPast(Pick(past, 0, 0), key);
    value = AfterPast(Pick(past, 0, 1), value);
  }
  // A mask of one column treats all keys alike, and its penalty would only cost the scores their precision.
  if (mask.defined() && mask.rank() == 2 && mask.dim(1).AsInt() == 1) mask = {};
  const Value scores = PaddedScores(node, query, key, key.dim(2) - query.dim(2), mask, bias);
  const Value y = MergeHeads(Weighted(Softmax(scores, {3}), value));
  if (!node.Wants(1)) return y;
  return {y, Concat({Unsqueeze(key, {0}), Unsqueeze(value, {0})}, 0)};
}

Operators FusedAttentionOperators() {
  return {
      {"com.microsoft.Attention", 1, Attention, Operator::kWidened},
      {"com.microsoft.MultiHeadAttention", 1, MultiHeadAttention, Operator::kWidened},
  };
}

}  // namespace onnxcc
