// Prepares a merged decoder for --state and --last.
//
// Such a model is one If, with a branch for the first step and a branch for the later ones. Their outputs
// have different shapes, so outside the If neither the last position nor the growth of a cache can be told.
// Each branch therefore gets a node of our own behind such an output: Last keeps the last position, and
// WholeState makes the branch give the whole new state.
//
//   logits = If(c) { ... a } else { ... b }    becomes    logits = If(c) { ... Last(a) } else { ... Last(b) }
#pragma once

#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// Does this for each output of --state or --last that comes straight from an If and that no node reads.
// `source` must be arranged, and so is the result.
Source WithOutputsFinishedInBranches(Source source, const ImportOptions& options);

}  // namespace onnxcc
