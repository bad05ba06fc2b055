// Sums whose terms are scaled block by block. A block is one run of the window's innermost axis, and its sum
// can be scaled once:
//
//   sum over b, j of x[b, j] * (f32(q[b, j]) * s[b])    is    sum over b of s[b] * (sum over j of x * f32(q))
//
// Where both factors are integers, the term is `f32(a * w + select(j == 0, offset, 0)) * scale`, and a block
// is summed exactly in i32. The offset holds what zero points contribute.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace onnxcc {

struct BlockSum {
  Expr term;  // Of f32 or i32.
  Expr offset;
  Expr scale;
};

// `term` is that of a sum over `window`, with loads or with elements.
std::optional<BlockSum> AsBlockSum(const Expr& term, const Indices& window);
// The term of the blocks where `term` is that of an integer BlockSum, and otherwise `term` itself.
Expr IntegerProductOf(const Expr& term, const Indices& window);
// The term of an integer one. `tap` is the innermost axis of the window.
Expr TermOf(const BlockSum& sum, const Expr& tap);

}  // namespace onnxcc
