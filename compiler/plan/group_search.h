// Which nodes run in groups: a shortest path through the graph's order. The points of the path lie between
// the nodes. An edge runs one node alone, or several as a chain or as tiles over independent rows. It costs
// the cycles that this adds, and exists only if what is live meanwhile fits the budget. If the results of a
// and b are too large:
//
//   a | b | c | d    becomes    chain(a, b, c) | d
//
// The search counts live bytes. The arena planner, which also sees the gaps, has the last word.
#pragma once

#include <array>
#include <optional>

#include "plan/aliases.h"
#include "plan/group_costs.h"
#include "plan/groups.h"

namespace onnxcc {

class GroupSearch {
 public:
  GroupSearch(const Graph& graph, const Boundary& boundary, const GroupCosts& costs);

  // The least arena that any choice of groups needs.
  int64_t LeastBytes();
  // The fastest groups within the budget, if there are any. Regions are held to it too, less what is live
  // around them. Even with an unlimited budget, groups are chosen where they keep in the cache what would not
  // fit it whole.
  std::optional<Groups> Fastest(int64_t budget) { return Search(budget, Aim::kFastest); }

 private:
  // The heights of bands that are tried. See ChainStageOf().
  static constexpr std::array<int64_t, 4> kHeights = {1, 2, 4, 8};

  enum class Aim : uint8_t {
    kFastest,
    kAnyThatFits,  // Costs are ignored, and only the lowest bands are tried.
  };

  // A group over independent rows that could end at some item.
  struct TileOption {
    int first;  // The item at which it starts.
    TileGroup group;
    int64_t bytes;  // All that is live while it runs.
    double cost;
  };
  // A node other than a constant or a parameter. Items are numbered in their order.
  struct Item {
    int position;  // The node's place in the graph.
    const Node* node;
    int64_t bytes_before;             // What is live when it starts.
    int64_t bytes_alone;              // What is live while it runs outside any group.
    bool in_place = false;            // Its result takes no new bytes.
    std::optional<int> first_reader;  // The first item that reads its result.
    bool needed_whole = false;        // Its result is an output, or something other than a formula reads it.
    bool inside_image = false;  // An image that arrives by rows is live after it, so a chain must go on.
    std::vector<GroupSearch> regions;
    // These two are made on demand. The stages are one for each height, or none if it cannot run in bands.
    std::optional<std::vector<ChainStage>> stages;
    std::optional<std::vector<TileOption>> tile_options;
  };
  // The memory of one chain.
  struct ChainMeasure {
    int64_t held_bytes = 0;        // What is live outside the workspace.
    int64_t overlapped_bytes = 0;  // What is saved by writing outputs over dead inputs.
    int64_t longest_lead = 0;      // The furthest that such an output starts below its input.
    RowOrder order;                // Only its sizes are kept.
  };
  struct Alone {};
  struct ChainEdge {
    int height;  // An index into kHeights.
    RowPacking packing;
  };
  // A way to run the items up to some point.
  struct Path {
    double cost = 0;
    // An output that overlaps its input starts lower than that, so in a run of such chains each tensor must
    // lie higher than the next. This is the arena that the run at the end of the path needs, if there is one.
    int64_t stacked_bytes = 0;
    int from = 0;    // The first item of its last edge.
    int parent = 0;  // Which of the paths to that item it continues.
    std::variant<Alone, ChainEdge, const TileOption*> edge;
  };
  // The paths to one point, the cheapest first. None beats another in both cost and stacked bytes.
  using Paths = std::vector<Path>;

  const std::vector<ChainStage>& StagesOf(int number);
  const std::vector<TileOption>& TileOptionsOf(int last);
  const ChainMeasure& Measured(int first, int last, int height);
  int LongestChain(int64_t budget) const;
  bool MayGainFromGroup(int last, const std::vector<Paths>& paths) const;
  void TryAlone(int last, int64_t budget, std::vector<Paths>& paths) const;
  void TryChains(int last, int longest, int height, int64_t budget, Aim aim, std::vector<Paths>& paths);
  void TryTiles(int last, int64_t budget, Aim aim, std::vector<Paths>& paths);
  std::optional<Groups> Search(int64_t budget, Aim aim);
  void CollectGroups(const std::vector<Paths>& paths, Groups& groups);
  std::optional<std::string> WhyAlone(int number);
  static void Offer(Paths& paths, const Path& path);

  const GroupCosts& costs_;
  Aliases aliases_;
  std::vector<Item> items_;
  int64_t final_bytes_ = 0;                                         // What is live after the last item.
  int64_t peak_bytes_ = 0;                                          // The most that is live without groups.
  absl::flat_hash_map<std::array<int, 3>, ChainMeasure> measures_;  // By the arguments of Measured().
};

}  // namespace onnxcc
