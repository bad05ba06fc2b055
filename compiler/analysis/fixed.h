// Binding-time analysis: whether a tensor is known when compiling, when NAME_prepare runs, or only in the
// run. A tensor of the first two kinds is called fixed, since it stays the same from run to run. These are
// the constants, the replaceable weights, and what follows from the latter. The passes treat them all as
// weights.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// When a tensor can first be known. A node is as late as its latest input.
enum class Phase : uint8_t { kCompilation, kPreparation, kRun };
Phase PhaseOf(const Node& root);
// Whether the phase of `value` is Phase::kPreparation.
bool IsPrepared(Value value);
// A new parameter that is known from the preparation on.
Value FixedParameter(const TensorType& type, const std::string& name);

// Whether `value` is a Constant node, or is prepared.
bool IsFixed(Value value);
// Whether `e` follows from fixed tensors and axes alone.
bool IsFixedFormula(const Expr& e);
// The bytes of a node's fixed inputs.
int64_t WeightBytes(const Node& node);
// Whether a node follows from replaceable weights, and takes no more room than they do.
bool IsWorthPreparing(const Node& node);

}  // namespace onnxcc
