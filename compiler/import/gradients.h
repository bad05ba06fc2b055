// What the Gradient operator needs of the importer, and `--grad` in terms of it.
#pragma once

#include "import/source.h"

namespace onnxcc {

// The name of the output that --wrt adds for `variable`, unless the model already uses it.
inline std::string GradientName(const std::string& variable) { return variable + "_grad"; }

// Adds an output NAME_grad for each of `variables`: the gradient of the tensor `result`.
void AppendGradients(Source& source, const std::string& result, const Strings& variables);

// A Gradient node names tensors in its attributes. This appends them to its inputs, as xs, zs and y, and
// notes the variables of the graph.
void LinkGradients(SourceGraph& graph);

}  // namespace onnxcc
