// Layers that carry a state of fixed size from token to token, where attention has a cache that grows.
#include "ops/families.h"
#include "ops/nn/activation.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

// One token of linear attention: the state, [batch, heads, key size, value size], learns to map `key` to
// `value`. `decay` and `rate` may be undefined.
Value Remember(Value state, const Expr& t, Value key, Value value, Value decay, Value rate) {
  if (decay.defined()) state = state * Unsqueeze(Pick(decay, 2, t), {3});
  Value correction = Pick(value, 2, t);
  if (rate.defined()) {
    const Value known = Sum(correction.shape(), {state.dim(2)}, [&](const Indices& i, const Indices& r) {
      return key(i[0], i[1], t, r[0]) * state(i[0], i[1], r[0], i[2]);
    });
    correction = Pick(rate, 2, t) * (correction - known);
  }
  return Compute(state.shape(), [&](const Indices& i) {
    return state(i) + key(i[0], i[1], t, i[2]) * correction(i[0], i[1], i[3]);
  });
}

// Repeats each head of `x` in place until there are `heads`.
Value RepeatedHeads(Value x, int64_t heads) {
  const int64_t own = x.dim(1).AsInt().value();
  if (own == heads) return x;
  if (heads % own != 0) Invalid(heads, " heads cannot share ", own);
  return Compute(With(x.shape(), 1, heads),
                 [&](const Indices& i) { return x(With(i, 1, i[1] / (heads / own))); });
}

// `history` with `slice` written at position `t` of `axis`.
Value Recorded(Value history, int64_t axis, const Expr& t, Value slice) {
  return Update(history, slice.shape(), [&](const Indices& i) { return Write{With(i, axis, t), slice(i)}; });
}

// The standard's operators start at opset 27, so version 1 is that of com.microsoft.
bool IsContrib(const OnnxNode& node) { return node.version == 1; }

// The operators of com.microsoft can also keep the states of the last few tokens, for speculative decoding.
void RefuseStateWindow(const OnnxNode& node) {
  if (IsContrib(node) && node.Int("state_window", 0) != 0) Unsupported("a state_window is not supported");
}

struct HeadCounts {
  int64_t query;
  int64_t key;
  int64_t value;  // Each of these has a state.
};

HeadCounts ReadHeadCounts(const OnnxNode& node) {
  const int64_t query = CountAttribute(node, "q_num_heads");
  const int64_t shared = CountAttribute(node, "kv_num_heads");
  if (IsContrib(node)) {
    // There the attribute counts the heads of the values, and the keys have as many as their width allows.
    const Expr size = Max(node[0].dim(2) / query, 1);
    const int64_t key = (Operand(node, 1, 3, "the key").dim(2) / size).AsInt().value_or(shared);
    return {query, std::max<int64_t>(key, 1), shared};
  }
  const int64_t value = node.version < 29 ? 0 : CountAttribute(node, "v_num_heads", 0, 0);
  if (value == 0) return {query, shared, shared};
  if (query != shared) Invalid("with v_num_heads, q_num_heads must equal kv_num_heads");
  return {query, shared, value};
}

// The state may be wider than the other tensors, so this operator widens and narrows each of them itself.
Outputs LinearAttention(const OnnxNode& node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kState, kDecay, kRate };
  RefuseStateWindow(node);
  const std::string rule = node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (node.Has(kDecay) != rule.starts_with("gated") || node.Has(kRate) != rule.ends_with("delta")) {
    Invalid("the inputs decay and beta do not fit the update rule '", rule, "'");
  }
  node.Int("chunk_size", 0);  // A hint for parallel machines.
  const DType type = ArithmeticType(Operand(node, kQuery, 3, "the query").dtype());
  const auto headed = [&](Input k, const Expr& count) {
    const Value x = Cast(type, Operand(node, k, 3, "each input"));
    return SplitHeads(RequireShape(x, With(node[kQuery].shape(), 2, x.dim(2)), "an input"), count);
  };
  const auto [query_heads, key_heads, heads] = ReadHeadCounts(node);
  const Value query = RepeatedHeads(headed(kQuery, query_heads), std::max(query_heads, heads));
  const Value key =
      RequireShape(RepeatedHeads(headed(kKey, key_heads), heads), With(query.shape(), 1, heads), "the key");
  const Value value = headed(kValue, heads);
  Value decay;
  Value rate;
  if (node.Has(kDecay)) decay = BroadcastTo(Map(headed(kDecay, heads), Exp), key.shape());
  if (node.Has(kRate)) rate = BroadcastTo(Transpose(headed(kRate, 1), {0, 3, 2, 1}), With(key.shape(), 3, 1));

  const Shape state_shape = {key.dim(0), heads, key.dim(3), value.dim(3)};
  const Value past = node.Has(kState) ? RequireShape(ExpectFloat(node[kState]), state_shape, "past_state")
                                      : Full(state_shape, Const(node[kQuery].dtype(), 0));
  const Expr tokens = query.dim(2);
  const bool keeps_states = node.version >= 29 && node.Wants(2);
  Values initial = {Cast(type, past), Full(With(query.shape(), 3, value.dim(3)), Const(type, 0))};
  if (keeps_states) initial.push_back(Full(Inserted(state_shape, 1, tokens), Const(past.dtype(), 0)));
  const Values last = Loop(tokens, initial, [&](const Expr& t, const Values& carried) {
    const Value state = Remember(carried[0], t, key, value, decay, rate);
    Values next = {state, Recorded(carried[1], 2, t, Weighted(Slice(query, 2, t, 1), state))};
    if (keeps_states) next.push_back(Recorded(carried[2], 1, t, Unsqueeze(Cast(past.dtype(), state), {1})));
    return next;
  });
  const double scale = node.Float("scale", 0);
  const Value y = last[1] * (scale == 0 ? 1 / Sqrt(Cast(type, key.dim(3))) : scale);
  return {Cast(node[kQuery].dtype(), MergeHeads(y)), Cast(past.dtype(), last[0]),
          keeps_states ? last[2] : Value()};
}

Outputs CausalConvWithState(const OnnxNode& node) {
  RefuseStateWindow(node);
  const bool is_contrib = IsContrib(node);
  if (is_contrib && node.Int("ndim", 1) != 1) Unsupported("only one spatial dimension is supported");
  const bool channels_last = is_contrib && node.Flag("channels_last");
  const auto reordered = [&](Value v) { return channels_last ? Transpose(v, {0, 2, 1}) : v; };
  const Value x = reordered(Operand(node, 0, 3, "the input"));
  const Expr taps = Operand(node, 1, 3, "the weight").dim(2);
  const Value w = Require(ShapedOperand(node, 1, {x.dim(1), 1, taps}, "the weight"), taps > 0, "no weights");
  const int64_t dilation = node.version < 29 && !is_contrib ? 1 : CountAttribute(node, "dilation", 1);
  const Expr remembered = (taps - 1) * dilation;
  const Shape state_shape = With(node[0].shape(), channels_last ? 1 : 2, remembered);
  const Value history = Concat({reordered(OperandOr(0, node, 3, state_shape, "past_state")), x}, 2);
  Value y = Sum(x.shape(), {taps}, [&](const Indices& i, const Indices& r) {
    return history(i[0], i[1], i[2] + r[0] * dilation) * w(i[1], 0, r[0]);
  });
  if (node.Has(2)) y = y + Unsqueeze(ShapedOperand(node, 2, {x.dim(1)}, "the bias"), {1});
  if (node.Choice("activation", {"none", "silu", "swish"}) != "none") y = y * Map(y, Sigmoid);
  return {reordered(y), reordered(Slice(history, 2, x.dim(2), remembered))};
}

// The decay and the rate of LinearAttention, from their projections.
Outputs LinearAttentionGate(const OnnxNode& node) {
  const Value a = Operand(node, 0, 3, "the projection of the decay");
  const auto per_head = [&](size_t k) { return ShapedOperand(node, k, {a.dim(2)}, "a vector of the heads"); };
  const ElementFunction softplus = NamedActivation("Softplus", nullptr);
  const Value decay = per_head(2) * Map(a + per_head(1), softplus);
  return {decay, node.Has(3) ? Map(ShapedOperand(node, 3, a.shape(), "the projection of the rate"), Sigmoid)
                             : Value()};
}

// Normalises each group of as many elements as the scale has, and multiplies by the activated gate.
Outputs GatedRmsNorm(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  ExpectMinRank(x, 1, "the input");
  const Value scale = Operand(node, 1, 1, "the scale");
  const Shape groups =
      Joined(With(x.shape(), x.rank() - 1, x.dim(-1) / Max(scale.dim(0), 1)), {scale.dim(0)});
  const Value normal =
      Reshape(RmsNorm(Reshape(x, groups), scale, -1, node.Float("epsilon", 1e-5)).y, x.shape());
  const Value gate = ShapedOperand(node, 2, x.shape(), "the gate");
  const bool is_plain = node.Choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  return normal * Map(gate, [&](const Expr& z) { return is_plain ? Sigmoid(z) : z * Sigmoid(z); });
}

}  // namespace

Operators LinearAttentionOperators() {
  return {
      {"CausalConvWithState", 27, CausalConvWithState, Operator::kWidened},
      {"LinearAttention", 27, LinearAttention},
      {"com.microsoft.CausalConvWithState", 1, CausalConvWithState, Operator::kWidened},
      {"com.microsoft.GatedRMSNorm", 1, GatedRmsNorm, Operator::kWidened},
      {"com.microsoft.LinearAttention", 1, LinearAttention},
      {"com.microsoft.LinearAttentionGate", 1, LinearAttentionGate, Operator::kWidened},
  };
}

}  // namespace onnxcc
