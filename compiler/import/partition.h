// Finding what the back ends take of a model.
#pragma once

#include <vector>

#include "import/backend.h"
#include "import/walker.h"

namespace onnxcc {

struct Region {
  const Backend* backend;
  int number;              // Among those of its back end.
  std::vector<int> nodes;  // Positions in the main graph, rising.
  SourceGraph body;        // Closed: the rest of the model is its inputs and outputs.
};

// `frame` has the tensors of the main graph. Nodes that are `taken` are left alone. No path leaves a region
// and comes back to it.
std::vector<Region> FindRegions(const Source& source, const Frame& frame,
                                const std::vector<std::shared_ptr<const Backend>>& backends,
                                const std::function<bool(const SourceNode&)>& taken);

// Makes each region a function, and puts a call in the place of its nodes.
void FoldRegions(Source& source, const std::vector<Region>& regions);
// The region that such a call stands for.
std::optional<size_t> RegionNumber(const SourceNode& node);

}  // namespace onnxcc
