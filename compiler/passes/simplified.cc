#include "passes/passes.h"

namespace onnxcc {

std::vector<NamedPass> SimplifyingPasses() {
  const NamedPass fold{"fold", 1, FoldConstants};
  // Folding decides branches, and inlining the branch that is taken gives more to fold.
  return {
      fold,
      {"regions", 1, SimplifyRegions},
      fold,
      {"common", 1, EliminateCommonNodes},
      {"fuse", 1, Fuse},
      {"steps", 2, KeepStepsThatAreRead},
  };
}

Graph Simplified(const Graph& graph) {
  Graph simplified = graph;
  for (const NamedPass& pass : SimplifyingPasses()) simplified = pass.run(simplified);
  return FoldConstants(simplified);
}

}  // namespace onnxcc
