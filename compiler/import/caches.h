// --state and --last as decoders need them: pairs by pattern, state that grows, and the last position alone.
#pragma once

#include <string>
#include <vector>

#include "import/source.h"

namespace onnxcc {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

// ImportOptions::states, with each pattern replaced by the pairs of an input and an output that it matches.
NamePairs StatePairs(const SourceGraph& graph, const ImportOptions& options);

// A merged decoder is one If: a branch for the first step, and one for the later steps. This moves the choice
// of the last position into the branches, and makes each of them give the whole new state.
Source WithChoicesInBranches(Source source, const ImportOptions& options);

// The growth of the state from `before` to `after`, if one is the other with a longer bounded axis.
std::optional<CacheAxis> GrowthOf(const Model& model, Value before, Value after);

}  // namespace onnxcc
