// Inputs and expected outputs for a model that comes without them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "data/data_sets.h"
#include "support/text.h"

namespace onnxcc {

using NamedData = std::map<std::string, Data>;

// Floats in [-1, 1), 8-bit integers over their range, and other integers 0 or 1, which suits indices and
// masks. Bounded dimensions are at their bounds, and caches are empty.
Arguments SeededArguments(const Model& model, uint64_t seed);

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

// Asks ONNX Runtime, with its optimisations off, through $ONNXCC_PYTHON or else python3. It does not
// differentiate, so the outputs that --grad adds are left out.
NamedData RunOnnxRuntime(const std::filesystem::path& file, const Imported& imported,
                         const Arguments& arguments);

// Fills in each state that has no data: from the `results` of the run before, or without those as after a
// reset.
Arguments WithCarriedState(const Model& model, Arguments arguments, const std::vector<Tensor>& results);

}  // namespace onnxcc
