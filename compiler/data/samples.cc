#include "data/samples.h"

#include "import/blockers.h"
#include "import/inputs.h"
#include "import/state.h"

namespace onnxcc {
namespace {

// Samples lie along an axis of their own, or along a batch axis that the model fixes at 1.
struct Stacking {
  int64_t count;
  bool own_axis;
};

bool HasExtraAxis(const Declaration& declared, const Tensor& tensor) {
  return declared.dims && tensor.dims().size() == declared.dims->size() + 1;
}

// Whether the model or the options fix the first axis at 1, and the other axes fit.
bool IsBatchOfOnes(const Declaration& input, const Ints& dims, const ImportOptions& options) {
  if (dims.size() != input.dims->size()) return false;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    if (!options.shapes.contains(input.name) && (*input.dims)[axis].size.value_or(dims[axis]) != dims[axis])
      return false;
  }
  if (const auto given = options.shapes.find(input.name); given != options.shapes.end())
    return !given->second.empty() && given->second[0] == 1;
  for (const std::string& name : {input.dims->front().name, AxisName(input, 0)}) {
    if (options.dims.contains(name)) return options.dims.at(name) == 1;
  }
  return input.dims->front().size == 1;
}

std::optional<Stacking> FindStacking(const SourceGraph& signature, const DataSet& set,
                                     const ImportOptions& options) {
  for (const Declaration& input : signature.inputs) {
    const auto data = set.inputs.find(input.name);
    if (data == set.inputs.end() || data->second.kind != Data::kTensor || !input.dims) continue;
    const Tensor& tensor = data->second.tensor;
    if (tensor.rank() == 0 || tensor.size() == 0) continue;
    const int64_t count = tensor.dims()[0];
    if (HasExtraAxis(input, tensor)) return Stacking{count, true};
    if (count > 1 && IsBatchOfOnes(input, tensor.dims(), options)) return Stacking{count, false};
  }
  return std::nullopt;
}

// Returns sample `k` of `data`, or all of it if it has no axis of samples.
Data Sample(const Declaration& declared, const Data& data, Stacking stacking, int64_t k) {
  const Tensor& all = data.tensor;
  if (data.kind != Data::kTensor || all.rank() == 0) return data;
  if (all.dims()[0] != stacking.count) {
    if (!HasExtraAxis(declared, all)) return data;
    Invalid("it has ", stacking.count, " samples, but ", all.dims()[0], " of '", declared.name, "'");
  }
  Ints dims = all.dims();
  const bool has_own_axis = declared.dims ? HasExtraAxis(declared, all) : stacking.own_axis;
  const bool may_be_batch_of_one =
      !declared.dims || (!declared.dims->empty() && declared.dims->front().size.value_or(1) == 1);
  if (has_own_axis) {
    dims.erase(dims.begin());
  } else if (may_be_batch_of_one) {
    dims[0] = 1;
  } else {
    return data;
  }
  Tensor one(all.dtype(), dims);
  for (int64_t i = 0; i < one.size(); ++i) one.Set(i, all.At(k * one.size() + i));
  return {.tensor = one};
}

// NumPy users save float64 and int64 without meaning to.
void ConvertOutputs(const SourceGraph& signature, DataSet& set) {
  for (const Declaration& output : signature.outputs) {
    const auto data = set.outputs.find(output.name);
    const std::optional<DType> type = DTypeFromOnnx(output.element_type);
    if (data == set.outputs.end() || data->second.kind != Data::kTensor || !type || output.is_map) continue;
    Tensor& tensor = data->second.tensor;
    tensor =
        InContext(Cat(set.name, ": output '", output.name, "'"), [&] { return Converted(tensor, *type); });
  }
}

}  // namespace

std::vector<DataSet> SplitSamples(const SourceGraph& signature, DataSet set, const ImportOptions& options) {
  ConvertOutputs(signature, set);
  const std::optional<Stacking> stacking = FindStacking(signature, set, options);
  if (!stacking) return {set};

  std::vector<DataSet> samples;
  for (int64_t k = 0; k < stacking->count; ++k) {
    const auto take = [&](const std::vector<Declaration>& declarations,
                          const std::map<std::string, Data>& all) {
      std::map<std::string, Data> one;
      for (const Declaration& declared : declarations) {
        const auto data = all.find(declared.name);
        if (data == all.end()) continue;
        one[declared.name] =
            InContext(set.name, [&] { return Sample(declared, data->second, *stacking, k); });
      }
      return one;
    };
    samples.push_back({Cat(set.name, ", sample ", k), take(signature.inputs, set.inputs),
                       take(signature.outputs, set.outputs), set.notes});
  }
  for (const auto& [input, output] : StatePairs(signature, options)) {
    const auto given = set.inputs.find(input);
    if (given == set.inputs.end() || given->second.tensor != samples[0].inputs.at(input).tensor) continue;
    for (size_t k = 1; k < samples.size(); ++k) samples[k].inputs.erase(input);
  }
  return samples;
}

}  // namespace onnxcc
