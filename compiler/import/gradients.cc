#include "import/gradients.h"

#include <set>

#include "support/error.h"

namespace onnxcc {
namespace {

constexpr const char* kTrainingDomain = "ai.onnx.preview.training";

// An attribute that is missing or of another type is left for the formula to refuse.
template <typename T>
T AttributeOrEmpty(const SourceNode& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second.value);
  return value == nullptr ? T() : *value;
}

}  // namespace

void AppendGradients(Source& source, const std::string& result, const Strings& variables) {
  if (result.empty() || variables.empty()) Fail(Fault::kUsage, "--grad and --wrt go together");
  SourceGraph& graph = source.graph;
  std::set<std::string> names = graph.Names();
  if (!names.contains(result)) Fail(Fault::kUsage, "--grad: there is no tensor '", result, "'");
  SourceNode node{.name = "--grad", .domain = kTrainingDomain, .type = "Gradient", .inputs = variables};
  node.attributes["xs"].value = variables;
  node.attributes["y"].value = result;
  for (const std::string& variable : variables) {
    if (!names.contains(variable)) Fail(Fault::kUsage, "--wrt: there is no tensor '", variable, "'");
  }
  for (const std::string& variable : variables) {
    std::string name = GradientName(variable);
    while (!names.insert(name).second) name += "_";
    node.outputs.push_back(name);
    graph.outputs.push_back({.name = name});
  }
  graph.nodes.push_back(std::move(node));
  source.opsets.emplace(kTrainingDomain, 1);
}

void LinkGradients(SourceGraph& graph) {
  for (SourceNode& node : graph.nodes) {
    if (node.domain != kTrainingDomain || node.type != "Gradient") continue;
    Strings named = AttributeOrEmpty<Strings>(node, "xs");
    graph.variables.insert(named.begin(), named.end());
    for (const std::string& name : AttributeOrEmpty<Strings>(node, "zs")) {
      // If the node substitutes another value for this tensor, it must not be folded into its users.
      if (named.size() < node.inputs.size() && node.inputs[named.size()] != name)
        graph.variables.insert(name);
      named.push_back(name);
    }
    named.push_back(AttributeOrEmpty<std::string>(node, "y"));
    node.inputs.insert(node.inputs.end(), named.begin(), named.end());
  }
}

}  // namespace onnxcc
