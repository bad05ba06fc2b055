// A sum of products as a batch of matrix products. With `o` for output channels, a convolution
//
//   out[o, y] = sum over c, t of x[c, y + t] * w[o, c, t]
//
// multiplies the matrix x[(c, t), y] by the matrix w[(c, t), o].
#pragma once

#include <array>

#include "ir/graph.h"

namespace onnxcc {

// The axes of a node whose term is a product, by their numbers.
struct ProductAxes {
  ProductAxes(const Shape& shape, const ComputeOp& op);

  // The axes of the matrices of one factor: the batch, the window, and then its own.
  Ints OfMatrix(size_t factor) const;

  Ints batch;               // The axes of the result that both factors use.
  std::array<Ints, 2> own;  // Those that only one factor uses. An axis that neither uses counts to the first.
  Ints window;
};

// The sums of the products of two batches of matrices, each [batch, window, own], of f32 or of i32. Each sum
// adds its terms in order. `dims` is the shape of the result, and `sum_type` its element type.
Tensor MultiplyMatrices(const ProductAxes& axes, const std::array<Tensor, 2>& matrices, const Ints& dims,
                        DType sum_type);

}  // namespace onnxcc
