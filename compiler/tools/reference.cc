#include "tools/reference.h"

#include <algorithm>
#include <cmath>

#include "import/inputs.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "ops/control/decoding.h"
#include "ops/form.h"

namespace onnxcc {

Arguments WithCarriedState(const Model& model, Arguments arguments, const std::vector<Tensor>& results) {
  for (const Feedback& state : model.states) {
    Tensor& tensor = arguments.tensors[state.input];
    if (tensor.size() > 0) continue;
    const Tensor last = results.empty() ? model.InitialState(state) : results[state.output];
    tensor =
        Tensor(last.dtype(), DimsAt(model, model.graph.parameters[state.input].shape(), arguments.sizes));
    for (int64_t k = 0; k < std::min(tensor.size(), last.size()); ++k) tensor.Set(k, last.At(k));
  }
  return arguments;
}

NamedData NamedOutputs(const Imported& imported, const Ints& sizes, const std::vector<Tensor>& results) {
  const std::vector<Data> values = Decode(imported, sizes, results);
  NamedData outputs;
  for (size_t k = 0; k < values.size(); ++k) outputs[imported.outputs[k].name] = values[k];
  return outputs;
}

NamedData GoldenOutputs(const Imported& imported, const DataSet& set) {
  NamedData outputs;
  for (const Terminal& output : imported.outputs) {
    if (!set.outputs.contains(output.name)) continue;
    Data& golden = outputs[output.name] = set.outputs.at(output.name);
    const Form& form = *output.form;
    if (golden.kind == Data::kTensor && form.kind == Form::kTensor && IsFloat(form.dtype) &&
        IsFloat(golden.tensor.dtype())) {
      golden.tensor = Converted(golden.tensor, form.dtype);
    }
  }
  return AtLastPositions(imported, std::move(outputs));
}

int64_t AdoptUnspecified(const Imported& marked, const Arguments& arguments, const NamedData& actual,
                         NamedData& expected) {
  int64_t count = 0;
  const std::vector<Tensor> results = Evaluate(marked.model.Meaning(), arguments.tensors);
  for (const auto& [name, marks] : NamedOutputs(marked, arguments.sizes, results)) {
    const Tensor& own = actual.at(name).tensor;
    Tensor& golden = expected.at(name).tensor;
    if (!IsFloat(own.dtype()) || golden.dtype() != own.dtype() || golden.dims() != own.dims()) continue;
    for (int64_t k = 0; k < own.size(); ++k) {
      if (!std::isnan(marks.tensor.Double(k)) || std::isnan(own.Double(k))) continue;
      golden.Set(k, own.At(k));
      ++count;
    }
  }
  return count;
}

Strings NotesOnData(const Imported& imported, const DataSet& set) {
  Strings notes = set.notes;
  for (const auto& [name, data] : set.outputs) {
    if (std::ranges::count(imported.outputs, name, &Terminal::name) == 0)
      notes.push_back(Cat("the data for '", name, "' is not compared: --outputs leaves it out"));
  }
  return notes;
}

NamedData AtLastPositions(const Imported& imported, NamedData outputs) {
  for (const auto& [name, axis] : imported.options.last) {
    if (!outputs.contains(name)) continue;
    Tensor& tensor = outputs.at(name).tensor;
    const GraphBuilder builder;
    if (axis >= tensor.rank() || -axis > tensor.rank() || tensor.size() == 0) continue;
    const Value whole = Parameter({tensor.dtype(), ToShape(tensor.dims())});
    tensor = Evaluate(builder.Finish({LastPosition(whole, axis)}), {tensor})[0];
  }
  return outputs;
}

}  // namespace onnxcc
