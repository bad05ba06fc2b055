// What lasts from one call to the next: state, and weights that the application may replace.
#pragma once

#include "import/source.h"
#include "import/walker.h"

namespace onnxcc {

// Keeps the formulas from looking at the values of these initializers, and returns them.
std::vector<Replaceable> MakeReplaceable(SourceGraph& graph, const ImportOptions& options);

// The ports of the model's own variables. `frame` has the tensors of the main graph.
std::vector<Feedback> OwnStates(const Source& source, const Frame& frame, const Imported& imported);

// Adds the ports that ImportOptions::states pairs.
void AddNamedStates(const SourceGraph& graph, Imported& imported);

}  // namespace onnxcc
