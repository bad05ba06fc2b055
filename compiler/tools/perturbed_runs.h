// Runs of the evaluator that round differently, as another right implementation might. They show how far an
// output is determined by the model and its inputs. All of them are seeded, and so repeatable.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "tools/dataflow.h"

namespace onnxcc {

// Takes the results of one run, and returns whether it wants more. The first run is not perturbed. A run that
// stops with an error is left out, so there may be none at all.
using RunVisitor = std::function<bool(const std::vector<Tensor>& results)>;

// Monte Carlo arithmetic: each inexact operation errs at random by a few units in the last place. Nodes that
// lead to a requantisation of `outputs` are left alone, since the steps of the tolerance stand for their
// errors.
void RunWithRoundingNoise(const Graph& graph, const Dataflow& dataflow, const Values& outputs,
                          const std::vector<Tensor>& inputs, const RunVisitor& visit);

// How far each element of a score may be from that of another implementation.
using ScoreErrors = std::function<std::vector<double>(Value score, const Tensor& elements)>;

// Moves each of `scores` at random within its error, so that near ties fall either way. What lies before the
// scores is computed only once.
void RunWithShiftedScores(const Graph& graph, const absl::flat_hash_set<Value>& scores,
                          const ScoreErrors& errors, const std::vector<Tensor>& inputs,
                          const RunVisitor& visit);

}  // namespace onnxcc
