#include "import/lasting.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "ops/generator.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

constexpr const char* kGenerator = "random_generator";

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

bool Draws(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const auto& node) {
    return std::ranges::count(node->inputs, graph.parameters.back()) > 0;
  });
}

void AppendNextGenerator(Graph& graph) {
  const GraphBuilder builder;
  const OriginScope origin({{"", kGenerator}});
  graph.results.push_back(Advanced(graph.parameters.back()));
  std::ranges::copy(builder.everything().nodes, std::back_inserter(graph.nodes));
}

void RemoveGenerator(Graph& graph) {
  const Value generator = graph.parameters.back();
  // The reference of a model still draws where outside code has taken over all of its random nodes.
  if (Draws(graph)) {
    graph = Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
      if (&node != generator.node) return std::nullopt;
      return Values{Constant(Tensor(generator.dtype(), {}))};
    });
  }
  graph.parameters.pop_back();
  std::erase_if(graph.nodes, [&](const auto& node) { return node.get() == generator.node; });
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

std::vector<Feedback> FindStates(const Imported& imported) {
  std::vector<Feedback> states;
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
  return states;
}

Value GeneratorParameter() {
  const OriginScope origin({{"", kGenerator}});
  return Parameter({DType::kU64, {}});
}

void SettleGenerator(Imported& imported) {
  Model& model = imported.model;
  const bool draws = Draws(model.graph);
  const auto settle = draws ? AppendNextGenerator : RemoveGenerator;
  settle(model.graph);
  if (model.outside.reference) settle(*model.outside.reference);
  if (!draws) return;
  model.generator = model.states.emplace_back(Feedback{model.inputs.size(), model.outputs.size()});
  model.inputs.push_back({kGenerator, "The random operators draw from it."});
  model.outputs.push_back({Cat("next_", kGenerator)});
  imported.notes.emplace_back(
      "the model draws random numbers, which differ from those of any other engine; their generator is "
      "state");
}

}  // namespace onnxcc
