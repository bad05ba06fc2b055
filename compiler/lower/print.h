// A Program as text, for `--print-after lower` and for tests:
//
//   kernel 0 (out, x0) {
//     for i101 < 8 {
//       f32x8_store(&out[i101 * 8], f32x8_exp(f32x8_load(&x0[i101 * 8])))
//     }
//   }
//   run {
//     kernel 0 (&buffer1[0], &buffer0[0])
//   }
//
// `bufferK` is `$K` of the Plan. `let` defines a value for good, and `var` a variable.
#pragma once

#include <string>

#include "ir/program.h"

namespace onnxcc {

std::string PrintProgram(const Program& program);

}  // namespace onnxcc
