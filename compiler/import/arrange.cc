#include "import/arrange.h"

#include <algorithm>
#include <queue>
#include <set>

#include <absl/container/flat_hash_map.h>
#include "import/gradients.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// The position of the node that defines each name. An input or an initializer has none.
using Producers = absl::flat_hash_map<std::string, std::optional<int>>;
using Dependencies = std::map<int, std::vector<int>>;  // The producers that each live node waits for.

Producers FindProducers(const SourceGraph& graph) {
  Producers producers;
  const auto define = [&](const std::string& name, std::optional<int> producer) {
    if (!name.empty() && !producers.emplace(name, producer).second) Invalid("'", name, "' is defined twice");
  };
  for (const Declaration& input : graph.inputs) define(input.name, std::nullopt);
  for (const auto& [name, literal] : graph.initializers) producers.emplace(name, std::nullopt);
  for (int k = 0; k < graph.nodes.size(); ++k) {
    for (const std::string& output : graph.nodes[k].outputs) define(output, k);
  }
  return producers;
}

// Walks back from the outputs, and records the names that the graph does not define. An unreadable
// initializer that it does not reach is dropped.
Dependencies FindLive(SourceGraph& graph) {
  const Producers producers = FindProducers(graph);
  Dependencies live;
  std::set<std::string> captures;
  std::vector<int> pending;
  std::set<std::string> used;
  const auto use = [&](const std::string& name) -> std::optional<int> {
    used.insert(name);
    const auto found = producers.find(name);
    if (found == producers.end()) {
      captures.insert(name);
      return std::nullopt;
    }
    const std::optional<int> producer = found->second;
    if (producer && live.try_emplace(*producer).second) pending.push_back(*producer);
    return producer;
  };
  for (const Declaration& output : graph.outputs) use(output.name);
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    for (const std::string& name : graph.nodes[node].Uses()) {
      if (const std::optional<int> producer = use(name)) live[node].push_back(*producer);
    }
  }
  std::erase_if(graph.initializers, [&](const auto& entry) {
    const std::string& name = entry.first;
    return !entry.second.obstacle.empty() && !used.contains(name) &&
           !std::ranges::count(graph.inputs, name, &Declaration::name);
  });
  graph.captures.assign(captures.begin(), captures.end());
  return live;
}

// Each node that still waits does so for another such node, so following them must lead into a cycle.
[[noreturn]] void RefuseCycle(const SourceGraph& graph, const Dependencies& live, const Ints& waiting) {
  const auto stuck = [&](int node) { return waiting[node] > 0; };
  int node = std::ranges::find_if(live, stuck, &Dependencies::value_type::first)->first;
  for (std::set<int> seen; seen.insert(node).second;) node = *std::ranges::find_if(live.at(node), stuck);
  Invalid("the graph has a cycle through node '", graph.nodes[node].name, "' (", graph.nodes[node].type, ")");
}

// Subgraphs come first, since a node also uses what they capture.
void Sort(SourceGraph& graph) {
  for (SourceNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.graph) Sort(*attribute.graph);
    }
  }
  if (!std::exchange(graph.arranged, true)) LinkGradients(graph);
  const Dependencies live = FindLive(graph);
  Ints waiting(graph.nodes.size());
  std::vector<std::vector<int>> users(graph.nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (const auto& [node, producers] : live) {
    waiting[node] = std::ssize(producers);
    for (const int producer : producers) users[producer].push_back(node);
    if (producers.empty()) ready.push(node);
  }
  std::vector<SourceNode> sorted;
  while (!ready.empty()) {
    const int node = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[node]));
    for (const int user : users[node]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  if (sorted.size() < live.size()) RefuseCycle(graph, live, waiting);
  graph.nodes = std::move(sorted);
}

// Sorts a graph that has no graph around it, and so may capture nothing.
void SortClosed(SourceGraph& graph, std::string_view where) {
  Sort(graph);
  if (!graph.captures.empty()) Invalid("nothing", where, " defines '", Join(graph.captures, "', '"), "'");
}

// Counts the nodes that a graph has once its functions are expanded, without expanding them.
class NodeCounter {
 public:
  explicit NodeCounter(const Source& source) : source_(source) {}

  int64_t Count(const SourceGraph& graph, int depth) {
    if (depth > kMaxGraphNesting)
      Unsupported("subgraphs and functions nest more than ", kMaxGraphNesting, " deep");
    int64_t count = 0;
    for (const SourceNode& node : graph.nodes) {
      count += 1 + CountCall(node, depth + 1);
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) count += Count(*attribute.graph, depth + 1);
      }
      if (count > kMaxModelNodes) Unsupported("the model expands to more than ", kMaxModelNodes, " nodes");
    }
    return count;
  }

 private:
  int64_t CountCall(const SourceNode& node, int depth) {
    const auto function = source_.functions.find(node.FunctionKey());
    if (function == source_.functions.end()) return 0;
    const auto [entry, is_new] = counts_.try_emplace(function->first);
    if (is_new) entry->second = Count(function->second.body, depth);
    if (!entry->second) Invalid("the function ", node.QualifiedType(), " calls itself");
    return *entry->second;
  }

  const Source& source_;
  std::map<std::string, std::optional<int64_t>> counts_;  // A count is empty while it is being made.
};

}  // namespace

void Arrange(Source& source) {
  SortClosed(source.graph, "");
  for (auto& [key, function] : source.functions) {
    SortClosed(function.body, " in the function " + key.substr(0, key.rfind(':')));
    for (auto& [name, attribute] : function.defaults) {
      if (attribute.graph) SortClosed(*attribute.graph, " in the default of " + name);
    }
  }
  NodeCounter(source).Count(source.graph, 0);
}

}  // namespace onnxcc
