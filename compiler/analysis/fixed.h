// What is fixed between runs: constants, replaceable weights, and what follows from the latter. The passes
// treat all of it as weights.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// When a tensor can first be known. A node is as late as its latest input.
enum class Phase : uint8_t { kCompilation, kPreparation, kRun };
Phase PhaseOf(const Node& root);
bool IsPrepared(Value value);
// A new parameter that is known from the preparation on.
Value FixedParameter(const TensorType& type, const std::string& name);

bool IsFixed(Value value);
// Whether `e` follows from fixed tensors and axes alone.
bool IsFixedFormula(const Expr& e);
// The bytes of a node's fixed inputs.
int64_t WeightBytes(const Node& node);
// Whether a node follows from replaceable weights, and takes no more room than they do.
bool IsWorthPreparing(const Node& node);

}  // namespace onnxcc
