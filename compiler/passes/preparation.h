// Replaceable weights enter as fixed parameters. What the passes cannot fold of them is split off at the end,
// to run once in NAME_prepare.
#pragma once

#include "ir/model.h"

namespace onnxcc {

// The graph of `model` with a further parameter, a fixed one, for each replaceable weight.
Graph WithReplaceableParameters(const Model& model);

// Lets the inside of each branch and loop know which of its parameters are fixed.
Graph MarkFixedCaptures(const Graph& graph);

struct Phases {
  Graph preparation;  // From the fixed parameters.
  Graph run;          // From the other parameters, and then the results of the preparation.
};
Phases SplitPreparation(const Graph& whole);

}  // namespace onnxcc
