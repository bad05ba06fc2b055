// What is fixed between runs: constants, replaceable weights, and what follows from the latter. The passes
// treat all of it as weights. What they cannot fold is split off at the end, to run once in NAME_prepare.
#pragma once

#include "ir/model.h"

namespace onnxcc {

bool IsFixed(Value value);
// Whether `e` follows from fixed tensors and axes alone.
bool IsFixedFormula(const Expr& e);
// Whether a node follows from replaceable weights, and takes no more room than they do.
bool IsWorthPreparing(const Node& node);

// The graph of `model` with a further parameter, a fixed one, for each replaceable weight.
Graph WithReplaceableParameters(const Model& model);

// Lets the inside of each branch and loop know which of its parameters are fixed.
Graph MarkFixedCaptures(const Graph& graph);

struct Stages {
  Graph preparation;  // From the fixed parameters.
  Graph run;          // From the other parameters, and then the results of the preparation.
};
Stages SplitPreparation(const Graph& whole);

}  // namespace onnxcc
