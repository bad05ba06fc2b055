// Cuts one formula into the forms that integer lowering knows. The parts that are cut off become nodes of the
// current builder:
//
//   y = sigmoid(a[i] + b[i]) * h[i]     becomes     s = a[i] + b[i]
//                                                   g = sigmoid(s[i])
//                                                   y = g[i] * h[i]
#pragma once

#include <absl/container/flat_hash_map.h>

#include "quantizer/layers.h"

namespace onnxcc {

class Splitter {
 public:
  explicit Splitter(absl::flat_hash_map<int64_t, Role>& roles) : roles_(roles) {}

  // Builds the parts and then the node itself, and records the role of each.
  Value Split(const Shape& shape, ComputeOp op);

  // Whether `e` is a sum of elements and products of two, with constant factors.
  static bool IsSum(const Expr& e);

 private:
  Value Add(const Shape& shape, const ComputeOp& op, Role role);
  Value AddMap(const Shape& shape, const Expr& formula);
  Expr Cut(const Expr& e);
  Expr AsLayer(const Expr& e);
  Expr AsSum(const Expr& e);
  Expr AsFactor(const Expr& e);
  Expr WithCutOperands(const Expr& e);
  ComputeOp WithSplitTerm(const Shape& shape, ComputeOp op);

  absl::flat_hash_map<int64_t, Role>& roles_;
  // The results of Cut() and of WithCutOperands(), so that a shared part is visited once.
  absl::flat_hash_map<Expr, Expr> cuts_;
  absl::flat_hash_map<Expr, Expr> with_cut_operands_;
};

}  // namespace onnxcc
