// The model that a job compiles. Options can derive it from the one in the file, in this order: its inputs
// take the sensor's form, it is quantised, and it becomes a stream.
#pragma once

#include <optional>

#include "data/data_sets.h"
#include "tools/job.h"

namespace onnxcc {

struct Derived {
  Imported imported;
  // With any of those options: the model in floats and on whole windows, with its inputs in their forms.
  std::optional<Imported> original;
  std::optional<Model> quantized;  // On whole windows too.
  std::vector<LayerLoss> losses;
};

// What the options leave open is taken from `set`, if there is one and they derive nothing.
Derived ImportJob(const Job& job, const DataSet* set = nullptr);

// Like ReadDataSets(), but each set is one call of the derived model. The files may hold the inputs as the
// caller passes them or as the model declares them, and whole windows or single hops.
std::vector<DataSet> ReadCalls(const Job& job, const std::vector<std::filesystem::path>& sources);

// The same for one whole window of seeded inputs.
std::vector<DataSet> SeededCalls(const Job& job, uint64_t seed);

// The model for the evaluator to run. One that was quantised here gets its integer code, whose bits the C
// must match: the roundings of the two forms differ by a step here and there, and that would add up.
Imported ForEvaluator(const Job& job, Imported imported);

}  // namespace onnxcc
