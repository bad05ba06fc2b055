#include "tools/calibration_data.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/shape.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr size_t kFewSamples = 10;

// `count` positions along the first axis from `first` on, which start again at the top where they run out.
Tensor Batch(const Tensor& all, int64_t first, int64_t count) {
  Ints dims = all.dims();
  dims[0] = count;
  Tensor batch(all.dtype(), dims);
  const int64_t start = first * (all.size() / all.dims()[0]);
  for (int64_t k = 0; k < batch.size(); ++k) batch.Set(k, all.At((start + k) % all.size()));
  return batch;
}

// The file's own batch need not be the one that the model is compiled for.
std::vector<DataSet> InBatches(const Imported& imported, const DataSet& set) {
  std::map<std::string, int64_t> sizes;
  int64_t count = 1;
  for (const Terminal& input : imported.inputs) {
    const auto data = set.inputs.find(input.name);
    if (data == set.inputs.end() || data->second.kind != Data::kTensor) continue;
    const Tensor& tensor = data->second.tensor;
    if (tensor.size() == 0) Invalid(set.name, ": there are no samples of '", input.name, "'");
    const Ints dims = Capacities(imported.model.graph.parameters[input.first_port].shape());
    if (dims.empty() || tensor.rank() != std::ssize(dims) || tensor.dims()[0] <= dims[0]) continue;
    sizes[input.name] = dims[0];
    count = std::max(count, CeilDiv(tensor.dims()[0], dims[0]));
  }
  std::vector<DataSet> batches;
  for (int64_t k = 0; k < count; ++k) {
    DataSet& batch =
        batches.emplace_back(DataSet{count > 1 ? Cat(set.name, ", sample ", k) : set.name, set.inputs});
    for (const auto& [name, size] : sizes)
      batch.inputs[name].tensor = Batch(set.inputs.at(name).tensor, k * size, size);
  }
  return batches;
}

void ExpectNumbers(const Tensor& tensor, const std::string& set, const std::string& input) {
  for (int64_t k = 0; k < tensor.size() && IsFloat(tensor.dtype()); ++k) {
    if (std::isfinite(tensor.Double(k))) continue;
    Invalid(set, ": input '", input, "' holds ", std::isnan(tensor.Double(k)) ? "a NaN" : "an infinity",
            ", at element ", k);
  }
}

// One input may well be constant, as a mask is, but not all of them.
void ExpectSignal(const Model& model, const std::vector<Sample>& samples) {
  Strings constants;
  for (size_t port = 0; port < model.inputs.size(); ++port) {
    const Tensor& first = samples[0][port];
    if (model.StateOf(true, port) || first.size() == 0) continue;
    for (const Sample& sample : samples) {
      for (int64_t k = 0; k < sample[port].size(); ++k) {
        if (sample[port].Double(k) != first.Double(0)) return;
      }
    }
    constants.push_back(Cat("every value of '", model.inputs[port].name, "' is ", first.Double(0)));
  }
  Invalid("the data is constant", constants.empty() ? "" : ": ", Join(constants),
          "\n  give real samples, like those that the model will see");
}

}  // namespace

std::vector<Sample> CalibrationSamples(Imported& imported, const std::vector<DataSet>& sets) {
  std::vector<Sample> samples;
  for (const DataSet& set : sets) {
    for (const DataSet& batch : InBatches(imported, set)) {
      const Sample& sample = samples.emplace_back(Encode(imported, batch).tensors);
      for (size_t port = 0; port < sample.size(); ++port)
        ExpectNumbers(sample[port], batch.name, imported.model.inputs[port].name);
    }
  }
  if (samples.empty()) Invalid("there are no samples");
  ExpectSignal(imported.model, samples);
  std::set<std::string> different;
  for (size_t k = 0; k < samples.size() && different.size() < kFewSamples; ++k)
    different.insert(HashOf({samples[k]}));
  if (different.size() < kFewSamples) {
    imported.notes.push_back(Cat("--calibration has only ", different.size(),
                                 different.size() == 1 ? " distinct sample" : " distinct samples",
                                 ", so other inputs may exceed its ranges; a hundred or more are usual"));
  }
  return samples;
}

std::string HashOf(const std::vector<Sample>& samples) {
  Hasher hasher;
  for (const Sample& sample : samples) {
    for (const Tensor& tensor : sample) hasher.Add(tensor.bytes());
  }
  return hasher.Hex();
}

}  // namespace onnxcc
