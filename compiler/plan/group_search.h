// Which nodes run in groups: a shortest path through the graph's order, whose edges are single nodes, chains,
// and tiles over independent rows. Bytes here are a model; the arena planner has the last word.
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
  // Without a budget too, groups may be faster: where they keep in the cache what would not fit it whole.
  // Regions are held to the budget too, less what is live around them.
  std::optional<Groups> Fastest(int64_t budget) { return Search(budget, Aim::kFastest); }

 private:
  static constexpr std::array<int64_t, 4> kHeights = {1, 2, 4, 8};

  enum class Aim : uint8_t {
    kFastest,
    kAnyThatFits,  // Costs are ignored, and only the lowest bands are tried.
  };

  struct TileOption {
    int first;  // An item.
    TileGroup group;
    int64_t bytes;  // All that is live while it runs.
    double cost;
  };
  // A node that does something.
  struct Item {
    int position;
    const Node* node;
    int64_t bytes_before;  // Live when it starts.
    int64_t bytes_alone;   // Live while it runs outside any group.
    bool in_place = false;
    int first_reader = INT_MAX;  // An item.
    bool needed_whole = false;   // By something that is no formula.
    bool inside_image = false;   // An image that arrives by rows is live after it, so a chain must go on.
    std::optional<std::vector<Stage>> stages;             // For each height, or none. Made on demand.
    std::optional<std::vector<TileOption>> tile_options;  // Those that end here. Made on demand.
    std::vector<GroupSearch> regions;
  };
  struct ChainMeasure {
    int64_t held_bytes;        // Outside the workspace.
    int64_t overlapped_bytes;  // Saved by writing outputs over dead inputs.
    int64_t longest_lead;      // Of those overlaps.
    RowOrder order;            // Without its list of stages.
  };
  struct Alone {};
  struct ChainEdge {
    int height;  // In kHeights.
    RowPacking packing;
  };
  // A way to run the items up to some point. Each overlap puts a result lower than its input, so that all
  // before it in a run of overlaps must lie higher: `top` is the arena that the current run needs.
  struct Path {
    double cost = 0;
    int64_t top = 0;
    int from = 0;    // The first item of its last edge.
    int parent = 0;  // Which of the paths to that item it continues.
    std::variant<Alone, ChainEdge, const TileOption*> edge;
  };
  using Paths = std::vector<Path>;  // None is both cheaper and lower than another. The cheapest is first.

  const std::vector<Stage>& StagesOf(int number);
  const std::vector<TileOption>& TileOptionsOf(int last);
  const ChainMeasure& Measured(int first, int last, int height);
  int LongestChain(int64_t budget) const;
  bool MayGainFromGroup(int last, const std::vector<Paths>& paths) const;
  void TryChains(int last, int longest, int height, int64_t budget, Aim aim, std::vector<Paths>& paths);
  void TryTiles(int last, int64_t budget, Aim aim, std::vector<Paths>& paths);
  std::optional<Groups> Search(int64_t budget, Aim aim);
  void CollectGroups(const std::vector<Paths>& paths, Groups& groups);
  std::optional<std::string> WhyAlone(int number);
  static void Offer(Paths& paths, const Path& path);

  const GroupCosts& costs_;
  Aliases aliases_;
  std::vector<Item> items_;
  int64_t final_bytes_ = 0;
  int64_t peak_bytes_ = 0;  // Without groups.
  absl::flat_hash_map<std::array<int, 3>, ChainMeasure> measures_;
};

}  // namespace onnxcc
