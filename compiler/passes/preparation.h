// Weights that the application may replace cannot be folded or packed while compiling. They go through the
// passes as fixed parameters (see analysis/fixed.h). What would have been folded is split off at the end, to
// run once in NAME_prepare:
//
//   y = matmul(x, pack(w))      becomes      preparation: p = pack(w)      run: y = matmul(x, p)
#pragma once

#include "ir/model.h"

namespace onnxcc {

// The graph of `model` with a further parameter, a fixed one, for each replaceable weight.
Graph WithReplaceableParameters(const Model& model);

// Lets the inside of each branch and loop know which of its parameters are fixed.
Graph MarkFixedCaptures(const Graph& graph);

struct Phases {
  Graph preparation;  // It takes the fixed parameters.
  Graph run;          // It takes the other parameters, followed by the results of the preparation.
};
Phases SplitPreparation(const Graph& whole);

}  // namespace onnxcc
