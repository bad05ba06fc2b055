#include "import/import.h"

#include <algorithm>
#include <set>

#include "import/arrange.h"
#include "import/blockers.h"
#include "import/gradients.h"
#include "import/inputs.h"
#include "import/merged_decoder.h"
#include "import/pipeline.h"
#include "import/proposal.h"
#include "import/read.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

void SelectOutputs(SourceGraph& graph, const Strings& names) {
  const std::set<std::string> known = graph.Names();
  std::vector<Declaration> selected;
  for (const std::string& name : names) {
    if (!known.contains(name)) {
      Fail(Fault::kUsage, "--outputs: there is no tensor '", name, "'",
           DidYouMean(name, {known.begin(), known.end()}));
    }
    const auto declared = std::ranges::find(graph.outputs, name, &Declaration::name);
    selected.push_back(declared == graph.outputs.end() ? Declaration{.name = name} : *declared);
  }
  graph.outputs = std::move(selected);
}

void CheckLastNamesOutputs(const SourceGraph& graph, const ImportOptions& options) {
  Strings names(graph.outputs.size());
  std::ranges::transform(graph.outputs, names.begin(), &Declaration::name);
  for (const auto& [name, axis] : options.last) {
    if (std::ranges::count(names, name) == 0)
      Fail(Fault::kUsage, "--last: there is no output '", name, "'", DidYouMean(name, names));
  }
}

// The new value of each of the model's own states is an output, whichever others were selected.
void AddStateOutputs(Source& source) {
  std::set<std::string> outputs;
  for (const Declaration& output : source.graph.outputs) outputs.insert(output.name);
  for (const SourceState& state : source.states) {
    if (outputs.insert(state.after).second) source.graph.outputs.push_back({.name = state.after});
  }
}

// Keeps the formulas from looking at the values of the --replaceable initializers, and returns those.
std::vector<Replaceable> MakeReplaceable(SourceGraph& graph, const ImportOptions& options) {
  std::vector<Replaceable> weights;
  for (const std::string& name : options.replaceable) {
    const auto found = graph.initializers.find(name);
    if (found == graph.initializers.end()) {
      Strings names;
      for (const auto& entry : graph.initializers) names.push_back(entry.first);
      Fail(Fault::kUsage, "--replaceable: there is no initializer '", name, "'", DidYouMean(name, names));
    }
    if (std::ranges::count(weights, name, &Replaceable::name) > 0)
      Fail(Fault::kUsage, "--replaceable: '", name, "' is named twice");
    if (options.constants.contains(name))
      Fail(Fault::kUsage, "'", name, "' cannot be both --const and --replaceable");
    const auto& [data, obstacle] = found->second;
    if (!obstacle.empty()) Unsupported(obstacle);
    if (data.kind != Data::kTensor) Unsupported("--replaceable: '", name, "' is not a numeric tensor");
    graph.variables.insert(name);
    weights.push_back({name, data.tensor});
  }
  return weights;
}

// Gives the graph the outputs that the options ask for, and arranges it. Returns the replaceable weights.
std::vector<Replaceable> Prepare(Source& source, const ImportOptions& options) {
  if (!options.outputs.empty()) SelectOutputs(source.graph, options.outputs);
  if (!options.gradient_of.empty() || !options.variables.empty())
    AppendGradients(source, options.gradient_of, options.variables);
  if (source.graph.outputs.empty()) Invalid("the graph has no outputs");
  AddStateOutputs(source);
  std::vector<Replaceable> replaceable = MakeReplaceable(source.graph, options);
  Arrange(source);
  CheckLastNamesOutputs(source.graph, options);
  return replaceable;
}

// If open dimensions are among the blockers, this adds a command that settles them all.
Blocked WithProposal(const Blocked& blocked, const std::filesystem::path& file, const Source& source,
                     const ImportOptions& options) {
  Blockers blockers = blocked.blockers();
  if (blocked.fault() != Fault::kUnsupported || OpenDimensions(source.graph, options).empty()) return blocked;
  if (const std::optional<std::string> command = ProposeCommand(file, source, options)) {
    blockers.push_back(
        {Fault::kUnsupported, "inputs",
         "this command settles every open dimension; adjust its numbers to your use\n  " + *command});
  }
  return Blocked(std::move(blockers));
}

}  // namespace

Imported Import(const std::filesystem::path& file, const ImportOptions& options) {
  return InContext(file.string(), [&] {
    Source source = ReadSource(file);
    std::vector<Replaceable> replaceable = Prepare(source, options);
    try {
      Imported imported = ImportArranged(WithOutputsFinishedInBranches(source, options), options);
      imported.model.provenance.model_hash = source.hash;
      imported.model.replaceable = std::move(replaceable);
      return imported;
    } catch (const Blocked& blocked) {
      throw WithProposal(blocked, file, source, options);
    }
  });
}

}  // namespace onnxcc
