#include "import/import.h"

#include <algorithm>
#include <set>

#include "import/blockers.h"
#include "import/caches.h"
#include "import/gradients.h"
#include "import/inputs.h"
#include "import/proposal.h"
#include "import/state.h"
#include "import/translate.h"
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

// Gives the graph the outputs that the options ask for, and arranges it. Returns the replaceable weights.
std::vector<Replaceable> Prepare(Source& source, const ImportOptions& options) {
  if (!options.outputs.empty()) SelectOutputs(source.graph, options.outputs);
  if (!options.gradient_of.empty() || !options.variables.empty())
    AppendGradients(source, options.gradient_of, options.variables);
  if (source.graph.outputs.empty()) Invalid("the graph has no outputs");
  for (const SourceState& state : source.states) {
    if (!std::ranges::count(source.graph.outputs, state.after, &Declaration::name))
      source.graph.outputs.push_back({.name = state.after});
  }
  std::vector<Replaceable> replaceable = MakeReplaceable(source.graph, options);
  Arrange(source);
  return replaceable;
}

// `blocked`, with a command that works below the last open dimension.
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
      Source own = WithChoicesInBranches(source, options);
      Imported imported = ImportArranged(own, options);
      imported.model.provenance.model_hash = source.hash;
      imported.model.replaceable = std::move(replaceable);
      return imported;
    } catch (const Blocked& blocked) {
      throw WithProposal(blocked, file, source, options);
    }
  });
}

}  // namespace onnxcc
