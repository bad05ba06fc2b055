// The steps of attention. Tensors with heads are [batch, heads, tokens, size].
#pragma once

#include <functional>

#include "ops/operator.h"

namespace onnxcc {

// From [batch, tokens, heads * size], and back.
Value SplitHeads(Value x, const Expr& heads);
Value MergeHeads(Value x);

// `past`, unless it is undefined, followed by the tokens of `x`.
Value AfterPast(Value past, Value x);

// [batch, heads, queries, keys]. Consecutive heads of `query` may share one of `key`. Without a `scale` it is
// 1 / sqrt(size).
Value Scores(Value query, Value key, std::optional<double> scale);
Value SoftCap(Value scores, double cap);  // Does nothing unless `cap` is positive.
// `scores` where `visible` holds, and minus infinity elsewhere.
Value Masked(Value scores, const std::function<Expr(const Indices&)>& visible);
// The sum of the values for each query. Consecutive heads of `weights` may share one of `value`.
Value Weighted(Value weights, Value value);

// Which elements of a head make pair k: k and k + pairs, or 2 * k and 2 * k + 1.
enum class Pairing : uint8_t { kHalves, kInterleaved };
Pairing ReadPairing(const OnnxNode& node, std::string_view flag = "interleaved");

// The rotary embedding. Turns pairs of the first elements of each head by the angles that `cos` and `sin`,
// [batch, tokens, pairs], stand for.
Value Rotate(Value x, Value cos, Value sin, Pairing pairing);
// Rows of `table`, for `positions` of [batch, tokens].
Value AtPositions(Value table, Value positions);

}  // namespace onnxcc
