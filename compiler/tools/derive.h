// The model that a job compiles. Options can derive it from the one in the file, in this order: its inputs
// take the sensor's form, it is quantised, and it becomes a stream.
#pragma once

#include <optional>

#include "data/data_sets.h"
#include "tools/job.h"

namespace onnxcc {

struct Derived {
  Imported imported;  // The model to compile.
  // With any of those options, this is the model in floats and on whole windows, with its inputs in their
  // forms.
  std::optional<Imported> original;
  std::optional<Model> quantized;  // With --quantize, the model before it becomes a stream.
  std::vector<LayerLoss> losses;
};

// Gives a job's model, and data in the form that this model takes. With any of those options the data can be
// understood only beside the model, so that is imported once, at the start, and kept. Without them it is
// imported only by Load(), since the data may decide its shapes.
class ModelLoader {
 public:
  // `job` must outlive the loader.
  explicit ModelLoader(const Job& job);

  const Job& job() const { return job_; }

  // If nothing is derived, what the options leave open is taken from `set`.
  Derived Load(const DataSet* set = nullptr) const;

  // Like ReadDataSets(), but each set is one call of the derived model. The files may hold the inputs as the
  // caller passes them or as the model declares them, and whole windows or single hops.
  std::vector<DataSet> ReadCalls(const std::vector<std::filesystem::path>& sources) const;

  // The calls that feed one whole window of seeded inputs to a stream.
  std::vector<DataSet> SeededCalls(uint64_t seed) const;

 private:
  const Job& job_;
  ImportOptions data_options_;  // Those by which data is matched with the inputs.
  std::vector<InputConversion> conversions_;
  std::optional<Imported> original_;  // See Derived::original.
};

// The model for the evaluator to run. One that was quantised here gets its integer code, whose bits the C
// must match: the roundings of the two forms differ by a step here and there, and that would add up.
Imported ForEvaluator(const Job& job, Imported imported);

}  // namespace onnxcc
