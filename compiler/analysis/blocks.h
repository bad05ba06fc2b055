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
  Expr term;    // What is summed within a block, in f32 or i32.
  Expr offset;  // It is added once to the sum of each block.
  Expr scale;   // It multiplies the sum of each block.
};

// Matches the term of a sum over `window`. The term may be a Graph's, with loads, or a Program's.
std::optional<BlockSum> AsBlockSum(const Expr& term, const Indices& window);
// If `term` matches a BlockSum of integers, this is the product inside it. Otherwise it is `term` itself.
Expr IntegerProductOf(const Expr& term, const Indices& window);
// The reverse of AsBlockSum() for a sum of integers. `tap` is the innermost axis of the window.
Expr TermOf(const BlockSum& sum, const Expr& tap);

}  // namespace onnxcc
