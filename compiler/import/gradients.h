// Prepares the nodes of ONNX's Gradient operator, and expresses --grad as one such node.
#pragma once

#include "import/source.h"

namespace onnxcc {

// The name of the output that --wrt adds for `variable`, unless the model already uses it.
inline std::string GradientName(const std::string& variable) { return variable + "_grad"; }

// Adds an output NAME_grad for each of `variables`: the gradient of the tensor `result`.
void AppendGradients(Source& source, const std::string& result, const Strings& variables);

// A Gradient node names tensors in its attributes. This appends them to its inputs, in the order xs, zs, y,
// so that Arrange() sees the dependencies. It also adds the tensors that are varied to
// SourceGraph::variables.
void LinkGradients(SourceGraph& graph);

}  // namespace onnxcc
