// The losses of classifiers.
#include "ops/families.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

Value LikelihoodLoss(const OnnxNode& node, Value log_probabilities) {
  ExpectMinRank(log_probabilities, 2, "the input");
  const Expr classes = log_probabilities.dim(1);
  const Value given =
      RequireShape(ExpectInteger(node[1]), Without(log_probabilities.shape(), 1), "the target");
  const auto ignored = [&](const Indices& i) {
    if (!node.HasAttribute("ignore_index")) return Bool(false);
    return Eq(Cast(DType::kI64, given(i)), node.Int("ignore_index"));
  };
  const Value labels = IndicesBelow(
      Compute(given.shape(), [&](const Indices& i) { return Select(ignored(i), 0, given(i)); }), classes);
  const Value class_weights = OperandOr(1, node, 2, {classes}, "the weight");
  const Value weights = Compute(labels.shape(), [&](const Indices& i) {
    return Select(ignored(i), 0, class_weights(node.Has(2) ? labels(i) : 0));
  });
  const Value losses = Compute(labels.shape(), [&](const Indices& i) {
    return Select(ignored(i), 0, -log_probabilities(Inserted(i, 1, labels(i))) * weights(i));
  });
  const std::string reduction = node.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Ints all = Iota(0, labels.rank());
  const Value total = Reduce(Reducer::kSum, losses, all, kDropDims);
  return reduction == "sum" ? total : total / Reduce(Reducer::kSum, weights, all, kDropDims);
}

Outputs NegativeLogLikelihoodLoss(const OnnxNode& node) { return LikelihoodLoss(node, node[0]); }

Outputs SoftmaxCrossEntropyLoss(const OnnxNode& node) {
  const Value log_probabilities = LogSoftmax(node[0], {1});
  return {LikelihoodLoss(node, log_probabilities), log_probabilities};
}

}  // namespace

Operators LossOperators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, NegativeLogLikelihoodLoss, Operator::kWidened},
      {"SoftmaxCrossEntropyLoss", 12, SoftmaxCrossEntropyLoss, Operator::kWidened},
  };
}

}  // namespace onnxcc
