#include "import/state.h"

#include <algorithm>

#include "import/caches.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "ops/known.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

size_t PortOf(const std::vector<Terminal>& terminals, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(terminals, name, &Terminal::name);
  if (found == terminals.end()) {
    Strings names(terminals.size());
    std::ranges::transform(terminals, names.begin(), &Terminal::name);
    Fail(Fault::kUsage, "--state: there is no ", role, " '", name, "'", DidYouMean(name, names));
  }
  if (found->form->kind != Form::kTensor || found->form->Varies()) {
    Unsupported("--state: ", role, " '", name, "' is ", found->form->Text(),
                ", but a state is a numeric tensor whose shape does not depend on the data");
  }
  return found->first_port;
}

}  // namespace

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

std::vector<Feedback> OwnStates(const Source& source, const Frame& frame, const Imported& imported) {
  std::vector<Feedback> states;
  for (const SourceState& own : source.states) {
    InContext(Cat("variable '", own.before, "'"), [&] {
      Feedback state{PortOf(imported.inputs, own.before, "input"),
                     PortOf(imported.outputs, own.after, "output")};
      if (!own.initial.empty())
        state.initial = KnownTensor(frame.Find(own.initial).value().tensor, "its initial value");
      states.push_back(std::move(state));
    });
  }
  return states;
}

void AddNamedStates(const SourceGraph& graph, Imported& imported) {
  std::vector<Feedback>& states = imported.model.states;
  for (const auto& [input, output] : StatePairs(graph, imported.options)) {
    Feedback state{PortOf(imported.inputs, input, "input"), PortOf(imported.outputs, output, "output")};
    const Value before = imported.model.graph.parameters[state.input];
    const Value after = imported.model.graph.results[state.output];
    state.cache = GrowthOf(imported.model, before, after);
    if (TypeOf(before) != TypeOf(after) && !state.cache) {
      Fail(Fault::kUsage, "--state: input '", input, "' is ", TypeOf(before), ", but output '", output,
           "' is ", TypeOf(after), "\n  a state may grow along one axis, if --dim 'SYM<=N' bounds that");
    }
    const Feedback* same_length = state.cache ? imported.model.CacheOfLength(state.cache->size) : nullptr;
    if (same_length && imported.model.LengthAfter(*same_length) != imported.model.LengthAfter(state)) {
      Unsupported("--state: '", input,
                  "' shares its length with another cache, but grows differently\n  give it a "
                  "length of its own with --dim ",
                  ShellWord(Cat(input, ":", state.cache->axis, "<=N")));
    }
    const auto& reads = imported.model.inputs[state.input].quantization;
    const auto& writes = imported.model.outputs[state.output].quantization;
    if (reads && writes && (reads->scale != writes->scale || reads->zero_point != writes->zero_point)) {
      Unsupported("--state: '", input, "' and '", output, "' differ in scale or zero point");
    }
    const auto overlaps = [&](const Feedback& other) {
      return other.input == state.input || other.output == state.output;
    };
    if (std::ranges::any_of(states, overlaps))
      Fail(Fault::kUsage, "--state: '", input, "' or '", output, "' is named twice");
    states.push_back(state);
  }
}

}  // namespace onnxcc
