// NAME_run and NAME_prepare. Each names its buffers, checks its arguments, and calls its kernels in order:
//
//   int kws_run(void *arena, const float *in_x, float *out_y) {
//     float *const at_hidden = (float *)(void *)((char *)arena + 0); /* 64 bytes */
//     KWS_KERNEL_BEGIN(0);
//     /* Gemm 'dense' */
//     kernel0_gemm(at_hidden, in_x, weights_dense.values);
//     KWS_KERNEL_END(0);
//     ...
//     return 0;
//   }
#pragma once

#include <string>

#include "emit/emit.h"
#include "support/lazy_text.h"

namespace onnxcc {

// `program` is the unit's program or its preparation. Unless they are in a file, the definitions of the
// weights that it reads are appended to `weights`.
std::string DefineEntryPoint(const Unit& unit, const Program& program, LazyText& weights);

}  // namespace onnxcc
