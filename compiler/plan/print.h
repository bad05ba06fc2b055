// Plans as text, for `--print-after plan` and for tests.
//
//   $0 = input f32 512 bytes
//   $1 = output f32 512 bytes
//   $2 = arena f32 128 bytes at 0 "tile of s"
//   for tile0 < 4 {
//     $2 = sum($0, $3) over i0 = tile0 * 2 + [2]; 2x16 tile, 8 lanes, in 4 tiles; from MatMul "s"
//     $1 + 16 = map($2) over i0 = tile0 * 2 + [2]; in 4 tiles; from Relu "y"
//   }
//
// `$n` is a buffer, and `$n + k` a view that starts k elements into it. A kernel is named after its reducer,
// or is a `map`, a `copy` or an `update`. `i0 = start + [count]` is the part of an axis that one call
// computes. `staging $a in $b` copies weights to the arena first. `--print-after order` shows the formulas
// themselves.
#pragma once

#include <string>

#include "ir/plan.h"

namespace onnxcc {

std::string PrintPlan(const Plan& plan);
// Only the groups, with one line for each of their kernels.
std::string PrintGroups(const Plan& plan);

}  // namespace onnxcc
