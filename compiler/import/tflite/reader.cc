// Like TFLite Micro, we run the first subgraph. This file reads its inputs, outputs and states; operators.h
// reads what lies between.
#include "import/tflite/reader.h"

#include <algorithm>
#include <set>

#include "import/opsets.h"
#include "import/tflite/operators.h"
#include "support/hash.h"

namespace onnxcc::tflite {
namespace {

void ReadInputs(SsaBuilder& ssa) {
  for (const int32_t k : Numbers(ssa.subgraph.inputs())) {
    if (ssa.IsWritten(k)) continue;  // It is listed twice.
    const std::string name = ssa.Write(k);
    ssa.graph.inputs.push_back(ssa.Declare(ssa.TensorAt(k), name));
  }
}

void ReadOutputs(SsaBuilder& ssa) {
  SourceGraph& graph = ssa.graph;
  std::set<std::string> ports;
  for (const Declaration& input : graph.inputs) ports.insert(input.name);
  for (const int32_t k : Numbers(ssa.subgraph.outputs())) {
    const Tensor& tensor = ssa.TensorAt(k);
    std::string name = ssa.Read(k);
    // Each port needs a name of its own, so an output that is an input, an earlier output or a variable is
    // copied.
    if (ports.contains(name) || tensor.is_variable()) {
      const std::string copy = ssa.NameForCopy(k, name);
      graph.nodes.push_back(IdentityNode(name, copy));
      name = copy;
      ssa.Annotate(tensor, name);
    }
    ports.insert(name);
    const bool has_type = graph.annotations.at(name).obstacle.empty();
    Declaration& output =
        graph.outputs.emplace_back(has_type ? ssa.Declare(tensor, name) : Declaration{.name = name});
    if (flatbuffers::VectorLength(tensor.dims()) == 0 && !tensor.has_rank()) output.dims.reset();
  }
}

// Makes the first version of a variable an input, and its last version the next state.
SourceState AddState(SsaBuilder& ssa, const Variable& variable, const SsaBuilder::Versions& versions) {
  const std::string& before = versions.first;
  const std::string after = ssa.context.NewName("next_" + before);
  Declaration& input = ssa.graph.inputs.emplace_back(ssa.Declare(*variable.like, before));
  // The caller never passes a state, so its open dimensions take the sizes that the file suggests.
  for (DeclaredDim& dim : input.dims.value()) {
    if (dim.usual_size) dim = {dim.usual_size};
  }
  for (const std::string& name : {before, after}) ssa.Annotate(*variable.like, name);
  ssa.Add({.domain = "tflite",
           .type = "ASSIGN_VARIABLE",
           .inputs = {versions.latest, before, variable.initial},
           .outputs = {after}});
  return {before, after, variable.initial};
}

// A variable that only CALL_ONCE assigns is a constant. The others are states.
std::vector<SourceState> SettleVariables(SsaBuilder& ssa) {
  std::vector<SourceState> states;
  for (const auto& [position, versions] : ssa.used_variables()) {
    const Variable& variable = ssa.context.variables[position];
    if (!versions.WasAssigned() && !variable.initial.empty()) {
      ssa.graph.nodes.push_back(IdentityNode(variable.initial, versions.first));
    } else {
      states.push_back(AddState(ssa, variable, versions));
    }
  }
  return states;
}

}  // namespace

Source Read(const std::filesystem::path& path) {
  File file(path);
  Context context(file);
  SsaBuilder ssa(context, 0, nullptr);
  const std::vector<const Signature*> signatures = Tables(file.model().signatures());
  if (const auto own = std::ranges::find(signatures, 0, &Signature::subgraph); own != signatures.end())
    ssa.Reserve(**own);
  ReadInputs(ssa);
  ReadOperators(ssa);
  ReadOutputs(ssa);

  Source source{.hash = HexHash(file.bytes()), .states = SettleVariables(ssa)};
  source.graph = std::move(ssa.graph);
  for (const std::string& domain : context.domains) source.opsets[domain] = NewestOpset(domain);
  for (const Signature* other : signatures) {
    if (other->subgraph() == 0) continue;
    source.notes.push_back(Cat("the signature '", flatbuffers::GetString(other->key()),
                               "' is left out: only the first subgraph is compiled"));
  }
  return source;
}

SourceGraph ReadSignature(const std::filesystem::path& path) {
  const Source source = Read(path);
  std::set<std::string> states;
  for (const SourceState& state : source.states) states.insert(state.before);
  SourceGraph signature{source.graph.inputs, source.graph.outputs};
  std::erase_if(signature.inputs, [&](const Declaration& input) { return states.contains(input.name); });
  return signature;
}

}  // namespace onnxcc::tflite
