// Evaluates the parts of a formula that are known while compiling, such as the scale of each channel, and
// puts the results back as a table:
//
//   const Grid grid({a, b});                  // a = scale[i1], b = bias[i1]: the grid runs along i1.
//   grid.Table(grid.Evaluate(b / a))          // A load `table[i1]` of a new constant.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// The positions along the axes that some constant formulas use, in row-major order.
class Grid {
 public:
  explicit Grid(const Exprs& expressions);

  int64_t size() const { return ElementCount(dims_); }
  // `e` at each position. With a `window`, whose axes are not the grid's, its sum over that.
  Tensor Evaluate(const Expr& e, const Exprs& window = {}) const;
  // Reads `values`, which has an element for each position. A literal if they are all equal.
  Expr Table(const Tensor& values) const;
  Expr Table(DType type, const Ints& values) const { return Table(Tensor::FromInts(type, dims_, values)); }

 private:
  Exprs axes_;
  Ints dims_;
};

// A constant formula as one load, or as a literal.
Expr Compacted(const Expr& e);

}  // namespace onnxcc
