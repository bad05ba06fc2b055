// Inputs whose values decide shapes: what is known of them while compiling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/operator.h"
#include "support/error.h"

namespace onnxcc {

// A formula needed a value that depends on the data. The importer adds the `--const` options that fix it.
class NeedsConstant : public Error {
 public:
  NeedsConstant(Value value, std::string_view what);
  // The parameters whose elements the value depends on.
  const Values& parameters() const { return parameters_; }

 private:
  Values parameters_;
};

// The elements of `x`, or NeedsConstant. `what` names it in the message: "the axes".
Tensor KnownTensor(Value x, std::string_view what);
Ints KnownInts(Value x, std::string_view what);
std::optional<Tensor> TryKnownTensor(Value x);

// The elements of a small tensor as expressions over constants and run-time sizes, if they are that.
// Integers come as kIndex, saturated at kIndexLimit.
std::optional<Exprs> TryKnownElements(Value x);
Exprs KnownElements(Value x, std::string_view what);

// Likewise, but those that depend on the data hold loads.
Exprs Elements(Value x, std::string_view what);
Exprs IndexElements(Value x, std::string_view what);  // Of integers.
// The only element of `x`, in its own type. It is a load if it depends on the data.
Expr ScalarElement(Value x, std::string_view what);

// `size` in terms of the dimensions of the node's inputs, where those were read from the same data: after
// x[:n], the value n is taken to be that length. The run checks it.
Expr InTermsOfInputs(const OnnxNode& node, const Expr& size);

// An index as a dimension with a tight bound. If the data decides it and its formula gives no bound, it takes
// that of `--capacity dimension`, or else that of a dimension that later nodes require it to match. Failing
// both, it is NeedsConstant if it follows from small inputs, and otherwise has the default capacity.
Expr AsDimension(const OnnxNode& node, const Expr& size, std::string_view what);
// Each element of an input, likewise.
Shape ShapeOperand(const OnnxNode& node, size_t input, std::string_view what);

// The attribute `axes`, or the input that replaced it in later opsets.
Ints AxesOperand(const OnnxNode& node, size_t input, Ints fallback = {});

}  // namespace onnxcc
