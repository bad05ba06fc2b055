#include "import/partition.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "import/arrange.h"
#include "ir/shape.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

// The domain of the functions that regions become. It clashes with none in a file, since the reader renames
// it "".
constexpr std::string_view kRegionDomain = "ai.onnx";

class Partitioner {
 public:
  Partitioner(const Source& source, const Frame& frame, const std::function<bool(const SourceNode&)>& taken)
      : source_(source), nodes_(source.graph.nodes), frame_(frame), taken_(taken), backends_(nodes_.size()) {
    for (int k = 0; k < std::ssize(nodes_); ++k) {
      groups_.push_back(k);
      members_.push_back({k});
      for (const std::string& name : nodes_[k].Uses()) readers_[name].insert(k);
      for (const std::string& name : nodes_[k].outputs) producers_[name] = k;
    }
    for (const Declaration& output : source.graph.outputs) graph_outputs_.insert(output.name);
  }

  void Match(const Backend& backend) {
    for (int k = 0; k < std::ssize(nodes_); ++k) {
      for (const Pattern& pattern : backend.patterns) {
        for (const int node : ChainFrom(k, pattern)) {
          backends_[node] = &backend;
          Join(k, groups_[node]);
        }
      }
    }
  }

  void Merge() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (int k = 0; k < std::ssize(nodes_); ++k) {
        if (!backends_[k] || !backends_[k]->merges) continue;
        for (const int reader : ReadersOf(k)) {
          if (backends_[reader] != backends_[k] || groups_[reader] == groups_[k] ||
              HasDetour(groups_[k], groups_[reader]))
            continue;
          Join(groups_[k], groups_[reader]);
          changed = true;
        }
      }
    }
  }

  std::vector<Region> Regions() {
    std::vector<Region> regions;
    absl::flat_hash_map<const Backend*, int> counts;
    for (int k = 0; k < std::ssize(nodes_); ++k) {
      const std::set<int>& members = members_[groups_[k]];
      if (backends_[k] && k == *members.begin())
        regions.push_back(
            {backends_[k], counts[backends_[k]]++, {members.begin(), members.end()}, BodyOf(groups_[k])});
    }
    return regions;
  }

 private:
  // The value of a tensor, if it is known when compiling.
  const std::optional<Tensor>& Known(const std::string& name) {
    const auto [entry, added] = known_.try_emplace(name);
    if (added && frame_.TensorNamed(name).defined()) entry->second = TryKnownTensor(frame_.TensorNamed(name));
    return entry->second;
  }

  std::vector<int> ReadersOf(int node) {
    std::vector<int> all;
    for (const std::string& name : nodes_[node].outputs)
      std::ranges::copy(readers_[name], std::back_inserter(all));
    return all;
  }

  // Whether outside code could run the node. What we compute while compiling stays ours, since it may decide
  // shapes.
  bool CanOffload(const SourceNode& node) {
    const auto can_pass = [&](const std::string& name) {
      const Value tensor = frame_.TensorNamed(name);
      return name.empty() || (tensor.defined() && (Bits(tensor.dtype()) >= 8 || Known(name)));
    };
    const auto is_plain = [](const auto& entry) {
      return !std::holds_alternative<ScopedAttribute>(entry.second.value);
    };
    const auto is_known = [&](const std::string& name) {
      return !name.empty() && (Known(name) || TryKnownElements(frame_.TensorNamed(name)));
    };
    return !taken_(node) && !source_.functions.contains(node.FunctionKey()) &&
           std::ranges::all_of(node.attributes, is_plain) && std::ranges::all_of(node.inputs, can_pass) &&
           std::ranges::all_of(node.outputs, can_pass) && std::ranges::none_of(node.outputs, is_known);
  }

  // The one node that reads what this one computes, if nothing else does.
  std::optional<int> OnlyReader(int node) {
    std::set<int> all;
    for (const std::string& name : nodes_[node].outputs) {
      if (graph_outputs_.contains(name)) return std::nullopt;
      all.insert(readers_[name].begin(), readers_[name].end());
    }
    return all.size() == 1 ? std::optional(*all.begin()) : std::nullopt;
  }

  // The nodes that match `pattern` from `first` on, or none. Only the last has readers outside the chain, so
  // joining them makes no cycle.
  std::vector<int> ChainFrom(int first, const Pattern& pattern) {
    std::vector<int> chain;
    std::vector<TypedNode> typed;
    for (const std::string& type : pattern.operators) {
      const std::optional<int> next = chain.empty() ? first : OnlyReader(chain.back());
      if (!next || backends_[*next] || nodes_[*next].QualifiedType() != type || !CanOffload(nodes_[*next]))
        return {};
      chain.push_back(*next);
      TypedNode& node = typed.emplace_back(TypedNode{&nodes_[*next]});
      for (const std::string& name : node.node->inputs) node.inputs.push_back(frame_.TensorNamed(name));
      for (const std::string& name : node.node->outputs) node.outputs.push_back(frame_.TensorNamed(name));
    }
    return pattern.accepts(typed) ? chain : std::vector<int>{};
  }

  void Join(int group, int other) {
    if (group == other) return;
    for (const int node : members_[other]) groups_[node] = group;
    members_[group].merge(members_[other]);
  }

  // Whether a path leads from one group to the other through a third.
  bool HasDetour(int from, int to) {
    absl::flat_hash_set<int> seen = {from, to};
    for (std::vector<int> pending = {from}; !pending.empty();) {
      const int group = pending.back();
      pending.pop_back();
      for (const int node : members_[group]) {
        for (const int reader : ReadersOf(node)) {
          if (groups_[reader] == to && group != from) return true;
          if (seen.insert(groups_[reader]).second) pending.push_back(groups_[reader]);
        }
      }
    }
    return false;
  }

  // Quantised weights keep their DequantizeLinear, which an accelerator wants to see.
  void AddConstant(const std::string& name, SourceGraph& body) {
    const auto found = producers_.find(name);
    const SourceNode* producer = found == producers_.end() ? nullptr : &nodes_[found->second];
    const auto is_known = [&](const std::string& input) { return Known(input).has_value(); };
    if (!producer || producer->QualifiedType() != "DequantizeLinear" ||
        !std::ranges::all_of(producer->Uses(), is_known)) {
      body.initializers[name] = {{.tensor = Known(name).value()}};
      return;
    }
    for (const std::string& input : producer->Uses())
      body.initializers[input] = {{.tensor = Known(input).value()}};
    body.nodes.push_back(*producer);
  }

  SourceGraph BodyOf(int group) {
    SourceGraph body;
    std::set<std::string> defined;
    const auto is_outside = [&](int reader) { return groups_[reader] != group; };
    for (const int node : members_[group]) {
      for (const std::string& name : nodes_[node].Uses()) {
        if (!defined.insert(name).second) continue;
        if (backends_[node]->takes_constants && Known(name)) {
          AddConstant(name, body);
        } else {
          body.inputs.push_back({.name = name});
        }
      }
      body.nodes.push_back(nodes_[node]);
      for (const std::string& name : nodes_[node].outputs) {
        defined.insert(name);
        if (graph_outputs_.contains(name) || std::ranges::any_of(readers_[name], is_outside))
          body.outputs.push_back({.name = name});
      }
    }
    return body;
  }

  const Source& source_;
  const std::vector<SourceNode>& nodes_;
  const Frame& frame_;
  const std::function<bool(const SourceNode&)>& taken_;
  std::map<std::string, std::set<int>> readers_;
  absl::flat_hash_map<std::string, int> producers_;
  absl::flat_hash_set<std::string> graph_outputs_;
  std::map<std::string, std::optional<Tensor>> known_;
  std::vector<const Backend*> backends_;  // The back end of each node, or null if it stays ours.
  std::vector<int> groups_;               // The group of each node.
  std::vector<std::set<int>> members_;    // The nodes of each group.
};

}  // namespace

std::vector<Region> FindRegions(const Source& source, const Frame& frame,
                                const std::vector<std::shared_ptr<const Backend>>& backends,
                                const std::function<bool(const SourceNode&)>& taken) {
  if (backends.empty()) return {};
  Partitioner partitioner(source, frame, taken);
  for (const auto& backend : backends) partitioner.Match(*backend);
  partitioner.Merge();
  return partitioner.Regions();
}

void FoldRegions(Source& source, const std::vector<Region>& regions) {
  if (regions.empty()) return;
  std::vector<SourceNode>& nodes = source.graph.nodes;
  for (size_t k = 0; k < regions.size(); ++k) {
    const Region& region = regions[k];
    SourceNode call{.name = Cat(region.backend->name, region.number),
                    .domain = std::string(kRegionDomain),
                    .type = Cat(k),
                    .region = k};
    for (const Declaration& input : region.body.inputs) call.inputs.push_back(input.name);
    for (const Declaration& output : region.body.outputs) call.outputs.push_back(output.name);
    source.functions[call.FunctionKey()] = {.body = region.body, .opsets = source.opsets};
    // A node without outputs is dead, and Arrange() drops it.
    for (const int node : region.nodes) nodes[node] = {};
    nodes[region.nodes.back()] = std::move(call);
  }
  Arrange(source);
}

}  // namespace onnxcc
