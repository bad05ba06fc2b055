// The forms of attention in com.microsoft, which ONNX Runtime's optimiser writes.
#include <algorithm>
#include <utility>

#include "ops/attention.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

std::optional<double> ScaleUnlessZero(const OnnxNode& node) {
  const double scale = node.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

void RefuseInputsFrom(const OnnxNode& node, size_t first) {
  for (size_t k = first; k < node.inputs.size(); ++k) {
    if (node.Has(k)) Unsupported("input ", k, " is not supported");
  }
}

// Whether `mask` lets through the score at [batch, head, query, key]. A vector holds the end of the keys of
// each sequence, and may then hold their starts.
Formula PaddingMask(Value mask, const Shape& scores) {
  const Expr batch = scores[0];
  if (ExpectInteger(mask).rank() == 1) {
    mask = Require(mask, Eq(mask.dim(0), batch) || Eq(mask.dim(0), 2 * batch),
                   "the mask does not fit the batch");
    return
        [=](const Indices& i) { return i[3] < ToIndex(mask(i[0])) && i[3] >= ToIndex(mask(batch + i[0])); };
  }
  if (mask.rank() != 2 && mask.rank() != 3) Unsupported("a mask must have 1, 2 or 3 axes");
  mask = BroadcastTo(Unsqueeze(mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}), scores);
  return [=](const Indices& i) { return mask(i) > 0; };
}

// The scores of Attention and MultiHeadAttention. `mask` and `bias` may be undefined.
Value PaddedScores(const OnnxNode& node, Value query, Value key, const Expr& past, Value mask, Value bias) {
  Value scores = Scores(query, key, ScaleUnlessZero(node));
  if (bias.defined()) scores = scores + BroadcastTo(bias, scores.shape());
  const double penalty = node.Float("mask_filter_value", -10000);
  if (mask.defined()) {
    const Formula visible = PaddingMask(mask, scores.shape());
    scores = Compute(scores.shape(),
                     [&](const Indices& i) { return Select(visible(i), scores(i), scores(i) + penalty); });
  }
  // A single query sees every key.
  if (!node.Flag("unidirectional")) return scores;
  return Masked(scores, [&](const Indices& i) { return i[3] <= past + i[2] || Eq(query.dim(2), 1); });
}

Outputs Attention(const OnnxNode& node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kMask, kPast, kScoreBias, kSharedPast };
  RefuseInputsFrom(node, kSharedPast);
  Value packed = MatMul(Operand(node, kInput, 3, "the input"), Operand(node, kWeights, 2, "the weights"));
  if (node.Has(kBias)) packed = packed + ShapedOperand(node, kBias, {packed.dim(2)}, "the bias");
  return PackedAttention(node, packed, node.Optional(kMask), node.Optional(kPast), node.Optional(kScoreBias));
}

Outputs MultiHeadAttention(const OnnxNode& node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue, kSharedPast };
  RefuseInputsFrom(node, kSharedPast);
  const int64_t heads = CountAttribute(node, "num_heads");
  Expr bias_start = 0;
  const auto headed = [&](Input k) {
    // A missing input is packed into the last one given, as [batch, tokens, heads, part, size].
    const Input holder = node.Has(k) ? k : node.Has(kKey) ? kKey : kQuery;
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
  const Value key = AfterPast(node.Optional(kPastKey), headed(kKey));
  const Value value = AfterPast(node.Optional(kPastValue), headed(kValue));
  const Expr past = node.Has(kPastKey) ? node[kPastKey].dim(2) : 0;
  const Value scores = PaddedScores(node, query, key, past, node.Optional(kMask), node.Optional(kScoreBias));
  return {MergeHeads(Weighted(Softmax(scores, {3}), value)), key, value, scores};
}

// Rotates `x` by the rows of the tables at inputs `cos` and `cos + 1`.
Value RotateAt(const OnnxNode& node, Value x, size_t cos, Value positions, bool interleaved) {
  const Shape table = Operand(node, cos, 2, "cos_cache").shape();
  positions = BroadcastTo(positions, {x.dim(0), x.dim(2)});
  const Value cosines = AtPositions(node[cos], positions);
  return Rotate(x, cosines, AtPositions(ShapedOperand(node, cos + 1, table, "sin_cache"), positions),
                interleaved);
}

Outputs RotaryEmbedding(const OnnxNode& node) {
  if (node.Flag("is_packed_batching")) Unsupported("packed batches are not supported");
  if (node.Float("scale", 1) != 1) Unsupported("a scale other than 1 is not supported");
  const Expr turned = 2 * Operand(node, 2, 2, "cos_cache").dim(1);
  const int64_t stated = CountAttribute(node, "rotary_embedding_dim", 0, 0);
  const int64_t heads = CountAttribute(node, "num_heads", 0, 0);
  Value x = Require(node[0], turned > 0 && (Bool(stated == 0) || Eq(turned, stated)),
                    "the caches do not fit rotary_embedding_dim");
  ExpectMinRank(x, 3, "the input");
  if (x.rank() != 4) x = SplitHeads(x, heads > 0 ? heads : Max(x.dim(2) / turned, 1));
  Value positions = ExpectInteger(node[1]);
  if (positions.rank() < 2) {
    const Expr first = OnlyElement(positions, "the first position");
    positions = Compute({x.dim(2)}, [&](const Indices& i) { return ToIndex(first) + i[0]; });
  }
  const Value y = RotateAt(node, x, 2, positions, node.Flag("interleaved"));
  return node[0].rank() == 3 ? MergeHeads(y) : y;
}

// A softmax over the keys and one more score, which has no value.
Value SoftmaxWithSink(Value scores, Value sinks) {
  const Value column = BroadcastTo(Unsqueeze(sinks, {1, 2}), With(scores.shape(), 3, 1));
  return Slice(Softmax(Concat({scores, column}, 3), {3}), 3, 0, scores.dim(3));
}

// The sequences of a batch have pasts of different lengths, each at the start of its cache.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const OnnxNode& node) : node_(node) {
    RefuseInputsFrom(node, kSinks + 1);
    const int64_t heads = CountAttribute(node, "num_heads");
    const int64_t shared = CountAttribute(node, "kv_num_heads");
    if (node.Has(kKey)) {
      query_ = SplitHeads(Operand(node, kQuery, 3, "the query"), heads);
      key_ = SplitHeads(Operand(node, kKey, 3, "the key"), shared);
      value_ = SplitHeads(Operand(node, kValue, 3, "the value"), shared);
    } else {
      const Value packed = SplitHeads(Operand(node, kQuery, 3, "the query"), heads + 2 * shared);
      query_ = Slice(packed, 1, 0, heads);
      key_ = Slice(packed, 1, heads, shared);
      value_ = Slice(packed, 1, heads + shared, shared);
    }
    key_ = RequireShape(key_, With(query_.shape(), 1, shared), "the key");
    value_ = RequireShape(value_, key_.shape(), "the value");
    ReadLengths();
    const bool interleaved = node.Flag("rotary_interleaved");
    if (node.Flag("do_rotary")) {
      const Value positions = node.Has(kPositions) ? node[kPositions] : DefaultPositions();
      query_ = RotateAt(node, query_, kCos, positions, interleaved);
      key_ = RotateAt(node, key_, kCos, positions, interleaved);
    }
  }

  Outputs Run() const {
    const Value key = Cached(kPastKey, key_);
    const Value value = Cached(kPastValue, value_);
    Value scores = SoftCap(Scores(query_, key, ScaleUnlessZero(node_)), node_.Float("softcap", 0));
    if (node_.Has(kScoreBias)) {
      const Value given = Operand(node_, kScoreBias, 4, "attention_bias");
      const Value bias = BroadcastTo(given, With(scores.shape(), 3, given.dim(3)));
      scores = Compute(scores.shape(), [&](const Indices& i) { return scores(i) + bias(i); });
    }
    const int64_t window = CountAttribute(node_, "local_window_size", -1, -1);
    scores = Masked(scores, [&](const Indices& i) {
      const Expr age = Past(i[0]) + i[2] - i[3];
      return age >= 0 && (Bool(window < 0) || age < window) && i[3] <= ToIndex(last_(i[0]));
    });
    if (node_.Flag("qk_output")) Unsupported("qk_output is not supported");
    const bool sunk = node_.Int("smooth_softmax", 0) == 1 || node_.Has(kSinks);
    const Value weights =
        sunk ? SoftmaxWithSink(scores, OperandOr(0, node_, kSinks, {query_.dim(1)}, "head_sink"))
             : Softmax(scores, {3});
    return {MergeHeads(Weighted(weights, value)), key, value};
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLast,
    kTotal,
    kCos,
    kSin,
    kPositions,
    kScoreBias,
    kSinks
  };

  Expr tokens() const { return query_.dim(2); }

  void ReadLengths() {
    const Expr room = node_.Has(kPastKey) ? Operand(node_, kPastKey, 4, "past_key").dim(2) : 0;
    total_ = ToIndex(ScalarElement(ExpectInteger(node_[kTotal]), "total_sequence_length"));
    capacity_ = Max(total_, room);
    if (capacity_.Contains(Op::kLoad)) {
      capacity_ = RunTimeSize(capacity_, {room.range().min, (room + tokens()).range().max}, "cache");
    }
    last_ = IndicesBelow(Reshape(node_[kLast], {query_.dim(0)}), capacity_);
  }

  // A prompt has no past, and may be padded at its end.
  Expr Past(const Expr& b) const {
    return Select(Eq(total_, tokens()), 0, Max(ToIndex(last_(b)) + 1 - tokens(), 0));
  }

  Value DefaultPositions() const {
    return Compute({query_.dim(0), tokens()}, [&](const Indices& i) { return Past(i[0]) + i[1]; });
  }

  Value Cached(Input k, Value fresh) const {
    const Expr room = node_.Has(k) ? Operand(node_, k, 4, "the past").dim(2) : 0;
    const Value past = OperandOr(0, node_, k, With(fresh.shape(), 2, room), "the past");
    return Compute(With(fresh.shape(), 2, capacity_), [&](const Indices& i) {
      return Select(i[2] < Past(i[0]), past(i), fresh(With(i, 2, i[2] - Past(i[0]))));
    });
  }

  const OnnxNode& node_;
  Value query_;
  Value key_;
  Value value_;
  Value last_;  // For each sequence, the position of its last token.
  Expr total_;  // The length of the longest.
  Expr capacity_;
};

}  // namespace

Outputs PackedAttention(const OnnxNode& node, Value packed, Value mask, Value past, Value bias) {
  if (node.Flag("do_rotary")) Unsupported("do_rotary is not supported");
  if (node.Flag("past_present_share_buffer")) Unsupported("past_present_share_buffer is not supported");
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
  const Value scores = PaddedScores(node, query, key, key.dim(2) - query.dim(2), mask, bias);
  const Value y = MergeHeads(Weighted(Softmax(scores, {3}), value));
  if (!node.Wants(1)) return y;
  return {y, Concat({Unsqueeze(key, {0}), Unsqueeze(value, {0})}, 0)};
}

Operators FusedAttentionOperators() {
  return {
      {"com.microsoft.Attention", 1, Attention, Operator::kWidened},
      {"com.microsoft.GroupQueryAttention", 1,
       [](const OnnxNode& node) { return GroupQueryAttention(node).Run(); }, Operator::kWidened},
      {"com.microsoft.MultiHeadAttention", 1, MultiHeadAttention, Operator::kWidened},
      {"com.microsoft.RotaryEmbedding", 1, RotaryEmbedding, Operator::kWidened},
  };
}

}  // namespace onnxcc
