// Infers bounds for the dimensions that follow from others, so that the user need not give an option for
// each.
//
// Take a decoder with the inputs past[P], ids[T] and mask[M], for which the user bounds P by 100 and T by 8.
// If the file calls the mask's dimension "P + T", its name gives the bound 108. Otherwise the model is
// translated on trial, with an arbitrary bound on M. Where the mask meets the scores, that graph checks M ==
// P + T, and solving this for M gives the same bound.
#pragma once

#include <optional>

#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// The equations between run-time sizes that a graph checks, each as an expression that must be zero.
Exprs SizeEquations(const Graph& graph);

// Solves `equation` for `size`, if that has the coefficient 1 or -1 in it.
std::optional<Expr> Solved(const Expr& equation, const Expr& size);

// Adds a bound for each open dimension whose name implies one. That is a sum such as "past + new", or the
// name that a cache's output has for its length.
ImportOptions WithBoundsFromNames(const SourceGraph& graph, ImportOptions options);

// Adds a bound or an alias for each open dimension that the nodes tie to bounded ones. `source` must be
// arranged.
ImportOptions WithBoundsFromGraph(const Source& source, ImportOptions options);

// Translates the model with an arbitrary bound on every open dimension, so that its graph shows how they are
// related. Returns nothing if the model has blockers even then.
std::optional<Imported> TryWithAllBounded(const Source& source, ImportOptions options);

}  // namespace onnxcc
