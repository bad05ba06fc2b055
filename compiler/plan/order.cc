// Orders the nodes for the least peak of memory, by a beam search over the sets of nodes that have run. The
// model's own order stands unless it is beaten, since it tends to keep data in the cache. With large %a and
// %b:
//
//   %a, %b, %s = max(%a), %t = max(%b)    becomes    %a, %s, %b, %t
//
// Afterwards the kernels of each attention block are brought side by side. See plan/attention.h.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <random>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "plan/aliases.h"
#include "plan/attention.h"
#include "plan/graph_passes.h"

namespace onnxcc {
namespace {

// The beam narrows as graphs grow, and only the first few nodes that are ready are tried.
constexpr int64_t kWidestBeam = 32;
constexpr int64_t kMostStates = 8'000;
constexpr size_t kMostChoices = 16;

class OrderSearch {
 public:
  OrderSearch(const Graph& graph, bool ports_in_arena)
      : aliases_(graph, DenseBoundary(graph, ports_in_arena)),
        touched_(graph.nodes.size()),
        followers_(graph.nodes.size()),
        keys_(graph.nodes.size()) {
    std::ranges::generate(keys_, std::mt19937_64(1));
    FindDependencies(graph);
    users_.resize(aliases_.storages().size());
    for (const int node : movable_) {
      for (const int storage : touched_[node]) ++users_[storage];
    }
    start_.users = users_;
    for (const Storage& storage : aliases_.storages()) {
      bytes_.push_back(storage.ArenaBytes());
      if (storage.first == kBeforeFirstNode) start_.live += bytes_.back();
    }
  }

  // The positions of the nodes in their new order, or nothing if the old one is as good.
  std::optional<std::vector<int>> Run() {
    State given = start_;
    for (const int node : movable_) Apply(given, Try(given, node));
    std::vector<State> beam = {start_};
    const int64_t width = std::clamp<int64_t>(kMostStates / (std::ssize(movable_) + 1), 1, kWidestBeam);
    for (size_t k = 0; k < movable_.size() && !beam.empty(); ++k) beam = Next(beam, width, given.peak);
    if (beam.empty() || movable_.empty()) return std::nullopt;
    return beam[0].order;
  }

 private:
  // Some of the nodes have run. A node is known by its position in the given order.
  struct State {
    std::vector<int> order;
    std::vector<int> ready;    // The nodes that could run next, sorted.
    std::vector<int> waiting;  // For each node, its dependencies that have not run.
    std::vector<int> users;    // For each storage, the nodes that use it and have not run.
    int64_t peak = 0;
    int64_t live = 0;
    uint64_t key = 0;  // Stands for the set of nodes in `order`.
  };
  // A node that could run next, and the bytes once it has.
  struct Choice {
    State* state;
    int node;
    int64_t peak;
    int64_t live;
  };

  void FindDependencies(const Graph& graph) {
    absl::flat_hash_map<const Node*, int> positions;
    absl::flat_hash_map<Expr, int> sizes;
    start_.waiting.resize(graph.nodes.size());
    for (int k = 0; k < std::ssize(graph.nodes); ++k) {
      const Node& node = *graph.nodes[k];
      if (node.As<ConstantOp>() || node.As<ParameterOp>()) {
        start_.order.push_back(k);
        continue;
      }
      const auto follow = [&](const auto& map, const auto& key) {
        if (!map.contains(key)) return;
        followers_[map.at(key)].push_back(k);
        ++start_.waiting[k];
      };
      for (Value input : node.inputs) follow(positions, input.node);
      for (const Expr& symbol : FreeSymbols(node)) follow(sizes, symbol);
      if (const auto* size = node.As<SizeOp>()) sizes[size->symbol] = k;
      for (const Values& values : {node.inputs, node.values()}) {
        for (const Value value : values) {
          if (const int storage = aliases_.ViewOf(value).buffer;
              std::ranges::count(touched_[k], storage) == 0)
            touched_[k].push_back(storage);
        }
      }
      positions[&node] = k;
      movable_.push_back(k);
      if (start_.waiting[k] == 0) start_.ready.push_back(k);
    }
  }

  Choice Try(State& state, int node) const {
    int64_t during = state.live;
    int64_t freed = 0;
    for (const int k : touched_[node]) {
      const Storage& storage = aliases_.storages()[k];
      if (storage.first != kBeforeFirstNode && state.users[k] == users_[k]) during += bytes_[k];
      const bool outlives_graph = storage.last == std::ssize(keys_);
      if (!outlives_graph && state.users[k] == 1) freed += bytes_[k];
    }
    return {&state, node, std::max(state.peak, during), during - freed};
  }

  void Apply(State& state, const Choice& choice) const {
    state.order.push_back(choice.node);
    state.peak = choice.peak;
    state.live = choice.live;
    state.key ^= keys_[choice.node];
    for (const int storage : touched_[choice.node]) --state.users[storage];
    state.ready.erase(std::ranges::lower_bound(state.ready, choice.node));
    for (const int next : followers_[choice.node]) {
      if (--state.waiting[next] == 0) state.ready.insert(std::ranges::lower_bound(state.ready, next), next);
    }
  }

  // The best `width` states that have run one more node, and whose peak is lower than `to_beat`.
  std::vector<State> Next(std::vector<State>& beam, int64_t width, int64_t to_beat) const {
    std::vector<Choice> choices;
    for (State& state : beam) {
      for (size_t k = 0; k < std::min(state.ready.size(), kMostChoices); ++k) {
        if (const Choice choice = Try(state, state.ready[k]); choice.peak < to_beat)
          choices.push_back(choice);
      }
    }
    std::ranges::stable_sort(choices, {}, [](const Choice& c) { return std::pair(c.live, c.peak); });
    std::vector<State> next;
    absl::flat_hash_set<uint64_t> seen;
    for (const Choice& choice : choices) {
      if (!seen.insert(choice.state->key ^ keys_[choice.node]).second) continue;
      // The last takes its parent's place, so that a beam of one copies nothing.
      const bool last = std::ssize(next) + 1 == width;
      Apply(last ? next.emplace_back(std::move(*choice.state)) : next.emplace_back(*choice.state), choice);
      if (last) break;
    }
    return next;
  }

  Aliases aliases_;
  Ints bytes_;                               // For each storage, what it takes of the arena.
  std::vector<int> users_;                   // For each storage, how many nodes use it.
  std::vector<std::vector<int>> touched_;    // For each node, the storages that it uses, without repeats.
  std::vector<std::vector<int>> followers_;  // For each node, those that depend on it.
  std::vector<uint64_t> keys_;               // For each node, a random number. A set's key is their xor.
  std::vector<int> movable_;                 // The nodes other than constants and parameters.
  State start_;
};

Graph Reordered(Graph graph, bool ports_in_arena) {
  const auto nodes = graph.nodes;
  if (const std::optional<std::vector<int>> order = OrderSearch(graph, ports_in_arena).Run()) {
    for (size_t k = 0; k < nodes.size(); ++k) graph.nodes[k] = nodes[(*order)[k]];
  }
  GatherAttentionBlocks(graph);
  return graph;
}

}  // namespace

Graph OrderForMemory(const Graph& graph, bool ports_in_arena) {
  const auto order_regions = [](const Node& node, const Node&) -> std::optional<Values> {
    if (RegionsOf(node).empty()) return std::nullopt;
    return WithRegions(node, node.inputs,
                       [](const Graph& region) { return Reordered(region, /*ports_in_arena=*/false); })
        .values();
  };
  return Reordered(Rewrite(graph, order_regions), ports_in_arena);
}

}  // namespace onnxcc
