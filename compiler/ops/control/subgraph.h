// Building the subgraphs of If and of the loops.
#pragma once

#include <string_view>

#include "ops/operator.h"

namespace onnxcc {

// The first `count` outputs of the graph in the attribute `name`.
Datums RunGraph(const OnnxNode& node, std::string_view name, const Datums& arguments, size_t count);

// A bool tensor of one element, as a scalar.
Value Condition(const Datum& condition);

inline Outputs AsOutputs(const Datums& items) { return Outputs(items.begin(), items.end()); }

}  // namespace onnxcc
