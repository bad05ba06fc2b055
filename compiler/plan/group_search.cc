#include "plan/group_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/fixed.h"
#include "ir/shape.h"
#include "plan/chain.h"
#include "plan/row_reads.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Each chain that is considered is played through, so chains are shorter where there are very many bands.
constexpr double kMostBandsPlayed = 4e6;
constexpr int kLeastChainLimit = 3;
constexpr int kMostChainLimit = 48;

constexpr int kLongestTileGroup = 16;
// The rows in a tile that are tried.
constexpr std::array<int64_t, 9> kTileRows = {1, 4, 12, 24, 48, 96, 192, 768, 3072};
// The paths that are kept to each point.
constexpr size_t kMostPaths = 6;
// Nobody asks why a smaller tensor is stored whole.
constexpr int64_t kLeastBytesRemarked = 1024;

}  // namespace

GroupSearch::GroupSearch(const Graph& graph, const Boundary& boundary, const GroupCosts& costs)
    : costs_(costs), aliases_(graph, boundary) {
  // Entry k + 1 holds the bytes that node k adds, or that are gone once it has run. Entry 0 is the
  // parameters'.
  Ints born(graph.nodes.size() + 2);
  Ints gone(born.size());
  for (const Storage& storage : aliases_.storages()) {
    born[storage.first + 1] += storage.ArenaBytes();
    gone[storage.last + 1] += storage.ArenaBytes();
  }
  absl::flat_hash_map<const Node*, int> numbers;
  int64_t live = born[0] - gone[0];
  for (int k = 0; k < std::ssize(graph.nodes); live += born[k + 1] - gone[k + 1], ++k) {
    const Node& node = *graph.nodes[k];
    if (node.As<ConstantOp>() || node.As<ParameterOp>()) continue;
    const int number = numbers[&node] = static_cast<int>(items_.size());
    const int64_t added = aliases_.OverwrittenAt(k) ? 0 : born[k + 1];
    Item& item = items_.emplace_back(Item{.position = k,
                                          .node = &node,
                                          .bytes_before = live,
                                          .bytes_alone = live + added + costs.tilings().ScratchBytes(node),
                                          .in_place = added == 0});
    peak_bytes_ = std::max(peak_bytes_, item.bytes_alone);
    for (const Graph* region : RegionsOf(node))
      item.regions.emplace_back(*region, DenseBoundary(*region, /*in_arena=*/false), costs);
    for (const Value input : node.inputs) {
      if (!numbers.contains(input.node)) continue;
      Item& producer = items_[numbers.at(input.node)];
      if (!producer.first_reader) producer.first_reader = number;
      producer.needed_whole |= !node.As<ComputeOp>();
    }
  }
  for (const Value result : graph.results) {
    if (numbers.contains(result.node)) items_[numbers.at(result.node)].needed_whole = true;
  }
  final_bytes_ = live + born.back();
  for (const Value image : ImagesInRows(graph)) {
    for (size_t k = numbers.at(image.node);
         k < items_.size() && items_[k].position < aliases_.StorageOf(image).last; ++k)
      items_[k].inside_image = true;
  }
}

const std::vector<ChainStage>& GroupSearch::StagesOf(int number) {
  Item& item = items_[number];
  if (item.stages) return *item.stages;
  std::vector<ChainStage>& stages = item.stages.emplace();
  if (aliases_.IsSliceView(*item.node)) return stages;
  for (const int64_t height : kHeights) {
    if (std::optional<ChainStage> stage =
            ChainStageOf(*item.node, costs_.tilings().Of(*item.node), height, item.needed_whole))
      stages.push_back(*std::move(stage));
  }
  return stages;
}

const std::vector<GroupSearch::TileOption>& GroupSearch::TileOptionsOf(int last) {
  Item& item = items_[last];
  if (item.tile_options) return *item.tile_options;
  std::vector<TileOption>& options = item.tile_options.emplace();
  if (!item.node->As<ComputeOp>() || aliases_.IsSliceView(*item.node)) return options;
  const Storage& result = aliases_.StorageOf(item.node->value());
  const int64_t result_bytes = result.first == item.position ? result.ArenaBytes() : 0;
  int64_t scratch_bytes = costs_.tilings().ScratchBytes(*item.node);
  SharedAxes axes(*item.node, costs_.tilings());
  for (int first = last - 1; first >= 0 && first > last - kLongestTileGroup; --first) {
    const Node& node = *items_[first].node;
    const bool stays_inside = node.As<ComputeOp>() && RowsPerRead(node) == 0 && !items_[first].needed_whole &&
                              aliases_.HasOwnStorage(node.value()) &&
                              aliases_.StorageOf(node.value()).last <= item.position;
    if (!stays_inside || !axes.Prepend(node)) break;
    scratch_bytes = std::max(scratch_bytes, costs_.tilings().ScratchBytes(node));
    for (const int64_t rows : kTileRows) {
      std::optional<TileGroup> group = axes.WithRows(rows);
      if (!group) break;
      const int64_t bytes =
          items_[first].bytes_before + result_bytes + group->WorkspaceBytes() + scratch_bytes;
      const double cost = costs_.CostOf(*group);
      options.push_back({first, *std::move(group), bytes, cost});
    }
  }
  return options;
}

const GroupSearch::ChainMeasure& GroupSearch::Measured(int first, int last, int height) {
  const auto [found, added] = measures_.try_emplace({first, last, height});
  ChainMeasure& measure = found->second;
  if (!added) return measure;
  const int begin = items_[first].position;
  const int end = items_[last].position;
  std::vector<const ChainStage*> stages;
  for (int k = first; k <= last; ++k) stages.push_back(&StagesOf(k)[height]);
  const Chain chain(
      stages, [&](Value value) { return aliases_.StorageOf(value).last > end; }, costs_.target());
  const RowOrder& order = chain.order;
  measure.held_bytes = items_[first].bytes_before;
  measure.order = {.tight_bytes = order.tight_bytes,
                   .separate_bytes = order.separate_bytes,
                   .kept_bytes = order.kept_bytes};
  for (int k = 0; k < std::ssize(stages); ++k) {
    const Value result = chain.tensors[k];
    const Storage& storage = aliases_.StorageOf(result);
    if (!chain.rows.IsInner(k) && storage.first == items_[first + k].position)
      measure.held_bytes += storage.ArenaBytes();
    if (stages[k]->kind == ChainStage::kReduces)
      measure.held_bytes +=
          ByteSize(result.node->As<ComputeOp>()->term.dtype(), MostElements(result.shape()));
  }
  const auto eligible = [&](Value value) {
    const Storage& storage = aliases_.StorageOf(value);
    return storage.owned && aliases_.FillsStorage(value) && (storage.first >= begin || storage.last <= end);
  };
  for (const Chain::Overlap& overlap : chain.FindOverlaps(eligible)) {
    measure.overlapped_bytes += overlap.saved;
    measure.longest_lead = std::max(measure.longest_lead, overlap.lead);
  }
  return measure;
}

int GroupSearch::LongestChain(int64_t budget) const {
  double bands = 1;
  for (const Item& item : items_) {
    if (item.node->As<ComputeOp>() && (item.bytes_alone > budget || costs_.Spills(item.node->value())))
      bands += Real(std::min(RowCount(item.node->value()), kMostBands));
  }
  return std::clamp(static_cast<int>(std::sqrt(kMostBandsPlayed / bands)), kLeastChainLimit, kMostChainLimit);
}

void GroupSearch::Offer(Paths& paths, const Path& path) {
  const auto beats = [](const Path& a, const Path& b) {
    return a.cost <= b.cost && a.stacked_bytes <= b.stacked_bytes;
  };
  if (std::ranges::any_of(paths, [&](const Path& other) { return beats(other, path); })) return;
  std::erase_if(paths, [&](const Path& other) { return beats(path, other); });
  paths.insert(std::ranges::upper_bound(paths, path.cost, {}, &Path::cost), path);
  // The last one stacks the least, and may be the only one that can go on.
  if (paths.size() > kMostPaths) paths.erase(paths.end() - 2);
}

// Offers the paths that end with the item `last` in no group.
void GroupSearch::TryAlone(int last, int64_t budget, std::vector<Paths>& paths) const {
  const Item& item = items_[last];
  if (item.bytes_alone > budget) return;
  for (int parent = 0; parent < std::ssize(paths[last]); ++parent) {
    const Path& before = paths[last][parent];
    // A result that stays in the place of its input carries a run of overlaps on.
    const bool carries_on = item.in_place && before.stacked_bytes > 0;
    const int64_t stacked = carries_on ? std::max(before.stacked_bytes, item.bytes_alone) : 0;
    Offer(paths[last + 1], {before.cost, stacked, last, parent});
  }
}

// Offers the paths that end in a chain whose last item is `last`.
void GroupSearch::TryChains(int last, int longest, int height, int64_t budget, Aim aim,
                            std::vector<Paths>& paths) {
  Paths& best = paths[last + 1];
  const bool priced = aim == Aim::kFastest;
  // Whether a path of this cost is beaten, however little it stacks.
  const auto hopeless = [&](double cost) {
    return !best.empty() && best.back().stacked_bytes == 0 && best.back().cost <= cost;
  };
  double overhead = 0;
  int64_t spilled = 0;
  int64_t weights = 0;
  for (int first = last; first >= 0 && first > last - longest && (priced || !hopeless(0)); --first) {
    if (StagesOf(first).empty()) return;
    const ChainStage& stage = StagesOf(first)[height];
    const std::optional<int> reader = items_[first].first_reader;
    if (stage.kind != ChainStage::kStreams && reader && *reader <= last) return;
    const Value result = stage.node->value();
    weights += WeightBytes(*stage.node);
    if (priced) overhead += costs_.BandOverhead(stage);
    if (priced && first < last && costs_.Spills(result) &&
        aliases_.StorageOf(result).last <= items_[last].position)
      spilled += CapacityBytes(result);
    if (paths[first].empty() || hopeless(paths[first].front().cost + overhead - costs_.CacheGain(spilled)))
      continue;
    const ChainMeasure measure = Measured(first, last, height);
    if (measure.order.tight_bytes > budget) return;
    for (const RowPacking packing : {RowPacking::kSeparate, RowPacking::kTight}) {
      const int64_t workspace = measure.order.WorkspaceBytes(packing);
      const int64_t apart = measure.held_bytes + workspace;
      const double moves = priced ? costs_.MoveCost(measure.order, packing) : 0;
      const double cost = overhead + moves - costs_.CacheGain(spilled, workspace + weights);
      for (int parent = 0; parent < std::ssize(paths[first]); ++parent) {
        const Path& before = paths[first][parent];
        const int64_t overlapped =
            std::max(apart - measure.overlapped_bytes, before.stacked_bytes + measure.longest_lead);
        const int64_t stacked = apart <= budget ? 0 : overlapped;
        if (stacked <= budget)
          Offer(best, {before.cost + cost, stacked, first, parent, ChainEdge{height, packing}});
      }
    }
  }
}

// Offers the paths that end in a group over independent rows.
void GroupSearch::TryTiles(int last, int64_t budget, Aim aim, std::vector<Paths>& paths) {
  for (const TileOption& option : TileOptionsOf(last)) {
    if (option.bytes > budget || paths[option.first].empty()) continue;
    const double cost = paths[option.first].front().cost + (aim == Aim::kFastest ? option.cost : 0);
    Offer(paths[last + 1], {cost, 0, option.first, 0, &option});
  }
}

// A node that fits, follows no group and reads nothing oversized has nothing to gain from one.
bool GroupSearch::MayGainFromGroup(int last, const std::vector<Paths>& paths) const {
  if (paths[last + 1].empty()) return true;
  const Path& before = paths[last].front();
  return !std::holds_alternative<Alone>(before.edge) || before.stacked_bytes > 0 ||
         std::ranges::any_of(items_[last].node->inputs,
                             [&](Value input) { return costs_.IsOversized(input); });
}

std::optional<Groups> GroupSearch::Search(int64_t budget, Aim aim) {
  const int count = static_cast<int>(items_.size());
  const int longest = LongestChain(budget);
  Groups groups;
  std::vector<Paths> paths(count + 1);
  paths[0] = {Path{}};
  for (int last = 0; last < count; ++last) {
    Item& item = items_[last];
    const int64_t bytes_after = last + 1 < count ? items_[last + 1].bytes_before : final_bytes_;
    if (item.inside_image || bytes_after > budget) continue;
    TryAlone(last, budget, paths);
    if (MayGainFromGroup(last, paths)) {
      TryTiles(last, budget, aim, paths);
      const int heights = aim == Aim::kFastest ? std::ssize(kHeights) : 1;
      for (int height = heights; height-- > 0;) TryChains(last, longest, height, budget, aim, paths);
    }
    for (GroupSearch& region : item.regions) {
      auto inner = item.bytes_alone <= budget ? region.Search(budget - item.bytes_alone, aim) : std::nullopt;
      if (!inner) return std::nullopt;
      groups.by_first_node.merge(inner->by_first_node);
      groups.declined.merge(inner->declined);
    }
  }
  if (paths[count].empty()) return std::nullopt;
  if (aim == Aim::kFastest) CollectGroups(paths, groups);
  return groups;
}

// Follows the cheapest path back from the end.
void GroupSearch::CollectGroups(const std::vector<Paths>& paths, Groups& groups) {
  for (int end = static_cast<int>(items_.size()), which = 0; end > 0;) {
    const Path& path = paths[end][which];
    const Node* first = items_[path.from].node;
    if (const auto* chain = std::get_if<ChainEdge>(&path.edge)) {
      ChainGroup group{.packing = chain->packing};
      for (int k = path.from; k < end; ++k) group.stages.push_back(StagesOf(k)[chain->height]);
      groups.by_first_node.emplace(first, std::move(group));
    } else if (const auto* tiles = std::get_if<const TileOption*>(&path.edge)) {
      groups.by_first_node.emplace(first, (*tiles)->group);
    } else if (std::optional<std::string> reason = WhyAlone(path.from)) {
      groups.declined.emplace(first, *std::move(reason));
    }
    end = path.from;
    which = path.parent;
  }
}

// Gives a reason only for a result that is worth asking about: an oversized one, or one that is written at
// the peak.
std::optional<std::string> GroupSearch::WhyAlone(int number) {
  const Item& item = items_[number];
  if (!item.node->As<ComputeOp>() || !item.first_reader) return std::nullopt;
  const Value result = item.node->value();
  const bool at_peak =
      item.bytes_alone >= peak_bytes_ && aliases_.StorageOf(result).ArenaBytes() >= kLeastBytesRemarked;
  if (!costs_.IsOversized(result) && !at_peak) return std::nullopt;
  if (item.needed_whole) return "its result is needed whole, by an output, a view, a loop or ordered writes";
  const int reader = *item.first_reader;
  if (reader > number + 1) return "other kernels must run between it and its first reader";
  const bool tiles = std::ranges::count(TileOptionsOf(reader), number, &TileOption::first) > 0;
  const bool chains = !StagesOf(number).empty() && StagesOf(number)[0].kind == ChainStage::kStreams &&
                      !StagesOf(reader).empty();
  if (!tiles && !chains) return "it and its reader cannot run a few rows at a time";
  return "sharing loops with its reader would save RAM but cost time; --max-ram or --optimize ram asks for "
         "that";
}

// Bisects the budget.
int64_t GroupSearch::LeastBytes() {
  int64_t low = 0;
  int64_t high = std::max(final_bytes_, peak_bytes_);
  for (Item& item : items_) {
    high = std::max(high, item.bytes_before);
    for (GroupSearch& region : item.regions) low = std::max(low, item.bytes_alone + region.LeastBytes());
  }
  // The last part in a thousand is not worth further rounds.
  for (high = std::max(high, low); low + high / 1024 < high;) {
    const int64_t middle = std::midpoint(low, high);
    if (Search(middle, Aim::kAnyThatFits)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

}  // namespace onnxcc
