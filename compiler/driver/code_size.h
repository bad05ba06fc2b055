#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace onnxcc {

int64_t EstimateCodeBytes(const Program& program, const Target& target);

}  // namespace onnxcc
