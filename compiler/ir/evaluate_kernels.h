// The part of the evaluator that computes the elements of one node.
#pragma once

#include <optional>
#include <vector>

#include "ir/row_interpreter.h"

namespace onnxcc {

class KernelEvaluator {
 public:
  // Both must outlive the object. The symbols may change between its calls.
  KernelEvaluator(const SymbolValues& symbols, const EvaluationHooks& hooks)
      : symbols_(symbols), hooks_(hooks) {}

  // The present value of a dimension or a trip count.
  int64_t Size(const Expr& size) const;
  Ints Dims(const Shape& shape) const;

  // `inputs` holds a tensor for each input of the node.
  Tensor RunCompute(const Node& node, const ComputeOp& op, const std::vector<Tensor>& inputs) const;
  Tensor RunConcat(const Node& node, const ConcatOp& op, const std::vector<Tensor>& inputs) const;
  // It may take inputs[0] away, to write it in place.
  Tensor RunUpdate(const Node& node, const UpdateOp& op, std::vector<Tensor>& inputs) const;
  Tensor RunSort(const Node& node, const Tensor& keys) const;

 private:
  using TensorOf = RowInterpreter::TensorOf;

  Tensor Map(const Expr& e, const Ints& dims, const TensorOf& operands) const;
  Tensor OverAxes(const Expr& e, const Shape& domain, Ints numbers, const TensorOf& operands) const;
  std::optional<Tensor> SumProducts(const Node& node, const ComputeOp& op, const TensorOf& operands,
                                    DType sum_type) const;

  const SymbolValues& symbols_;
  const EvaluationHooks& hooks_;
};

}  // namespace onnxcc
