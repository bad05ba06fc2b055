#include "lower/chain_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/fixed.h"
#include "analysis/tiling.h"
#include "ir/shape.h"
#include "lower/chain.h"

namespace onnxcc {
namespace {

// Each chain that is considered is played through, so chains are shorter where there are very many bands.
constexpr double kMostBandsPlayed = 4e6;
constexpr int kShortestLimit = 3;
constexpr int kLongestLimit = 48;
constexpr size_t kMostPaths = 6;

// Costs are in the units of the tiling model.
constexpr double kCallCost = 50;
// Of a stage's work, what edges and partial tiles cost however tall the bands are.
constexpr double kBandedShare = 0.02;
constexpr double kMovedByteInstructions = 0.7;
constexpr double kMovedByteCycles = 0.05;
// Of writing a byte beyond the second cache and reading it back.
constexpr double kSpilledByteCycles = 0.1;
// A workspace that is this much smaller than the tensors that it replaces is in a nearer cache than they.
constexpr int64_t kCacheRatio = 32;

// Just above the size of the cache, chains measure no faster.
bool Spills(Value tensor, const Target& target) {
  return target.l2_bytes > 0 && !IsFixed(tensor) && CapacityBytes(tensor) > 2 * target.l2_bytes;
}

int64_t WeightBytes(const Node& node) {
  int64_t bytes = 0;
  for (Value input : node.inputs) bytes += IsFixed(input) ? CapacityBytes(input) : 0;
  return bytes;
}

}  // namespace

ChainSearch::ChainSearch(const Graph& graph, const Target& target, bool ports_in_arena)
    : target_(target), storage_(graph, ports_in_arena) {
  // At k + 1: what node k adds, and what is gone once it has run.
  Ints born(graph.nodes.size() + 2);
  Ints gone(born.size());
  for (const Storage::Piece& piece : storage_.pieces) {
    born[piece.first + 1] += piece.bytes;
    gone[piece.last + 1] += piece.bytes;
  }
  absl::flat_hash_map<const Node*, int> numbers;
  int64_t live = born[0] - gone[0];
  for (int k = 0; k < std::ssize(graph.nodes); live += born[k + 1] - gone[k + 1], ++k) {
    const Node& node = *graph.nodes[k];
    if (node.As<ConstantOp>() || node.As<ParameterOp>()) continue;
    const int number = numbers[&node] = static_cast<int>(items_.size());
    RunAlone(items_.emplace_back(Item{k, &node, live, live + born[k + 1]}));
    for (const Graph* region : RegionsOf(node)) items_.back().regions.emplace_back(*region, target, false);
    for (Value input : node.inputs) {
      if (!numbers.contains(input.node)) continue;
      Item& producer = items_[numbers.at(input.node)];
      producer.first_reader = std::min(producer.first_reader, number);
      producer.whole |= !node.As<ComputeOp>();
    }
  }
  for (Value result : graph.results) {
    if (numbers.contains(result.node)) items_[numbers.at(result.node)].whole = true;
  }
  final_bytes_ = live;
}

void ChainSearch::RunAlone(Item& item) const {
  const Node& node = *item.node;
  item.in_place = item.during == item.before;
  if (!node.As<ComputeOp>() && !node.As<UpdateOp>()) return;
  const Storage::Piece& result = storage_.PieceOf(node.value());
  const auto replaced = [&](Value input) {
    const Storage::Piece& piece = storage_.PieceOf(input);
    return piece.last == item.position && piece.bytes == CapacityBytes(input) &&
           piece.bytes == result.bytes && result.first == item.position &&
           result.last < std::ssize(storage_.touched) &&
           (node.As<UpdateOp>() ? input == node.inputs[0] : CanOverwrite(node, input));
  };
  item.in_place = std::ranges::any_of(node.inputs, replaced);
  item.during += PanelBytes(node) - (item.in_place ? result.bytes : 0);
}

const std::vector<Stage>& ChainSearch::StagesOf(int number) {
  Item& item = items_[number];
  if (item.stages) return *item.stages;
  std::vector<Stage>& stages = item.stages.emplace();
  for (const int64_t height : kHeights) {
    if (std::optional<Stage> stage = StageOf(*item.node, height, item.whole))
      stages.push_back(*std::move(stage));
  }
  return stages;
}

// What running in bands adds: calls, short tiles, and weights that are fetched again.
double ChainSearch::Overhead(const Stage& stage) const {
  const Value result = stage.node->value();
  const auto& tiling = stage.node->As<ComputeOp>()->tiling;
  const auto points = static_cast<double>(Product(result.shape()).payload());
  const auto channels = static_cast<double>(result.rank() > 1 ? result.dim(-1).payload() : 1);
  const auto bands = static_cast<double>(stage.bands);
  const double weights = target_.l1_bytes ? static_cast<double>(WeightBytes(*stage.node)) : 0;
  return bands * (kCallCost + weights / 32) +
         (tiling ? tiling->cost : points) * (kBandedShare + std::min(0.5, bands * channels / points));
}

const ChainSearch::Measure& ChainSearch::Measured(int first, int last, int height) {
  const auto [found, added] = measures_.try_emplace({first, last, height});
  Measure& measure = found->second;
  if (!added) return measure;
  const int begin = items_[first].position;
  const int end = items_[last].position;
  std::vector<const Stage*> stages;
  for (int k = first; k <= last; ++k) stages.push_back(&StagesOf(k)[height]);
  const Chain chain(
      stages, [&](Value value) { return storage_.PieceOf(value).last > end; }, target_);
  measure = {items_[first].before,  0, 0, chain.order.tight_bytes, chain.order.roomy_bytes,
             chain.order.kept_bytes};
  for (int k = 0; k < std::ssize(stages); ++k) {
    const Value result = chain.tensors[k];
    const Storage::Piece& piece = storage_.PieceOf(result);
    if (!chain.rows.IsInner(k) && piece.first == items_[first + k].position) measure.held += piece.bytes;
    if (stages[k]->kind == Stage::kReduces)
      measure.held += ByteSize(result.node->As<ComputeOp>()->term.dtype(), Product(result.shape()).payload());
  }
  const auto eligible = [&](Value value) {
    const Storage::Piece& piece = storage_.PieceOf(value);
    return piece.bytes == CapacityBytes(value) && (piece.first >= begin || piece.last <= end);
  };
  for (const Chain::Overlap& overlap : chain.FindOverlaps(eligible)) {
    measure.saved += overlap.saved;
    measure.lead = std::max(measure.lead, overlap.lead);
  }
  return measure;
}

int ChainSearch::LongestChain(int64_t budget) const {
  double bands = 1;
  for (const Item& item : items_) {
    if (!item.node->As<ComputeOp>() || !StaticDims(item.node->value().shape())) continue;
    if (item.during > budget || Spills(item.node->value(), target_))
      bands += static_cast<double>(std::min(RowCount(item.node->value()), kMostBands));
  }
  return std::clamp(static_cast<int>(std::sqrt(kMostBandsPlayed / bands)), kShortestLimit, kLongestLimit);
}

void ChainSearch::Offer(Paths& paths, const Path& path) {
  const auto beats = [](const Path& a, const Path& b) { return a.cost <= b.cost && a.top <= b.top; };
  if (std::ranges::any_of(paths, [&](const Path& other) { return beats(other, path); })) return;
  std::erase_if(paths, [&](const Path& other) { return beats(path, other); });
  paths.insert(std::ranges::upper_bound(paths, path.cost, {}, &Path::cost), path);
  if (paths.size() > kMostPaths) paths.erase(paths.end() - 2);
}

// Offers the paths that end in a chain whose last item is `last`.
void ChainSearch::TryChains(int last, int longest, int height, int64_t budget, bool any,
                            std::vector<Paths>& paths) {
  Paths& best = paths[last + 1];
  const double byte_cost = any ? 0 : target_.microcontroller ? kMovedByteInstructions : kMovedByteCycles;
  const auto hopeless = [&](double cost) {
    return !best.empty() && best.back().top == 0 && best.back().cost <= cost;
  };
  double overhead = 0;
  int64_t spilled = 0;
  int64_t weights = 0;
  for (int first = last; first >= 0 && first > last - longest && !(any && hopeless(0)); --first) {
    if (StagesOf(first).empty()) return;
    const Stage& stage = StagesOf(first)[height];
    if (stage.kind != Stage::kStreams && items_[first].first_reader <= last) return;
    const Value result = stage.node->value();
    weights += WeightBytes(*stage.node);
    if (!any) overhead += Overhead(stage);
    if (!any && first < last && Spills(result, target_) &&
        storage_.PieceOf(result).last <= items_[last].position)
      spilled += CapacityBytes(result);
    const double gain = static_cast<double>(spilled) * kSpilledByteCycles;
    if (paths[first].empty() || hopeless(paths[first].front().cost + overhead - gain)) continue;
    const Measure measure = Measured(first, last, height);
    if (measure.tight_bytes > budget) return;
    for (const bool roomy : {true, false}) {
      const int64_t workspace = roomy ? measure.roomy_bytes : measure.tight_bytes;
      const int64_t apart = measure.held + workspace;
      const double cost =
          overhead + static_cast<double>(measure.kept_bytes) * byte_cost * (roomy ? 1 : 2) -
          (workspace + weights <= std::max(target_.l2_bytes / 2, spilled / kCacheRatio) ? gain : 0);
      for (int parent = 0; parent < std::ssize(paths[first]); ++parent) {
        const Path& before = paths[first][parent];
        const int64_t top = apart <= budget ? 0 : std::max(apart - measure.saved, before.top + measure.lead);
        if (top <= budget) Offer(best, {before.cost + cost, top, first, parent, height, roomy});
      }
    }
  }
}

// With `any`, costs are ignored, and only the lowest bands are tried.
std::optional<ChainChoices> ChainSearch::Search(int64_t budget, bool any) {
  const int count = static_cast<int>(items_.size());
  const int longest = LongestChain(budget);
  ChainChoices choices;
  std::vector<Paths> paths(count + 1);
  paths[0] = {Path{}};
  for (int last = 0; last < count; ++last) {
    Item& item = items_[last];
    if ((last + 1 < count ? items_[last + 1].before : final_bytes_) > budget) continue;
    for (int parent = 0; parent < std::ssize(paths[last]) && item.during <= budget; ++parent) {
      const Path& before = paths[last][parent];
      const int64_t top = item.in_place && before.top > 0 ? std::max(before.top, item.during) : 0;
      Offer(paths[last + 1], {before.cost, top, last, parent});
    }
    // A node that fits, and follows no chain, has nothing to gain from one but the cache.
    const bool content =
        !paths[last + 1].empty() && paths[last].front().height < 0 && paths[last].front().top == 0 &&
        std::ranges::none_of(item.node->inputs, [&](Value input) { return Spills(input, target_); });
    for (int height = content ? 0 : any ? 1 : std::ssize(kHeights); height-- > 0;)
      TryChains(last, longest, height, budget, any, paths);
    for (ChainSearch& region : item.regions) {
      const auto inner = item.during <= budget ? region.Search(budget - item.during, any) : std::nullopt;
      if (!inner) return std::nullopt;
      choices.insert(inner->begin(), inner->end());
    }
  }
  if (paths[count].empty()) return std::nullopt;
  for (int end = count, which = 0; end > 0;) {
    const Path& path = paths[end][which];
    for (int k = path.from; k < end && path.height >= 0 && !any; ++k) {
      ChainChoice& choice = choices[items_[path.from].node];
      choice.roomy = path.roomy;
      choice.stages.push_back(StagesOf(k)[path.height]);
    }
    end = path.from;
    which = path.parent;
  }
  return choices;
}

int64_t ChainSearch::LeastBytes() {
  int64_t low = 0;
  int64_t high = final_bytes_;
  for (Item& item : items_) {
    high = std::max({high, item.before, item.during});
    for (ChainSearch& region : item.regions) low = std::max(low, item.during + region.LeastBytes());
  }
  // The last part in a thousand is not worth further rounds.
  for (high = std::max(high, low); low + high / 1024 < high;) {
    const int64_t middle = std::midpoint(low, high);
    Search(middle, true) ? high = middle : low = middle + 1;
  }
  return high;
}

}  // namespace onnxcc
