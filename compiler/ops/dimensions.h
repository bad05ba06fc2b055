// Turning integers that a model computes into dimensions. Memory is static, so each dimension needs a bound.
#pragma once

#include <string_view>

#include "ops/operator.h"

namespace onnxcc {

// Rewrites `size` over the dimensions of the node's inputs, where those were read from the same data. After
// x[:n], for example, the value n is taken to be the length of that slice. The run checks it.
Expr InTermsOfInputs(const OnnxNode& node, const Expr& size);

// An index as a dimension with a tight bound. Where the data decides it, the first of these applies:
//
//   1. Its own formula bounds it, as in min(n, 8).
//   2. An earlier dimension was read from the same data, and is shared.
//   3. The user gave `--capacity dimension`.
//   4. Later nodes require it to match a bounded dimension; see Assumptions.
//   5. It follows from a few small inputs. NeedsConstant then asks the user to fix those.
//   6. It gets the default capacity.
Expr AsDimension(const OnnxNode& node, const Expr& size, std::string_view what);
// AsDimension() of each element of an input.
Shape ShapeOperand(const OnnxNode& node, size_t input, std::string_view what);

}  // namespace onnxcc
