// Dimensions that follow from others, so that the user need not give an option for each.
#pragma once

#include <optional>

#include "import/source.h"

namespace onnxcc {

// The equations between run-time sizes that a graph checks, each as an expression that must be zero.
Exprs SizeEquations(const Graph& graph);
// What `equation` makes of one size, in terms of the others.
std::optional<Expr> Solved(const Expr& equation, const Expr& size);

// `options`, with a bound for each open dimension whose name tells one: "past + new", or the name that a
// cache's output has for its length.
ImportOptions WithBoundsFromNames(const SourceGraph& graph, ImportOptions options);

// The same for those that the nodes require to follow from bounded ones. `source` must be arranged.
ImportOptions WithBoundsFromGraph(const Source& source, ImportOptions options);

// A model imported with every open dimension bounded, so that its graph tells how they hang together.
std::optional<Imported> TryWithAllBounded(const Source& source, ImportOptions options);

}  // namespace onnxcc
