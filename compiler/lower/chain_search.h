// Which nodes run depth-first: a shortest path through the graph's order, whose edges are single nodes and
// chains. Bytes here are a model; the arena planner has the last word.
#pragma once

#include <array>
#include <optional>

#include "analysis/storage.h"
#include "lower/lower.h"
#include "lower/stage.h"

namespace onnxcc {

class ChainSearch {
 public:
  ChainSearch(const Graph& graph, const Target& target, bool ports_in_arena);

  int64_t LeastBytes();
  // Without a budget too, chains may be faster: where they keep in the cache what would not fit it whole.
  // Regions are held to the budget too, less what is live around them.
  std::optional<ChainChoices> Fastest(int64_t budget) { return Search(budget, false); }

 private:
  static constexpr std::array<int64_t, 4> kHeights = {1, 2, 4, 8};

  // A node that does something.
  struct Item {
    int position;
    const Node* node;
    int64_t before;  // The bytes that are live then,
    int64_t during;  // and when it runs on its own.
    bool in_place = false;
    int first_reader = INT_MAX;                // An item.
    bool whole = false;                        // Something that is no formula needs its result.
    std::optional<std::vector<Stage>> stages;  // For each height, or none. Made on demand.
    std::vector<ChainSearch> regions;
  };
  struct Measure {
    int64_t held;   // Outside the workspace.
    int64_t saved;  // By overlaps,
    int64_t lead;   // of which this is the longest lead.
    int64_t tight_bytes;
    int64_t roomy_bytes;
    int64_t kept_bytes;
  };
  // A way to run the items up to some point. Each overlap puts a result lower than its input, so that all
  // before it in a run of overlaps must lie higher: `top` is the arena that the current run needs.
  struct Path {
    double cost = 0;
    int64_t top = 0;
    int from = 0;     // The first item of its last edge,
    int parent = 0;   // and the path that leads there.
    int height = -1;  // In kHeights, if the edge is a chain.
    bool roomy = false;
  };
  using Paths = std::vector<Path>;  // None is both cheaper and lower than another. The cheapest is first.

  void RunAlone(Item& item) const;
  const std::vector<Stage>& StagesOf(int number);
  double Overhead(const Stage& stage) const;
  const Measure& Measured(int first, int last, int height);
  int LongestChain(int64_t budget) const;
  std::optional<ChainChoices> Search(int64_t budget, bool any);
  void TryChains(int last, int longest, int height, int64_t budget, bool any, std::vector<Paths>& paths);
  static void Offer(Paths& paths, const Path& path);

  const Target& target_;
  Storage storage_;
  std::vector<Item> items_;
  int64_t final_bytes_ = 0;
  absl::flat_hash_map<std::array<int, 3>, Measure> measures_;
};

}  // namespace onnxcc
