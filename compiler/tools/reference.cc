#include "tools/reference.h"

#include <cstdlib>
#include <random>

#include <algorithm>
#include <cmath>
#include "import/inputs.h"
#include "import/ties.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "ops/control/decoding.h"
#include "ops/form.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/runtime_files.h"

namespace onnxcc {
namespace {

// The standard fixes the engine's numbers but not those of its distributions, so none is used.
Scalar RandomElement(DType type, std::mt19937_64& random) {
  if (IsFloat(type)) return FromDouble(static_cast<double>(random() >> 11) * 0x1p-52 - 1, type);
  const Interval range = Bits(type) <= 8 ? RangeOf(type) : Interval{0, 1};
  return range.min + static_cast<int64_t>(random() % (range.max - range.min + 1));
}

// An encoder may refuse any other value.
void DrawCategories(const PortList& list, Tensor& tensor, std::mt19937_64& random) {
  Ints dims = tensor.dims();
  const int64_t width = list.is_text ? dims.back() : 1;
  if (list.is_text) dims.pop_back();
  const int64_t step = list.column && !dims.empty() ? dims.back() : 1;
  for (int64_t k = list.column.value_or(0); k < ElementCount(dims); k += step) {
    const std::string& item = list.items[random() % list.items.size()];
    for (int64_t byte = 0; list.is_text && byte < width; ++byte)
      tensor.Set(k * width + byte, byte < std::ssize(item) ? static_cast<uint8_t>(item[byte]) : 0);
    if (!list.is_text) tensor.Set(k, Convert(std::stoll(item), DType::kI64, tensor.dtype()));
  }
}

// Outputs of the whole model, cut as --last cuts ours.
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

// The bounds, except that caches are empty, and that a size which must follow from those does.
Ints SeededSizes(const Model& model) {
  Ints sizes = Capacities(model.sizes);
  for (const Feedback& state : model.states) {
    if (state.cache) sizes[state.cache->size] = 0;
  }
  if (sizes == Capacities(model.sizes)) return sizes;
  for (const Expr& equation : SizeEquations(model.graph)) {
    if (!std::ranges::all_of(Collect(equation, Op::kSymbol),
                             [&](const Expr& size) { return std::ranges::count(model.sizes, size) > 0; }))
      continue;
    for (size_t k = 0; k < sizes.size(); ++k) {
      const std::optional<Expr> value =
          model.CacheOfLength(k) ? std::nullopt : Solved(equation, model.sizes[k]);
      const int64_t size = value ? DimsAt(model, {*value}, sizes)[0] : -1;
      if (model.sizes[k].range().Contains({size, size})) sizes[k] = size;
    }
  }
  return sizes;
}

}  // namespace

Arguments SeededArguments(const Model& model, uint64_t seed) {
  std::mt19937_64 random(seed);
  Arguments arguments{.sizes = SeededSizes(model)};
  for (const Value parameter : model.graph.parameters) {
    Tensor& tensor =
        arguments.tensors.emplace_back(parameter.dtype(), DimsAt(model, parameter.shape(), arguments.sizes));
    for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, RandomElement(tensor.dtype(), random));
    const Port& port = model.inputs[arguments.tensors.size() - 1];
    for (const PortList& list : port.lists) {
      if (list.is_categories && list.is_text == port.is_text && tensor.size() > 0)
        DrawCategories(list, tensor, random);
    }
  }
  return arguments;
}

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

NamedData RunOnnxRuntime(const std::filesystem::path& file, const Imported& imported,
                         const Arguments& arguments) {
  const TemporaryFolder folder;
  const char* python = std::getenv("ONNXCC_PYTHON");
  Command command{python != nullptr ? python : "python3", folder.path() / "reference.py", file,
                  folder.path()};
  WriteFile(command[1], RuntimeFile("tools/reference.py"));

  const auto feed = [&](const std::string& name, const Tensor& tensor) {
    const std::filesystem::path raw = folder.path() / Cat(command.size(), ".raw");
    WriteFile(raw, tensor.Raw());
    command.insert(command.end(), {"input", name, Cat(raw.string(), ":", Join(tensor.dims(), ","))});
  };
  for (const Terminal& input : imported.inputs) {
    if (input.port_count != 1) {
      Unsupported("input '", input.name, "' is not a numeric tensor, which --reference onnxruntime needs");
    }
    feed(input.name, arguments.tensors[input.first_port]);
  }
  for (const auto& [name, tensor] : imported.constants) feed(name, tensor);
  for (const auto& [name, path] : imported.options.constants) {
    if (!imported.constants.contains(name)) command.insert(command.end(), {"strings", name, path});
  }
  const auto saved = [&](const Terminal& output) { return folder.path() / Cat(output.first_port, ".pb"); };
  // The gradients come last among the outputs.
  const auto forward =
      std::span(imported.outputs).first(imported.outputs.size() - imported.options.variables.size());
  for (const Terminal& output : forward) {
    command.insert(command.end(), {"output", output.name, saved(output)});
  }

  const Finished finished = RunProcess(command);
  if (finished.status != 0) Fail(Fault::kTool, "ONNX Runtime gave no reference: ", finished.output);
  NamedData outputs;
  for (const Terminal& output : forward) outputs[output.name] = ReadData(saved(output));
  return AtLastPositions(imported, std::move(outputs));
}

}  // namespace onnxcc
