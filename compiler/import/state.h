// State: outputs that are the inputs of the next call. A TFLite model has its own, and --state pairs others.
//
// A state whose output has the type of its input is plain. If the output is the input grown along one bounded
// axis, as in past[1, P, 64] and present[1, P + 1, 64], the state is a cache, and P is its length.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "import/frame.h"
#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

// The input and the output of each --state. A pattern such as past.*=present.* gives a pair for each input
// that it matches. Whether the other names exist is not checked here.
NamePairs StatePairs(const SourceGraph& graph, const ImportOptions& options);
// Only the inputs of those pairs.
std::set<std::string> StateInputs(const SourceGraph& graph, const ImportOptions& options);

// The states for Source::states. `frame` has the tensors of the main graph.
std::vector<Feedback> OwnStates(const Source& source, const Frame& frame, const Imported& imported);

// Adds a state to the model for each --state, and refuses a pair that can be neither plain nor a cache.
void AddNamedStates(const SourceGraph& graph, Imported& imported);

}  // namespace onnxcc
