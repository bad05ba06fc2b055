#include "ops/apply.h"

#include <algorithm>

#include "ops/algebra.h"
#include "ops/composite.h"
#include "ops/scope.h"
#include "ops/text/string_forms.h"

namespace onnxcc {
namespace {

Outputs ApplyWidened(const Operator& op, OnnxNode& node) {
  std::optional<DType> first;
  for (Datum& input : node.inputs) {
    if (!input.tensor.defined() || !IsFloat(input.tensor.dtype())) continue;
    if (!first) first = input.tensor.dtype();
    if (Bits(input.tensor.dtype()) == 16) input = Cast(DType::kF32, input.tensor);
  }
  Outputs outputs = op.formula(node);
  if (!first || Bits(*first) != 16) return outputs;
  for (Datum& output : outputs) {
    if (output.tensor.defined() && output.tensor.dtype() == DType::kF32) output = Cast(*first, output.tensor);
  }
  return outputs;
}

Outputs Dispatch(const Operator& op, OnnxNode& node) {
  if (std::optional<Outputs> outputs = TryStringForm(op, node)) return *std::move(outputs);
  return op.trait == Operator::kWidened ? ApplyWidened(op, node) : op.formula(node);
}

}  // namespace

Outputs ApplyOperator(const Operator& op, OnnxNode node) {
  Outputs outputs = Dispatch(op, node);
  for (Datum& output : outputs) {
    if (output.defined()) output = CheckedDatum(output, node.scope->precondition, RunError::kShape);
  }
  if (const std::optional<size_t> k = node.Surplus())
    Invalid("it has no input ", *k, " in opset ", node.version);
  if (const Strings unread = node.Unread(); !unread.empty()) {
    Unsupported("the attribute '", Join(unread, "', '"), "' is not supported in opset ", node.version);
  }
  return outputs;
}

}  // namespace onnxcc
