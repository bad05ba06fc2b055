// Which loop of a kernel the threads divide.
#pragma once

#include <optional>

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// `step` computes a Compute, and one call of it takes `cycles`. Returns nothing if that is too short, or
// cannot be divided evenly enough. Only axes of its result are divided, so every sum keeps its order and the
// results keep their bits.
std::optional<Parallel> ChooseParallel(const KernelStep& step, double cycles, int threads,
                                       const Target& target);

}  // namespace onnxcc
