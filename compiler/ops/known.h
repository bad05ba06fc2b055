// What is known of a tensor's elements while compiling. Formulas ask that of inputs such as axes and shapes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/operator.h"
#include "support/error.h"

namespace onnxcc {

// The parameters whose elements `value` depends on, oldest first.
Values ParametersBehind(Value value);

// A formula needed a value that depends on the data. The importer adds the `--const` options that fix it.
class NeedsConstant : public Error {
 public:
  NeedsConstant(Value value, std::string_view what);
  // See ParametersBehind().
  const Values& parameters() const { return parameters_; }

 private:
  Values parameters_;
};

// The elements of `x` as constants. Where they are not known, each function here throws NeedsConstant, unless
// its name starts with Try. `what` names it in the message: "the axes".
Tensor KnownTensor(Value x, std::string_view what);
Ints KnownInts(Value x, std::string_view what);
std::optional<Tensor> TryKnownTensor(Value x);

// The elements of a small tensor as expressions over constants and run-time sizes, if they are that.
// Integers come as kIndex, saturated at kIndexLimit.
std::optional<Exprs> TryKnownElements(Value x);
Exprs KnownElements(Value x, std::string_view what);

// Like KnownElements(), but an element that depends on the data is an expression that loads it.
Exprs Elements(Value x, std::string_view what);
Exprs IndexElements(Value x, std::string_view what);  // Takes only integers.
// The only element of `x`, in its own type. It is a load if it depends on the data.
Expr ScalarElement(Value x, std::string_view what);
Expr IndexElement(Value x, std::string_view what);  // The same for an integer, as kIndex.

// The attribute `axes`, or the input that replaced it in later opsets.
Ints AxesOperand(const OnnxNode& node, size_t input, Ints fallback = {});

}  // namespace onnxcc
