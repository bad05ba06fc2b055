#include "import/state.h"

#include <algorithm>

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
  for (const auto& [before, after, initial] : source.states) {
    InContext(Cat("variable '", before, "'"), [&] {
      Feedback& state = states.emplace_back(
          Feedback{PortOf(imported.inputs, before, "input"), PortOf(imported.outputs, after, "output")});
      if (initial.empty()) return;
      state.initial = KnownTensor(frame.Find(initial).value().tensor, "its initial value");
    });
  }
  return states;
}

void AddNamedStates(Imported& imported) {
  std::vector<Feedback>& states = imported.model.states;
  for (const auto& [input, output] : imported.options.states) {
    const Feedback state{PortOf(imported.inputs, input, "input"), PortOf(imported.outputs, output, "output")};
    const Value before = imported.model.graph.parameters[state.input];
    const Value after = imported.model.graph.results[state.output];
    if (TypeOf(before) != TypeOf(after)) {
      Fail(Fault::kUsage, "--state: input '", input, "' is ", TypeOf(before), ", but output '", output,
           "' is ", TypeOf(after));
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
