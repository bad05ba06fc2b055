// One source for several instruction sets. Each variant of a kernel is a function of its own, built under a
// pragma that enables its extensions, and each call asks which of them the machine can run:
//
//   WITH_AVX512(kernel3_conv_avx512(out, x, w))
//   WITH_AVX2(kernel3_conv_avx2(out, x, w))
//   kernel3_conv(out, x, w);
#pragma once

#include <string>

#include "emit/emit.h"
#include "support/text.h"

namespace onnxcc {

// The name of the target without its family, such as "avx2".
std::string VariantName(const Target& variant);
// Expands to `if (supported) { call; } else`, so the call of the next variant must follow it.
std::string CallIfSupported(const Target& variant, const std::string& call);
// The kernels of each variant but the last, with their runtime. `code` is the rest of the source.
std::string DefineVariants(const Unit& unit, const std::string& code, const Strings& kernels);

}  // namespace onnxcc
