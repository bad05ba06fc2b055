#include "import/proposal.h"

#include <algorithm>
#include <set>

#include "import/command_line.h"
#include "import/inputs.h"
#include "import/merged_decoder.h"
#include "import/pipeline.h"
#include "import/state.h"
#include "import/ties.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

constexpr int64_t kUsualLength = 128;
constexpr int64_t kUsualImageSide = 640;
constexpr int64_t kUsualContext = 2048;
constexpr int64_t kUsualDataCapacity = 1024;
// A C compiler is slow on a source with more weights than this.
constexpr int64_t kMaxInlineWeightBytes = 32 << 20;

constexpr std::pair<const char*, const char*> kUsualStates[] = {{"past_key_values.*", "present.*"},
                                                                {"past_key_values*", "present*"},
                                                                {"past.*", "present.*"},
                                                                {"past_*", "present_*"}};

// Adds each usual pattern whose inputs all have an output and are not paired yet. A decoder also gets --last.
void GuessStates(const SourceGraph& graph, ImportOptions& options) {
  if (!options.states.empty()) return;
  std::set<std::string> outputs;
  for (const Declaration& output : graph.outputs) outputs.insert(output.name);
  for (const auto& [before, after] : kUsualStates) {
    const std::string_view prefix = std::string_view(before).substr(0, std::string_view(before).size() - 1);
    const auto matches = [&](const Declaration& input) { return input.name.starts_with(prefix); };
    if (std::ranges::none_of(graph.inputs, matches)) continue;
    const std::set<std::string> paired = StateInputs(graph, options);
    const auto is_new_pair = [&](const auto& pair) {
      return outputs.contains(pair.second) && !paired.contains(pair.first);
    };
    if (std::ranges::all_of(StatePairs(graph, {.states = {{before, after}}}), is_new_pair))
      options.states.emplace_back(before, after);
  }
  const auto logits = std::ranges::find(graph.outputs, "logits", &Declaration::name);
  if (!options.states.empty() && logits != graph.outputs.end() && logits->dims && logits->dims->size() == 3)
    options.last.emplace("logits", 1);
}

// How the inputs of a trial import use one run-time size.
struct SizeUse {
  std::optional<int64_t> required;  // The only value that the nodes accept.
  bool grows = false;               // It is the length of a cache.
  bool in_state = false;            // It is a dimension of a state.
  bool passed = false;              // It is a dimension of an input that the caller passes.
  bool in_image = false;            // That input has rank 4.
};

SizeUse UseOf(const Imported& trial, const std::string& name) {
  const Model& model = trial.model;
  const auto size = std::ranges::find(model.sizes, name, &Expr::name);
  SizeUse use;
  if (size == model.sizes.end()) return use;
  ForEachGraph(model.graph, [&](const Graph& region) {
    for (const Expr& equation : SizeEquations(region)) {
      if (const std::optional<Expr> value = Solved(equation, *size); value && value->AsInt())
        use.required = value->AsInt();
    }
  });
  for (size_t k = 0; k < model.inputs.size(); ++k) {
    const Value input = model.graph.parameters[k];
    if (!std::ranges::count(input.shape(), *size)) continue;
    const Feedback* state = model.StateOf(true, k);
    use.grows |= state != nullptr && state->cache && input.dim(state->cache->axis) == *size;
    (state != nullptr ? use.in_state : use.passed) = true;
    use.in_image |= state == nullptr && input.rank() == 4;
  }
  return use;
}

std::optional<Imported> TryImport(const Source& source, const ImportOptions& options) {
  try {
    return ImportArranged(source, options);
  } catch (const Error& error) {
    if (error.fault() == Fault::kInternal) throw;
    return std::nullopt;
  }
}

// Fixes or bounds every open dimension. Those that the nodes fix come first, since only then do the others
// show how they grow. The open dimensions of states get the size `context`.
ImportOptions WithAllSettled(const Source& source, ImportOptions options, int64_t context) {
  const auto unsettled = [&] {
    return OpenDimensions(source.graph,
                          WithBoundsFromGraph(source, WithBoundsFromNames(source.graph, options)));
  };
  ImportOptions stateless = options;
  stateless.states.clear();
  if (const std::optional<Imported> trial = TryWithAllBounded(source, stateless)) {
    for (const std::string& name : OpenDimensions(source.graph, options)) {
      if (const std::optional<int64_t> size = UseOf(*trial, name).required) options.dims[name] = *size;
    }
  }
  std::optional<Imported> trial = TryWithAllBounded(source, options);
  if (trial) AddNamedStates(source.graph, *trial);
  const auto use_of = [&](const std::string& name) { return trial ? UseOf(*trial, name) : SizeUse(); };
  for (const std::string& name : OpenDimensions(source.graph, options)) {
    const SizeUse use = use_of(name);
    if (use.in_state) (use.grows || use.passed ? options.dim_bounds : options.dims)[name] = context;
    if (use.grows) options.dim_floors[name] = 0;
  }
  for (Strings open = unsettled(); !open.empty(); open = unsettled())
    options.dim_bounds[open[0]] = use_of(open[0]).in_image ? kUsualImageSide : kUsualLength;
  return options;
}

std::string CommandFor(const std::filesystem::path& file, const Source& source,
                       const ImportOptions& options) {
  CommandLine line;
  line.AddSwitch("onnxcc compile " + ShellWord(file.string()));
  int64_t weight_bytes = 0;
  for (const auto& [name, literal] : source.graph.initializers)
    weight_bytes += std::ssize(literal.data.tensor.bytes());
  if (weight_bytes > kMaxInlineWeightBytes) line.Add("--weights", "file");
  AddShapeOptions(options, line);
  for (const auto& [name, value] : options.constants) line.Add("--const", name, "=", value);
  AddSignatureOptions(options, line);
  return line.Text();
}

// Adds to `options` until the import succeeds, if it can.
std::optional<ImportOptions> FindWorkingOptions(const Source& plain, const ImportOptions& options) {
  const Source source = WithOutputsFinishedInBranches(plain, options);
  // A sliding cache must hold its window, which may be longer than the usual context.
  for (const int64_t context : {kUsualContext, 4 * kUsualContext}) {
    ImportOptions settled = WithAllSettled(source, options, context);
    const std::optional<Imported> imported = TryImport(source, settled);
    const auto asks_for_capacity = [](const std::string& note) {
      return note.find("--capacity dimension=") != std::string::npos;
    };
    if (imported && std::ranges::none_of(imported->notes, asks_for_capacity)) return settled;
    if (!settled.limits.dimension) settled.limits.dimension = kUsualDataCapacity;
    if (TryImport(source, settled)) return settled;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> ProposeCommand(const std::filesystem::path& file, const Source& source,
                                          const ImportOptions& given) {
  ImportOptions guessed = given;
  GuessStates(source.graph, guessed);
  for (const ImportOptions& options : {guessed, given}) {
    try {
      if (const std::optional<ImportOptions> working = FindWorkingOptions(source, options))
        return CommandFor(file, source, *working);
    } catch (const Error& error) {
      if (error.fault() == Fault::kInternal) throw;
    }
    if (guessed.states == given.states) break;
  }
  return std::nullopt;
}

}  // namespace onnxcc
