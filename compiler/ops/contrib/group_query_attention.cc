// com.microsoft.GroupQueryAttention, the attention of exported language models.
//
// Each sequence of the batch has its own number of past tokens, which lie at the start of its cache. The new
// tokens are appended to them, and may be followed by padding. With 2 and 4 past tokens and one new token:
//
//   past     a b . . .      present  a b X 0 0
//            c d e f .               c d e f Y
//
// A sliding cache is shorter than the sequence. It drops its oldest rows when it is full, so that its first
// row holds a later position than 0.
//
// Where --state keeps the cache of a single sequence, all its rows are in use. The present is then plainly
// the past followed by the new tokens, which the planner appends in place.
#include <cmath>

#include "ops/contrib/fused_attention.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"
#include "ops/quantized/quantized.h"
#include "ops/scope.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotal,
  kCos,
  kSin,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kNewCounts
};

// The values of the attribute `qk_output`.
enum ShownScores : uint8_t { kNoScores, kBeforeSoftmax, kAfterSoftmax };

// How a cache holds its rows: as floats, as i8, or as pairs of 4-bit numbers in u8.
class CacheFormat {
 public:
  CacheFormat(const OnnxNode& node, std::string_view attribute, Input scale, const Shape& heads)
      : bits_(node.Int("kv_cache_bit_width", 0)) {
    const std::string kind = node.Choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    const Value given = node.Optional(scale);
    if (kind == "NONE") return;
    if (!given.defined()) Invalid("a quantised cache needs a scale");
    if (bits_ != 4 && bits_ != 8) Invalid("kv_cache_bit_width must be 4 or 8");
    scale_ = Reshape(given, kind == "PER_TENSOR" ? Shape{} : Shape{heads[1], 1, heads[3]});
  }

  Value Encode(Value rows) const {
    if (!scale_.defined()) return rows;
    const Value q = Quantize(rows, {scale_, {}}, DType::kI8);
    if (bits_ == 8) return q;
    return Compute(With(q.shape(), 3, q.dim(3) / 2), [&](const Indices& i) {
      const auto field = [&](int k) {
        return Cast(DType::kU8, Clamp(q(With(i, 3, 2 * i[3] + k)), -kOffset, kOffset - 1) + kOffset);
      };
      return field(0) | ShiftLeft(field(1), 4);
    });
  }

  Value Decode(Value cache) const {
    if (!scale_.defined()) return cache;
    if (bits_ == 8) return Dequantize(cache, {scale_, {}});
    return Dequantize(UnpackedFields(cache, 4), {scale_, ScalarOf(Const(DType::kU8, kOffset))});
  }

 private:
  static constexpr int kOffset = 8;  // A 4-bit number is stored with this added.

  int64_t bits_;
  Value scale_;  // Undefined for floats.
};

// How many tokens a query sees, unless it looks all the way back.
std::optional<int64_t> LocalWindow(const OnnxNode& node) {
  const int64_t size = node.Int("local_window_size", -1);
  if (size > kIndexLimit) Invalid("local_window_size cannot be ", size);
  return size < 0 ? std::nullopt : std::optional(size);
}

// Maps between the positions of the tokens and the rows of the cache, for each sequence `b` of the batch.
class Timeline {
 public:
  Timeline(const OnnxNode& node, Value query, const Expr& appended)
      : tokens_(query.dim(2)),
        appended_(appended),
        room_(node.Has(kPastKey) ? node[kPastKey].dim(2) : 0),
        total_(IndexElement(node[kTotal], "total_sequence_length")),
        window_(LocalWindow(node)),
        slides_(node.Flag("sliding_window_cache")),
        is_full_(!slides_ && !room_.AsInt() && query.dim(0) == 1 && appended == tokens_ &&
                 !node.Has(kNewCounts) && node.scope->whole_model->states.contains(node[kPastKey])),
        whole_model_(*node.scope->whole_model) {
    capacity_ = slides_ ? room_ : Max(total_, room_);
    if (is_full_) {
      capacity_ = room_ + tokens_;
      node.scope->Demand(Eq(total_, capacity_));
    }
    if (capacity_.Contains(Op::kLoad)) {
      capacity_ = RunTimeSize(capacity_, {room_.range().min, (room_ + tokens_).range().max}, "cache");
    }
    const Shape batch = {query.dim(0)};
    last_ = IndicesBelow(Reshape(node[kLastPositions], batch), slides_ ? Expr(kIndexLimit) : capacity_);
    if (node.Has(kNewCounts)) new_counts_ = IndicesBelow(Reshape(node[kNewCounts], batch), tokens_ + 1);
    if (slides_) {
      const int64_t window = window_.value_or(0);
      last_ = Require(last_, Bool(window > 0) && window <= room_,
                      "a sliding cache needs a local_window_size that fits in it");
    } else if (is_full_) {
      last_ = Checked(last_, IsPrompt() || Eq(Length(0), capacity_), RunError::kIndex);
    } else {
      const Expr is_cached = Everywhere(batch, [&](const Indices& i) { return Past(i[0]) <= room_; });
      last_ = Checked(last_, is_cached, RunError::kIndex);
    }
  }

  // A prompt has no past, and may be padded at its end.
  Expr IsPrompt() const {
    if (is_full_) return Eq(room_, 0);
    return new_counts_.defined() ? Bool(false) : Eq(total_, tokens_);
  }

  // The position of the first query.
  Expr Past(const Expr& b) const {
    if (is_full_) return room_;
    const Expr count = new_counts_.defined() ? ToIndex(new_counts_(b)) : tokens_;
    return Select(IsPrompt(), 0, Max(Length(b) - count, 0));
  }

  // The position of row 0 of what `Appended` gives.
  Expr Origin(const Expr& b) const { return Dropped(Past(b)); }

  // Whether the query of [batch, head, query, row] may see that row. A query that is padding looks from the
  // last real position, so that its window is never empty.
  Expr Sees(const Indices& i, bool is_causal) const {
    const Expr last = Length(i[0]) - 1;
    const Expr age = (is_causal ? Min(Past(i[0]) + i[2], last) : last) - (Origin(i[0]) + i[3]);
    // Without a window this is the same, in a form that shows the planner which keys it can skip.
    if (is_full_ && is_causal && !window_) return i[3] <= room_ + i[2] && i[3] <= last;
    return window_ ? age >= 0 && age < *window_ : age >= 0;
  }

  // The rows of `past` that are in use, followed by `fresh`. Layers that share the cache of another layer
  // append nothing, and find their own tokens in the past.
  Value Appended(Value past, Value fresh) const {
    if (is_full_) return Concat({past, fresh}, 2);
    return Compute(With(fresh.shape(), 2, slides_ ? room_ + tokens_ : capacity_), [&](const Indices& i) {
      const Expr end = Length(i[0]) - Origin(i[0]);
      const Expr kept = Select(Eq(appended_, 0), end, Past(i[0]) - Origin(i[0]));
      const Expr row = Select(i[2] < kept, past(i), fresh(With(i, 2, i[2] - kept)));
      return new_counts_.defined() ? Select(i[2] < end, row, Const(row.dtype(), 0)) : row;
    });
  }

  // What remains of `appended` for the next step. ONNX Runtime does not initialise the rows after that.
  Value Present(Value appended) const {
    if (!slides_) return appended;
    whole_model_.has_unspecified = true;
    const bool marks = whole_model_.marks_unspecified && IsFloat(appended.dtype());
    return Compute(With(appended.shape(), 2, room_), [&](const Indices& i) {
      const Expr position = i[2] + Dropped(Length(i[0]));
      const Expr row = appended(With(i, 2, position - Origin(i[0])));
      return marks ? Select(position < Length(i[0]), row, NAN) : row;
    });
  }

  // The length of the longest sequence, as a dimension.
  Expr Longest() const {
    if (slides_) Unsupported("qk_output is not supported with a sliding cache");
    return total_.Contains(Op::kLoad) ? RunTimeSize(total_, {0, capacity_.range().max}, "total") : total_;
  }

  const Expr& room() const { return room_; }
  std::optional<int64_t> window() const { return window_; }

 private:
  Expr Length(const Expr& b) const { return ToIndex(last_(b)) + 1; }

  // How many positions have left the cache of a sequence of this length. They leave in blocks that are as
  // large as the window allows.
  Expr Dropped(const Expr& length) const {
    if (!slides_) return 0;
    const Expr block = Max(room_ - *window_ + 1, 1);
    return block * CeilDiv(Max(length - room_, 0), block);
  }

  Expr tokens_;    // The number of queries, with their padding.
  Expr appended_;  // The number of new keys, which is the same or zero.
  Expr room_;      // The number of rows in the past.
  Expr total_;     // The length of the longest sequence.
  std::optional<int64_t> window_;
  bool slides_;
  bool is_full_;  // All rows of the past are in use.
  WholeModel& whole_model_;
  Expr capacity_;     // The number of rows in the present.
  Value last_;        // The position of each sequence's last real token.
  Value new_counts_;  // How many of its queries are real, if the node says.
};

struct Projections {
  Value query;
  Value key;
  Value value;
};

Projections ReadProjections(const OnnxNode& node) {
  const int64_t heads = CountAttribute(node, "num_heads");
  const int64_t shared = CountAttribute(node, "kv_num_heads");
  if (!node.Has(kKey)) {
    const Value packed = SplitHeads(Operand(node, kQuery, 3, "the query"), heads + 2 * shared);
    return {Slice(packed, 1, 0, heads), Slice(packed, 1, heads, shared),
            Slice(packed, 1, heads + shared, shared)};
  }
  const Value query = SplitHeads(Operand(node, kQuery, 3, "the query"), heads);
  Value key = SplitHeads(Operand(node, kKey, 3, "the key"), shared);
  key = RequireShape(key, {query.dim(0), shared, key.dim(2), query.dim(3)}, "the key");
  key = Require(key, Eq(key.dim(2), query.dim(2)) || Eq(key.dim(2), 0),
                "there must be as many keys as queries, or none");
  const Value value = SplitHeads(Operand(node, kValue, 3, "the value"), shared);
  return {query, key, RequireShape(value, key.shape(), "the value")};
}

// `x` with each head normalised, if the node has the weights for it.
Value Normalised(const OnnxNode& node, Value x, Input weights, std::string_view own_epsilon) {
  const double epsilon = node.Float(own_epsilon, node.Float("qk_norm_epsilon", 1e-6));
  if (!node.Has(weights)) return x;
  return RmsNorm(x, ShapedOperand(node, weights, {x.dim(3)}, "a norm's weight"), -1, epsilon).y;
}

// Of the positions that come with a prompt only the very first counts: every sequence goes on from it.
Value Rotated(const OnnxNode& node, Value x, const Timeline& timeline) {
  const Pairing pairing = ReadPairing(node, "rotary_interleaved");
  if (!node.Flag("do_rotary")) return x;
  const Value given = node.Optional(kPositions);
  if (given.defined()) {
    ExpectRank(ExpectInteger(given), 2, "position_ids");
    x = Require(x, timeline.IsPrompt() || (Eq(given.dim(0), x.dim(0)) && given.dim(1) >= x.dim(2)),
                "position_ids does not cover the tokens");
  }
  const Value positions = Compute({x.dim(0), x.dim(2)}, [&](const Indices& i) {
    if (!given.defined()) return timeline.Past(i[0]) + i[1];
    return Select(timeline.IsPrompt(), given(0, 0) + Cast(given.dtype(), i[1]), given(i));
  });
  const Value cos = Operand(node, kCos, 2, "cos_cache");
  return RotateAt(x, cos, ShapedOperand(node, kSin, cos.shape(), "sin_cache"), positions, pairing);
}

Value WithPast(const OnnxNode& node, Input k, Value fresh, const Timeline& timeline) {
  const Shape shape = With(fresh.shape(), 2, timeline.room());
  const Value past =
      node.Has(k) ? RequireShape(node[k], shape, "the past") : Full(shape, Const(fresh.dtype(), 0));
  ExpectSameType(past, fresh);
  return timeline.Appended(past, fresh);
}

// The columns of the bias are positions, and not rows of the cache.
Value Biased(const OnnxNode& node, Value scores, const Timeline& timeline) {
  if (!node.Has(kScoreBias)) return scores;
  const Value given = Operand(node, kScoreBias, 4, "attention_bias");
  const Value bias = BroadcastTo(given, With(scores.shape(), 3, given.dim(3)));
  return Compute(scores.shape(), [&](const Indices& i) {
    return scores(i) + bias(With(i, 3, timeline.Origin(i[0]) + i[3]));
  });
}

// A sink is one more score in the softmax, which has no value.
Value SoftmaxWithSinks(const OnnxNode& node, Value scores) {
  if (node.Int("smooth_softmax", 0) != 1 && !node.Has(kSinks)) return Softmax(scores, {3});
  const Value sinks = OperandOr(0, node, kSinks, {scores.dim(1)}, "head_sink");
  const Value column = BroadcastTo(Unsqueeze(sinks, {1, 2}), With(scores.shape(), 3, 1));
  return Slice(Softmax(Concat({scores, column}, 3), {3}), 3, 0, scores.dim(3));
}

Outputs GroupQueryAttention(const OnnxNode& node) {
  const Projections fresh = ReadProjections(node);
  if (node.Has(kPastKey)) ExpectRank(node[kPastKey], 4, "past_key");
  const Timeline timeline(node, fresh.query, fresh.key.dim(2));
  const Value query = Rotated(node, Normalised(node, fresh.query, kQueryNorm, "q_norm_epsilon"), timeline);
  const Value key = Rotated(node, Normalised(node, fresh.key, kKeyNorm, "k_norm_epsilon"), timeline);

  const CacheFormat key_format(node, "k_quant_type", kKeyScale, key.shape());
  const CacheFormat value_format(node, "v_quant_type", kValueScale, key.shape());
  const Value keys = WithPast(node, kPastKey, key_format.Encode(key), timeline);
  const Value values = WithPast(node, kPastValue, value_format.Encode(fresh.value), timeline);

  const bool is_causal = node.Flag("causal", true);
  if (!is_causal && timeline.window()) Invalid("local_window_size needs causal attention");
  const Formula sees = [&](const Indices& i) { return timeline.Sees(i, is_causal); };
  const Value products = Scores(query, key_format.Decode(keys), ScaleUnlessZero(node));
  const Value scores = Biased(node, SoftCap(products, node.Float("softcap", 0)), timeline);
  Value weights = SoftmaxWithSinks(node, Masked(scores, sees));
  if (timeline.window() == 0) weights = Full(weights.shape(), Const(weights.dtype(), 0));
  Outputs outputs = {MergeHeads(Weighted(weights, value_format.Decode(values))), timeline.Present(keys),
                     timeline.Present(values)};

  const int64_t shown = node.Int("qk_output", kNoScores);
  if (shown < kNoScores || shown > kAfterSoftmax) Invalid("qk_output cannot be ", shown);
  if (shown != kNoScores) {
    const Value stage = shown == kBeforeSoftmax ? scores : weights;
    outputs.emplace_back(Compute(With(stage.shape(), 3, timeline.Longest()),
                                 [&](const Indices& i) { return Select(sees(i), stage(i), 0); }));
  }
  return outputs;
}

}  // namespace

Operators GroupQueryAttentionOperators() {
  return {{"com.microsoft.GroupQueryAttention", 1, GroupQueryAttention, Operator::kWidened}};
}

}  // namespace onnxcc
