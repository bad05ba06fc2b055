#include "tools/derive.h"

#include <algorithm>

#include "driver/pipeline.h"
#include "import/blockers.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "passes/precision.h"
#include "tools/calibration_data.h"
#include "tools/seeded_inputs.h"
#include "tools/sensor_data.h"

namespace onnxcc {
namespace {

constexpr double kAlarmingNoise = 0.1;  // As a share of the power of a layer's signal.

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

// Quantising and streaming rewrite formulas and weights, so they must see all of both.
void ExpectRewritable(const Model& model) {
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
  InContext("--quantize", [&] { ExpectRewritable(imported.model); });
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
  ExpectRewritable(imported.model);
  for (const Stream& stream : streams) {
    ExpectPlainTensor(imported, stream.input);
    if (imported.model.inputs[PortOf(imported.model, stream)].rows)
      Fail(Fault::kUsage, "'", stream.input, "' arrives in hops already, so it cannot have rows=N too");
  }
  imported.model = Streamed(std::move(imported.model), streams, imported.notes);
  UpdateTerminals(imported);
}

}  // namespace

ModelLoader::ModelLoader(const Job& job) : job_(job), data_options_(job.import) {
  if (job.derivation.empty()) return;
  Imported& imported = original_.emplace(Import(job.model, job.import));
  if (job.derivation.quantizer) CheckExemptions(imported.model.graph, job.derivation.quantizer->exempt);
  conversions_ = ConversionsOf(job, imported);
  // The shapes are settled, so an array with more along its first axis holds samples.
  for (const Terminal& input : imported.inputs) {
    const std::optional<Ints> dims = StaticDims(imported.model.graph.parameters[input.first_port].shape());
    if (dims && input.form->kind == Form::kTensor) data_options_.shapes[input.name] = *dims;
  }
  ConvertInputs(conversions_, imported);
}

Derived ModelLoader::Load(const DataSet* set) const {
  if (!original_) return {set ? ImportFor(job_.model, job_.import, *set) : Import(job_.model, job_.import)};
  const Derivation& derivation = job_.derivation;
  Derived derived{.imported = *original_, .original = original_};
  Model& model = derived.imported.model;
  // Folding would look at weights that may still be replaced, or that outside code reads.
  if (!conversions_.empty() && model.replaceable.empty() && !model.outside.reference)
    model.graph = FoldInputConversions(model.graph, derivation.quantizer.has_value());
  if (derivation.quantizer) QuantizeJob(job_, conversions_, derived);
  if (!derivation.streams.empty())
    InContext("--stream", [&] { MakeStream(derivation.streams, derived.imported); });
  return derived;
}

std::vector<DataSet> ModelLoader::ReadCalls(const std::vector<std::filesystem::path>& sources) const {
  std::vector<DataSet> sets = ReadDataSets(job_.model, sources, data_options_, job_.other_arrays);
  if (!original_) return sets;
  std::vector<DataSet> calls;
  for (DataSet& set : sets) {
    ToPassedForms(conversions_, set);
    InContext("--stream",
              [&] { AppendHops(original_->model, job_.derivation.streams, std::move(set), calls); });
  }
  return calls;
}

std::vector<DataSet> ModelLoader::SeededCalls(uint64_t seed) const {
  const Imported& imported = original_.value();
  const Arguments arguments = SeededArguments(imported.model, seed);
  DataSet set{Cat("seed ", seed)};
  for (const Terminal& input : imported.inputs)
    set.inputs[input.name].tensor = arguments.tensors[input.first_port];
  std::vector<DataSet> calls;
  InContext("--stream", [&] { AppendHops(imported.model, job_.derivation.streams, std::move(set), calls); });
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
