#include "import/pipeline.h"

#include <algorithm>
#include <set>

#include "import/calls.h"
#include "import/generator_state.h"
#include "import/inputs.h"
#include "import/partition.h"
#include "import/state.h"
#include "import/ties.h"
#include "import/translate.h"

namespace onnxcc {
namespace {

// The model as our own formulas compute it, and the regions that back ends would take of it.
struct Reference {
  Imported imported;
  std::vector<Region> regions;
};

// A cache starts empty, so each of `cache_lengths` may be 0, whatever its option says.
ImportOptions WithEmptyCachesAllowed(ImportOptions options, const std::set<std::string>& cache_lengths) {
  for (const std::string& name : cache_lengths) options.dim_floors[name] = 0;
  return options;
}

// The bounded dimensions that the file declares for the inputs of states, and for no other input or output.
std::set<std::string> LikelyCacheLengths(const SourceGraph& graph, const ImportOptions& options) {
  const std::set<std::string> states = StateInputs(graph, options);
  std::set<std::string> lengths;
  std::set<std::string> elsewhere;
  for (const Declaration& input : graph.inputs) {
    for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
      const std::string by_axis = AxisName(input, axis);
      const std::string& name = options.FixesOrBounds(by_axis) ? by_axis : (*input.dims)[axis].name;
      if (options.dim_bounds.contains(name)) (states.contains(input.name) ? lengths : elsewhere).insert(name);
    }
  }
  for (const Declaration& output : graph.outputs) {
    for (size_t axis = 0; output.dims && axis < output.dims->size(); ++axis)
      elsewhere.insert((*output.dims)[axis].name);
  }
  std::erase_if(lengths, [&](const std::string& name) { return elsewhere.contains(name); });
  return lengths;
}

std::set<std::string> CacheLengths(const Model& model) {
  std::set<std::string> lengths;
  for (const Feedback& state : model.states) {
    if (state.cache) lengths.insert(model.sizes[state.cache->size].name());
  }
  return lengths;
}

Reference TranslateWithFormulas(const Source& source, const ImportOptions& options) {
  Reference reference;
  CallBuilder calls(source, options);
  const auto is_custom = [&](const SourceNode& node) { return calls.Claims(node); };
  reference.imported = Translate(source, options, calls, [&](const Frame& frame) {
    reference.regions = FindRegions(source, frame, options.backends, is_custom);
  });
  AddNamedStates(source.graph, reference.imported);
  return reference;
}

// The formulas must know which sizes can be 0, but only the graph that they build shows which states are
// caches. So the declarations give a guess, and the translation is repeated only if that was wrong.
Reference TranslateWithEmptyCaches(const Source& source, const ImportOptions& options) {
  const ImportOptions guessed = WithEmptyCachesAllowed(options, LikelyCacheLengths(source.graph, options));
  Reference reference = TranslateWithFormulas(source, guessed);
  const ImportOptions right = WithEmptyCachesAllowed(options, CacheLengths(reference.imported.model));
  if (right.dim_floors != guessed.dim_floors) reference = TranslateWithFormulas(source, right);
  return reference;
}

Imported TranslateWithCalls(Source source, Reference reference) {
  const ImportOptions& options = reference.imported.options;
  Model& own = reference.imported.model;
  FoldRegions(source, reference.regions);
  CallBuilder calls(source, options, reference.regions);
  Imported imported = Translate(source, options, calls);
  if (imported.model.outputs.size() != own.outputs.size())
    Unsupported("the shape of an output depends on what outside code returns");
  // The ports of the reference have the scales that only the nodes inside the regions tell.
  imported.model.inputs = own.inputs;
  imported.model.outputs = own.outputs;
  imported.model.outside = std::move(calls.outside());
  imported.model.outside.reference = std::move(own.graph);
  for (const auto& backend : options.backends) {
    if (!std::ranges::count(reference.regions, backend.get(), &Region::backend))
      imported.notes.push_back(Cat("--backend: ", backend->name, " takes no node of the main graph"));
  }
  AddNamedStates(source.graph, imported);
  return imported;
}

}  // namespace

Imported ImportArranged(Source source, const ImportOptions& given) {
  const ImportOptions options = WithBoundsFromGraph(source, WithBoundsFromNames(source.graph, given));
  CheckCustomOperators(source, options);
  Reference reference = TranslateWithEmptyCaches(source, options);
  const bool has_outside_code = !options.backends.empty() || !options.custom_operators.empty();
  Imported imported = has_outside_code ? TranslateWithCalls(std::move(source), std::move(reference))
                                       : std::move(reference.imported);
  SettleGenerator(imported);
  return imported;
}

}  // namespace onnxcc
