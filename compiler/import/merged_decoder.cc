#include "import/merged_decoder.h"

#include <algorithm>
#include <map>
#include <set>

#include "import/arrange.h"
#include "import/state.h"
#include "ops/operator.h"

namespace onnxcc {
namespace {

class BranchEditor {
 public:
  explicit BranchEditor(SourceGraph& graph) {
    for (SourceNode& node : graph.nodes) {
      for (const std::string& name : node.Uses()) if_outputs_.erase(name);
      if (node.QualifiedType() != "If") continue;
      for (size_t k = 0; k < node.outputs.size(); ++k) if_outputs_[node.outputs[k]] = {&node, k};
      // Other copies of the source share the branches, and must not see the change.
      for (auto& [key, attribute] : node.attributes) {
        if (attribute.graph) attribute.graph = std::make_shared<SourceGraph>(*attribute.graph);
      }
    }
  }

  // Makes each branch behind the output `name` pass its value through a copy of `last`, as the first input.
  void Append(const std::string& name, const SourceNode& last) {
    const auto found = if_outputs_.find(name);
    if (found == if_outputs_.end()) return;
    const auto [if_node, k] = found->second;
    for (const auto& [key, attribute] : if_node->attributes) {
      if (!attribute.graph || k >= attribute.graph->outputs.size()) continue;
      std::string& output = attribute.graph->outputs[k].name;
      SourceNode& node = attribute.graph->nodes.emplace_back(last);
      node.name = name;
      node.inputs.insert(node.inputs.begin(), output);
      output = Cat(output, " (", key, ", ", last.type, " ", k, ")");
      node.outputs = {output};
    }
  }

 private:
  // The outputs of Ifs that no node reads, each with its If and its position there.
  std::map<std::string, std::pair<SourceNode*, size_t>> if_outputs_;
};

}  // namespace

Source WithOutputsFinishedInBranches(Source source, const ImportOptions& options) {
  SourceGraph& graph = source.graph;
  if (options.last.empty() && options.states.empty()) return source;
  if (std::ranges::count(graph.nodes, "If", &SourceNode::QualifiedType) == 0) return source;

  const std::string domain(kOwnDomain);
  source.opsets.emplace(domain, 1);
  BranchEditor editor(graph);
  for (const auto& [name, axis] : options.last)
    editor.Append(name, {.domain = domain, .type = "Last", .attributes = {{"axis", {axis}}}});
  std::set<std::string> inputs;
  for (const Declaration& input : graph.inputs) inputs.insert(input.name);
  for (const auto& [before, after] : StatePairs(graph, options)) {
    if (inputs.contains(before))
      editor.Append(after, {.domain = domain, .type = "WholeState", .inputs = {before}});
  }
  Arrange(source);
  return source;
}

}  // namespace onnxcc
