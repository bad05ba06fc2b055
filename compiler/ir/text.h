// Graphs as text, for dumps and for tests.
//
//   size N in [1, 64]
//   graph (%x: f32[N, 4], %c: bool[]) {
//     %w: f32[4] = constant {1.0, 0.5, -2.0, inf}
//     %a: f32[N, 4] = max(0.0, %x[i0, i1] * %w[i1]) from Mul "scale", Relu "act"
//     %m: f32[N] = reduce sum [4] %a[i0, i1] then acc * 0.25
//     %r: f32[N * 4] = reshape(%a)
//     %j: f32[N, 8] = concat(%a, %x) axis 1
//     %u: f32[4] = update(%w) over [3] at [i0 + 1] put state[i0] + 1.0 when %c[]
//     %b: i32[N, 4] = i32(%x[i0, i1])
//     %s: i32[N, 3, 2] = sort(%b)
//     %l: i64[] = i64(%u[0])
//     size(%l) as n in [0, 9]
//     %k: f32[4] = check(%u, %c) else index
//     %i: f32[4] = if(%c, %k) (%p: f32[4]) { return %p } else (%p: f32[4]) { return %p }
//     %o: f32[4] = loop(%i) for k < n do (%p: f32[4]) { return %p }
//     %e: f32[4] = call(%o) "filter" scratch 64
//     return %m, %e
//   }
//
// `i0`, `i1` are the axes of the result, followed by those of the window. A type used as a function casts.
// Integer literals are indices and others f64, unless the other operand has a type. `#` gives a value by its
// encoding. `let $a = ..., $b = ... in ...` names subexpressions. `while` is the conditional `loop`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace onnxcc {

struct PrintOptions {
  int64_t most_elements = 16;  // A larger constant prints as {...}, which does not parse.
  bool origins = true;
};

// Tensors are numbered in order, so equal graphs give equal text.
std::string Print(const Graph& graph, const PrintOptions& options = {});

// Keeps dead tensors. Refuses text that is malformed or whose graph does not verify.
Graph Parse(std::string_view text);

}  // namespace onnxcc
