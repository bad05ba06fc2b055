// The loops of a Walk(), as down the trees of a forest.
#pragma once

#include <functional>

#include "lower/nest.h"

namespace onnxcc {

// For each point of `axes`, replaces the position in the element `place` by `next` of it, until it reaches
// `limit`.
Statements LowerWalks(KernelContext& context, const Indices& axes, const Expr& place, int64_t limit,
                      const std::function<Expr(const Expr& position)>& next);

}  // namespace onnxcc
