// Finds the regions of the main graph that back ends take.
//
// Every node starts as a group of its own. A match of a back end's pattern joins the groups of its nodes.
// Then neighbouring groups of a back end that merges join too, unless a path leads from one to the other
// through a third group, since the region and that group would then wait for each other.
//
//   a = Conv(x)   b = Conv(a)   c = Sin(b)   d = Conv(c, b)
//
// If the back end takes only Conv, the regions are {a, b} and {d}: c lies on a detour from b to d.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "import/backend.h"
#include "import/frame.h"

namespace onnxcc {

struct Region {
  const Backend* backend;
  int number;              // Its position among the regions of its back end.
  std::vector<int> nodes;  // The positions of its nodes in the main graph, in rising order.
  SourceGraph body;        // It captures nothing: all that it shares with the model are inputs and outputs.
};

// `frame` has the tensors of the main graph. Nodes that are `taken` are left alone. No path leaves a region
// and comes back to it.
std::vector<Region> FindRegions(const Source& source, const Frame& frame,
                                const std::vector<std::shared_ptr<const Backend>>& backends,
                                const std::function<bool(const SourceNode&)>& taken);

// Makes each region a function, and replaces its nodes with one call, whose SourceNode::region indexes
// `regions`.
void FoldRegions(Source& source, const std::vector<Region>& regions);

}  // namespace onnxcc
