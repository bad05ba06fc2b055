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

// Turns pairs of the first elements of each head by the angles that `cos` and `sin`, [batch, tokens, pairs],
// stand for. The elements of a pair are neighbours if `interleaved`, else `pairs` apart.
Value Rotate(Value x, Value cos, Value sin, bool interleaved);
// Rows of `table`, for `positions` of [batch, tokens].
Value AtPositions(Value table, Value positions);

// The attention of com.microsoft.Attention with its attributes, given `packed`, the biased projection of the
// input: [batch, tokens, query + key + value]. The other tensors may be undefined.
Outputs PackedAttention(const OnnxNode& node, Value packed, Value mask, Value past, Value bias);

}  // namespace onnxcc
