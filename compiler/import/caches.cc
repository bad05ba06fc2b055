#include "import/caches.h"

#include <algorithm>
#include <set>

#include "ops/checks.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

// What stands for the `*` of `pattern` in `name`.
std::optional<std::string> Wildcard(const std::string& pattern, const std::string& name) {
  const size_t star = pattern.find('*');
  const size_t after = pattern.size() - star - 1;
  if (name.size() < star + after || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return name.substr(star, name.size() - star - after);
}

// The If that gives the output `name` and nothing else with it, and which of its outputs that is.
std::pair<SourceNode*, size_t> BranchingBehind(SourceGraph& graph, const std::string& name) {
  if (std::ranges::any_of(graph.nodes,
                          [&](const SourceNode& node) { return std::ranges::count(node.Uses(), name) > 0; }))
    return {};
  for (SourceNode& node : graph.nodes) {
    const size_t k = std::ranges::find(node.outputs, name) - node.outputs.begin();
    if (node.QualifiedType() == "If" && k < node.outputs.size()) return {&node, k};
  }
  return {};
}

// Makes each branch behind the output `name` pass its value through `last`, as the first input.
void AppendToBranches(SourceGraph& graph, const std::string& name, const SourceNode& last) {
  const auto [branching, k] = BranchingBehind(graph, name);
  if (branching == nullptr) return;
  for (auto& [key, attribute] : branching->attributes) {
    if (!attribute.graph || k >= attribute.graph->outputs.size()) continue;
    attribute.graph =
        std::make_shared<SourceGraph>(*attribute.graph);  // Other copies of the source share it.
    std::string& output = attribute.graph->outputs[k].name;
    SourceNode& node = attribute.graph->nodes.emplace_back(last);
    node.inputs.insert(node.inputs.begin(), output);
    node.name = name;
    node.outputs = {output = Cat(output, " (", key, ", ", last.type, " ", k, ")")};
  }
}

}  // namespace

NamePairs StatePairs(const SourceGraph& graph, const ImportOptions& options) {
  if (options.states.empty()) return {};
  std::set<std::string> inputs;
  for (const Declaration& input : graph.inputs) inputs.insert(input.name);
  NamePairs pairs;
  for (const auto& [before, after] : options.states) {
    if (inputs.contains(before) || before.find('*') == std::string::npos) {
      pairs.emplace_back(before, after);
      continue;
    }
    if (std::ranges::count(before, '*') != 1 || std::ranges::count(after, '*') != 1)
      Fail(Fault::kUsage, "--state: each side of '", before, "=", after, "' needs exactly one *");
    const size_t earlier = pairs.size();
    for (const Declaration& input : graph.inputs) {
      if (const std::optional<std::string> middle = Wildcard(before, input.name))
        pairs.emplace_back(input.name, std::string(after).replace(after.find('*'), 1, *middle));
    }
    if (pairs.size() == earlier)
      Fail(Fault::kUsage, "--state: no input matches '", before, "'",
           DidYouMean(before, {inputs.begin(), inputs.end()}));
  }
  return pairs;
}

Source WithChoicesInBranches(Source source, const ImportOptions& options) {
  SourceGraph& graph = source.graph;
  for (const auto& [name, axis] : options.last) {
    if (std::ranges::count(graph.outputs, name, &Declaration::name) > 0) continue;
    Strings names(graph.outputs.size());
    std::ranges::transform(graph.outputs, names.begin(), &Declaration::name);
    Fail(Fault::kUsage, "--last: there is no output '", name, "'", DidYouMean(name, names));
  }
  if ((options.last.empty() && options.states.empty()) ||
      !std::ranges::count(graph.nodes, "If", &SourceNode::QualifiedType))
    return source;
  const std::string domain(kOwnDomain);
  source.opsets.emplace(domain, 1);
  for (const auto& [name, axis] : options.last)
    AppendToBranches(graph, name, {.domain = domain, .type = "Last", .attributes = {{"axis", {axis}}}});
  for (const auto& [before, after] : StatePairs(graph, options)) {
    if (std::ranges::count(graph.inputs, before, &Declaration::name) > 0)
      AppendToBranches(graph, after, {.domain = domain, .type = "WholeState", .inputs = {before}});
  }
  Arrange(source);
  return source;
}

std::optional<CacheAxis> GrowthOf(const Model& model, Value before, Value after) {
  if (before.dtype() != after.dtype() || before.rank() != after.rank()) return std::nullopt;
  const int axis =
      static_cast<int>(std::ranges::mismatch(before.shape(), after.shape()).in1 - before.shape().begin());
  if (axis == before.rank() || With(before.shape(), axis, after.dim(axis)) != after.shape())
    return std::nullopt;
  const Expr length = before.dim(axis);
  const size_t size = std::ranges::find(model.sizes, length) - model.sizes.begin();
  if (size == model.sizes.size()) return std::nullopt;
  if (Bits(before.dtype()) < 8) Unsupported("a state that grows needs elements of 8 bits or more");
  // A call that adds the least must fit wherever the length is within its bound.
  const int64_t least = Substitute(after.dim(axis), {length}, {length.range().max}).range().min;
  return CacheAxis{axis, size, std::max(least, length.range().max)};
}

}  // namespace onnxcc
