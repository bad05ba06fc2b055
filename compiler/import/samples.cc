#include "import/samples.h"

#include "import/blockers.h"
#include "import/inputs.h"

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

std::optional<Stacking> FindStacking(const SourceGraph& signature, const DataSet& set) {
  for (const Declaration& input : signature.inputs) {
    const auto data = set.inputs.find(input.name);
    if (data == set.inputs.end() || data->second.kind != Data::kTensor || !input.dims) continue;
    const Tensor& tensor = data->second.tensor;
    if (tensor.rank() == 0 || tensor.size() == 0) continue;
    const int64_t count = tensor.dims()[0];
    if (HasExtraAxis(input, tensor)) return Stacking{count, true};
    if (tensor.dims().size() == input.dims->size() && input.dims->front().size == 1 && count > 1) {
      return Stacking{count, false};
    }
  }
  return std::nullopt;
}

// A value without the axis of samples is the same for all of them.
Data Sample(const Declaration& declared, const Data& data, Stacking stacking, int64_t k) {
  const Tensor& all = data.tensor;
  if (data.kind != Data::kTensor || all.rank() == 0 || all.dims()[0] != stacking.count) return data;
  Ints dims = all.dims();
  if (declared.dims ? HasExtraAxis(declared, all) : stacking.own_axis) {
    dims.erase(dims.begin());
  } else if (!declared.dims || (!declared.dims->empty() && declared.dims->front().size.value_or(1) == 1)) {
    dims[0] = 1;
  } else {
    return data;
  }
  Tensor one(all.dtype(), dims);
  for (int64_t i = 0; i < one.size(); ++i) one.Set(i, all.At(k * one.size() + i));
  return {.tensor = one};
}

}  // namespace

std::vector<DataSet> SplitSamples(const SourceGraph& signature, DataSet set) {
  for (const Declaration& output : signature.outputs) {
    const auto data = set.outputs.find(output.name);
    const std::optional<DType> type = DTypeFromOnnx(output.element_type);
    if (data == set.outputs.end() || data->second.kind != Data::kTensor || !type || output.is_map) continue;
    Tensor& tensor = data->second.tensor;
    tensor =
        InContext(Cat(set.name, ": output '", output.name, "'"), [&] { return Converted(tensor, *type); });
  }
  const std::optional<Stacking> stacking = FindStacking(signature, set);
  if (!stacking) return {set};

  std::vector<DataSet> samples;
  for (int64_t k = 0; k < stacking->count; ++k) {
    const auto take = [&](const std::vector<Declaration>& declarations,
                          const std::map<std::string, Data>& all) {
      std::map<std::string, Data> one;
      for (const Declaration& declared : declarations) {
        const auto data = all.find(declared.name);
        if (data != all.end()) one[declared.name] = Sample(declared, data->second, *stacking, k);
      }
      return one;
    };
    samples.push_back({Cat(set.name, ", sample ", k), take(signature.inputs, set.inputs),
                       take(signature.outputs, set.outputs)});
  }
  return samples;
}

}  // namespace onnxcc
