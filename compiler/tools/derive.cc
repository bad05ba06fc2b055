#include "tools/derive.h"

#include <algorithm>

#include "driver/pipeline.h"
#include "import/blockers.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "passes/precision.h"
#include "tools/calibration_data.h"
#include "tools/reference.h"
#include "tools/sensor_data.h"

namespace onnxcc {
namespace {

constexpr double kAlarmingNoise = 0.1;  // Of the power of a layer's signal.

// The data is matched against the terminals, so they follow the ports that have changed.
void UpdateTerminals(Imported& imported) {
  for (Terminal& input : imported.inputs) {
    if (input.form->kind == Form::kTensor && input.port_count == 1)
      input.form = std::make_shared<Form>(TensorForm(imported.model.graph.parameters[input.first_port]));
  }
}

void ExpectPlainTensor(const Imported& imported, const std::string& name) {
  const auto terminal = std::ranges::find(imported.inputs, name, &Terminal::name);
  const size_t port = imported.model.InputNamed(name);
  if (terminal == imported.inputs.end() || terminal->form->kind != Form::kTensor ||
      imported.model.StateOf(true, port))
    Fail(Fault::kUsage, "'", name, "' is not a numeric tensor that the caller passes");
}

void ExpectAllFormulas(const Model& model) {
  if (model.outside.reference) Fail(Fault::kUsage, "it does not go with --custom-op or --backend");
  if (std::ranges::any_of(model.states, [](const Feedback& state) { return state.cache.has_value(); }))
    Fail(Fault::kUsage, "it does not go with a state that grows");
  if (!model.replaceable.empty()) Fail(Fault::kUsage, "it does not go with --replaceable");
}

std::vector<InputConversion> ConversionsOf(const Job& job, const Imported& imported) {
  std::vector<InputConversion> conversions;
  for (const InputForm& form : job.derivation.inputs) {
    InContext("--input", [&] {
      ExpectPlainTensor(imported, form.name);
      conversions.emplace_back(imported.model, form);
    });
  }
  return conversions;
}

void ConvertInputs(const std::vector<InputConversion>& conversions, Imported& imported) {
  for (const InputConversion& conversion : conversions) {
    conversion.ApplyTo(imported.model);
    AddNew(imported.notes, conversion.notes());
  }
  UpdateTerminals(imported);
}

void QuantizeJob(const Job& job, const std::vector<InputConversion>& conversions, Derived& derived) {
  const Derivation& derivation = job.derivation;
  Imported& imported = derived.imported;
  InContext("--quantize", [&] { ExpectAllFormulas(imported.model); });
  const std::vector<Sample> samples = InContext("--calibration", [&] {
    std::vector<DataSet> sets = ReadDataSets(job.model, derivation.calibration, job.import, job.other_arrays);
    for (DataSet& set : sets) ToPassedForms(conversions, set);
    return CalibrationSamples(imported, sets);
  });
  Quantized quantized = InContext("--quantize", [&] {
    return QuantizeModel(imported.model, samples, *derivation.quantizer, job.progress);
  });
  imported.model.graph = std::move(quantized.graph);
  imported.calibration_hash = HashOf(samples);
  if (const LayerLoss& worst = quantized.losses.front(); worst.noise() > kAlarmingNoise) {
    imported.notes.push_back(Cat("--quantize: rounding drowns much of the signal of ", Join(worst.origins),
                                 "; see what verify reports, or leave it to --keep-f32"));
  }
  derived.losses = std::move(quantized.losses);
  derived.quantized = imported.model;
}

void MakeStream(const std::vector<Stream>& streams, Imported& imported) {
  ExpectAllFormulas(imported.model);
  for (const Stream& stream : streams) {
    ExpectPlainTensor(imported, stream.input);
    if (imported.model.inputs[PortOf(imported.model, stream)].rows)
      Fail(Fault::kUsage, "'", stream.input, "' arrives in hops already, so it cannot have rows=N too");
  }
  imported.model = Streamed(std::move(imported.model), streams, imported.notes);
  UpdateTerminals(imported);
}

}  // namespace

Derived ImportJob(const Job& job, const DataSet* set) {
  const Derivation& derivation = job.derivation;
  if (derivation.empty())
    return {set ? ImportFor(job.model, job.import, *set) : Import(job.model, job.import)};
  Derived derived{Import(job.model, job.import)};
  Imported& imported = derived.imported;
  Model& model = imported.model;
  if (derivation.quantizer) CheckExemptions(model.graph, derivation.quantizer->exempt);
  const std::vector<InputConversion> conversions = ConversionsOf(job, imported);
  ConvertInputs(conversions, imported);
  derived.original = imported;
  // Folding would look at weights that may still be replaced, or that outside code reads.
  if (!conversions.empty() && model.replaceable.empty() && !model.outside.reference)
    model.graph = FoldInputConversions(model.graph, derivation.quantizer.has_value());
  if (derivation.quantizer) QuantizeJob(job, conversions, derived);
  if (!derivation.streams.empty()) InContext("--stream", [&] { MakeStream(derivation.streams, imported); });
  return derived;
}

std::vector<DataSet> ReadCalls(const Job& job, const std::vector<std::filesystem::path>& sources) {
  if (job.derivation.empty()) return ReadDataSets(job.model, sources, job.import, job.other_arrays);
  Imported imported = Import(job.model, job.import);
  const std::vector<InputConversion> conversions = ConversionsOf(job, imported);
  // The shapes are settled, so an array with more along its first axis holds samples.
  ImportOptions options = job.import;
  for (const Terminal& input : imported.inputs) {
    const std::optional<Ints> dims = StaticDims(imported.model.graph.parameters[input.first_port].shape());
    if (dims && input.form->kind == Form::kTensor) options.shapes[input.name] = *dims;
  }
  ConvertInputs(conversions, imported);
  std::vector<DataSet> calls;
  for (DataSet& set : ReadDataSets(job.model, sources, options, job.other_arrays)) {
    ToPassedForms(conversions, set);
    InContext("--stream", [&] { AppendHops(imported.model, job.derivation.streams, std::move(set), calls); });
  }
  return calls;
}

std::vector<DataSet> SeededCalls(const Job& job, uint64_t seed) {
  Imported imported = Import(job.model, job.import);
  ConvertInputs(ConversionsOf(job, imported), imported);
  const Arguments arguments = SeededArguments(imported.model, seed);
  DataSet set{Cat("seed ", seed)};
  for (const Terminal& input : imported.inputs)
    set.inputs[input.name].tensor = arguments.tensors[input.first_port];
  std::vector<DataSet> calls;
  InContext("--stream", [&] { AppendHops(imported.model, job.derivation.streams, std::move(set), calls); });
  return calls;
}

Imported ForEvaluator(const Job& job, Imported imported) {
  if (!job.derivation.quantizer) return imported;
  const PassRunner quiet{.level = job.compile.passes.level, .disabled = job.compile.passes.disabled};
  Strings notes;
  Graph& graph = imported.model.graph;
  graph = Optimize(graph, FindTarget(job.compile.target), job.compile.precision, quiet, notes);
  return imported;
}

}  // namespace onnxcc
