// The passes. Each is a function from Graph to Graph that keeps the parameters and the meaning, and drops
// what is dead. It reaches into regions unless its comment says otherwise. driver/pipeline.cc puts the passes
// in order, and each one's file opens with its algorithm. The passes of mixed precision are in precision.h.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/runner.h"

namespace onnxcc {

// Evaluates nodes whose inputs are constant, unless that would blow up the weights or lose a dequantisation.
Graph FoldConstants(const Graph& graph);

// Drops checks that hold, branches that cannot run, unused captures, results and loop state, and moves
// constants into the regions that read them.
Graph SimplifyRegions(const Graph& graph);

// Merges equal nodes, equal weights included.
Graph EliminateCommonNodes(const Graph& graph);

// Substitutes movement and elementwise formulas into their consumers, and into the epilogues of reductions.
Graph Fuse(const Graph& graph);

// Shrinks what a loop records of its trips to the steps that are read afterwards. The graph must be fused.
Graph KeepStepsThatAreRead(const Graph& graph);

// Computes a tensor only at the position of an axis that all its readers ask for. The graph must be fused.
Graph KeepPositionsThatAreRead(const Graph& graph);

// Moves a constant factor from the elements of a cache to behind the product that reads them.
Graph ReadCachesInPlace(const Graph& graph);

// Gives attention over a cache a branch of its own for the run that has one query.
Graph BranchOnSingleQuery(const Graph& graph);

// The passes with which a compilation starts. They leave each layer as one fused formula.
std::vector<NamedPass> SimplifyingPasses();

// Runs SimplifyingPasses() and folds the result, for rewrites that must see whole layers before the
// compilation.
Graph Simplified(const Graph& graph);

// Computes each formula only over the box of positions that its readers reach. It leaves regions alone.
Graph CropToWhatIsRead(const Graph& graph);

// Inlines a large tensor that only broadcasts small ones, such as an attention mask, into its readers.
Graph RecomputeBroadcasts(const Graph& graph);

// Replaces loads of a triangular constant, such as a causal mask, by a comparison of the indices.
Graph SpellOutMasks(const Graph& graph);

// Makes integer code of a fused graph whose weights are still under their Dequantize. The quantised tensors
// between layers are stored as `activation_type`, which does not change a bit of the results.
Graph LowerQuantization(const Graph& graph, DType activation_type);

// Removes the channels of a fused graph that are constant, or that only zero weights read. Some stay, so
// that the count that is left is a multiple of `multiple`.
Graph RemoveDeadChannels(const Graph& graph, int multiple);

// Moves constant factors from an epilogue into the weights: BatchNorm after a convolution, for one.
Graph FoldScales(const Graph& graph);

// Stores each tensor in the axis order that suits its producer. Fuse then cancels the transposes.
Graph ChooseLayouts(const Graph& graph);

// Turns copies that move no element into reshapes.
Graph FindViews(const Graph& graph);

// Sets the subnormal weights of contractions to zero where there are enough to slow a processor down.
Graph FlushSubnormalWeights(const Graph& graph, std::vector<std::string>& notes);

}  // namespace onnxcc
