#include "tools/inspect.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <sstream>

#include "import/outline.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

std::vector<PortSummary> Summaries(const std::vector<Port>& ports, const Values& values) {
  std::vector<PortSummary> summaries;
  summaries.reserve(ports.size());
  for (size_t k = 0; k < ports.size(); ++k) {
    summaries.push_back({ports[k].name, Cat(TypeOf(values[k])), ports[k].quantization, TypeOf(values[k])});
  }
  return summaries;
}

std::vector<PortSummary> Summaries(const std::vector<OutlineTensor>& tensors) {
  std::vector<PortSummary> summaries;
  summaries.reserve(tensors.size());
  for (const OutlineTensor& tensor : tensors) summaries.push_back({tensor.name, tensor.description});
  return summaries;
}

// An error has a line for each blocker, and advice indented below it.
std::vector<Obstacle> Obstacles(const std::string& message, const std::string& file) {
  std::vector<Obstacle> blockers;
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ') && !blockers.empty()) {
      blockers.back().advice.push_back(line.substr(line.starts_with("  ") ? 2 : 1));
    } else if (!line.empty()) {
      blockers.push_back({std::string(absl::StripPrefix(line, file + ": "))});
    }
  }
  return blockers;
}

Origins OnnxNodes(Origins origins) {
  std::erase_if(origins, [](const Origin& origin) { return origin.type.empty(); });
  return origins;
}

}  // namespace

Inspection Describe(const Job& job, const Imported& imported, const Report& report) {
  const Model& model = imported.model;
  std::vector<std::string> sizes(model.sizes.size());
  std::ranges::transform(model.sizes, sizes.begin(), Cat<Expr>);
  std::vector<std::string> notes = imported.notes;
  AddNew(notes, report.notes);
  Inspection inspection{.model = job.model.string(),
                        .inputs = Summaries(model.inputs, model.graph.parameters),
                        .outputs = Summaries(model.outputs, model.graph.results),
                        .sizes = sizes,
                        .input_values = imported.inputs,
                        .output_values = imported.outputs,
                        .notes = notes,
                        .report = report};
  for (const Expr& size : model.sizes) inspection.size_ranges.push_back(size.range());
  for (const Feedback& state : model.states)
    inspection.inputs[state.input].is_state = inspection.outputs[state.output].is_state = true;
  for (const auto& [name, initial] : model.replaceable) {
    const TensorType type{initial.dtype(), ToShape(initial.dims())};
    inspection.replaceable.push_back({name, Cat(type), std::nullopt, type});
  }
  return inspection;
}

Inspection Inspect(const Job& job) {
  try {
    Job lenient = job;
    lenient.compile.report_over_budget = true;
    const auto [imported, compiled, onnx] = CompileJob(lenient);
    Inspection inspection = Describe(job, imported, compiled.report);
    if (compiled.over_budget) {
      inspection.blockers = Obstacles(*compiled.over_budget, inspection.model);
      inspection.fault = Fault::kOverBudget;
    }
    return inspection;
  } catch (const Error& error) {
    if (error.fault() == Fault::kUsage || error.fault() == Fault::kInternal) throw;
    const Outline outline = ReadOutline(job.model);
    return {.model = job.model.string(),
            .inputs = Summaries(outline.inputs),
            .outputs = Summaries(outline.outputs),
            .blockers = Obstacles(error.what(), job.model.string()),
            .fault = error.fault()};
  }
}

std::string NodesText(const Origins& origins) { return Join(OnnxNodes(origins)); }

std::string OperatorsText(const Origins& origins) {
  std::vector<std::string> types;
  for (const Origin& origin : OnnxNodes(origins)) {
    if (std::ranges::find(types, origin.type) == types.end()) types.push_back(origin.type);
  }
  // Nearly every kernel of a quantised model has these, so they tell only where there is nothing else.
  const auto converts = [](const std::string& type) {
    return type == "QuantizeLinear" || type == "DequantizeLinear";
  };
  if (!std::ranges::all_of(types, converts)) std::erase_if(types, converts);
  return Join(types, "+");
}

}  // namespace onnxcc
