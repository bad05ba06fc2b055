// What lasts from one call to the next: state, and weights that the application may replace.
#pragma once

#include "import/source.h"

namespace onnxcc {

// Keeps the formulas from looking at the values of these initializers, and returns them.
std::vector<Replaceable> MakeReplaceable(SourceGraph& graph, const ImportOptions& options);

// The ports that ImportOptions::states pairs.
std::vector<Feedback> FindStates(const Imported& imported);

}  // namespace onnxcc
