#include "passes/passes.h"

namespace onnxcc {

Graph Simplified(const Graph& graph) {
  const Graph folded = FoldConstants(SimplifyRegions(FoldConstants(graph)));
  return FoldConstants(KeepStepsThatAreRead(Fuse(EliminateCommonNodes(folded))));
}

}  // namespace onnxcc
