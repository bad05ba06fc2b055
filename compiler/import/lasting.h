// What lasts from one call to the next: state, the random generator, and weights that the application may
// replace.
#pragma once

#include "import/source.h"

namespace onnxcc {

// Keeps the formulas from looking at the values of these initializers, and returns them.
std::vector<Replaceable> MakeReplaceable(SourceGraph& graph, const ImportOptions& options);

// The ports that ImportOptions::states pairs.
std::vector<Feedback> FindStates(const Imported& imported);

// The state of the random operators' generator. Whether any draws from it shows only once the graph is built,
// so every graph gets it as its last parameter.
Value GeneratorParameter();
// Makes that parameter a state if the model draws, with ports that no Terminal names. Otherwise removes it.
void SettleGenerator(Imported& imported);

}  // namespace onnxcc
