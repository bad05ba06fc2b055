// An evaluation in which the caller may change what is computed, to learn how the results respond.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

// Sees the results of one scalar operation at a row of points, and may overwrite them.
using RowFilter = std::function<void(std::span<const Scalar* const> operands, std::span<Scalar> results)>;

struct EvaluationHooks {
  // Wraps the evaluation of each node, inside regions too, and returns its results. `run` computes the true
  // ones.
  std::function<std::vector<Tensor>(const Node& node, const std::function<std::vector<Tensor>()>& run)>
      around;
  // Chooses the filter of an operation in a formula of `node`. The hook and its result may be null.
  std::function<RowFilter(const Node& node, const Expr& operation)> filter_for;
  // Sees each factor of a sum of products, as the matrices that ir/product.h describes.
  std::function<void(const Node& node, const Expr& factor, const Tensor& matrices)> see_factor;
};

std::vector<Tensor> Evaluate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const EvaluationHooks& hooks);

}  // namespace onnxcc
