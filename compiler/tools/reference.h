// A model's outputs by name: those that a run gave, and the golden ones that they are compared with.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "data/data_sets.h"
#include "support/text.h"

namespace onnxcc {

using NamedData = std::map<std::string, Data>;

// The model's outputs by name, from the tensors at its output ports.
NamedData NamedOutputs(const Imported& imported, const Ints& sizes, const std::vector<Tensor>& results);

// Those of the model's outputs that `set` has. Floats are converted to the type that the model computes,
// which the file does not declare for a gradient or an intermediate tensor.
NamedData GoldenOutputs(const Imported& imported, const DataSet& set);
// Makes `expected` equal `actual` where the model leaves an element unspecified, and counts those elements.
// `marked` was imported with ImportOptions::marks_unspecified.
int64_t AdoptUnspecified(const Imported& marked, const Arguments& arguments, const NamedData& actual,
                         NamedData& expected);
// The notes of `set`, and one for each golden output that the model, as imported, does not have.
Strings NotesOnData(const Imported& imported, const DataSet& set);

// Cuts outputs of the whole model as --last cuts those of `imported`.
NamedData AtLastPositions(const Imported& imported, NamedData outputs);

// Fills in each state that has no data: from the `results` of the run before, or without those as after a
// reset.
Arguments WithCarriedState(const Model& model, Arguments arguments, const std::vector<Tensor>& results);

}  // namespace onnxcc
