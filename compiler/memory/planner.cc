// A plan follows from an order of the blocks: each in turn takes the lowest offset that is free. Some order
// gives the best plan (sort that plan by offset), so the search is over orders. It first tries a few greedy
// ones, such as the largest block first. Then it climbs from the best of them, by random changes that let the
// blocks which end above the lower bound choose earlier. It stops as soon as a plan reaches that bound.
#include "memory/planner.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "memory/demand.h"
#include "memory/first_fit.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

using Order = std::vector<int>;

// The effort of the hill climbing, counted so that the result does not depend on the machine.
constexpr int64_t kMostPlacements = 100'000;
constexpr int64_t kMostRounds = 1'000;
constexpr size_t kMostMoves = 6;  // In one round.

// Sizes and leads rounded up to their alignment, since the padding can seldom be used.
std::vector<Block> Padded(std::vector<Block> blocks) {
  for (Block& block : blocks) {
    block.bytes = RoundUp(block.bytes, block.alignment);
    for (Block::Overlap& overlap : block.overlaps) overlap.lead = RoundUp(overlap.lead, block.alignment);
  }
  return blocks;
}

class OrderSearch {
 public:
  OrderSearch(const std::vector<Block>& blocks, const Demand& demand)
      : blocks_(blocks),
        demand_(demand),
        goal_(DemandOf(Padded(blocks)).lower_bound),
        first_fit_(blocks, demand),
        needed_outputs_(blocks.size()) {
    for (const Link& link : demand.links) {
      if (link.bytes_without > demand.lower_bound) needed_outputs_[link.input].push_back(link.output);
    }
  }

  ArenaPlan Run() {
    const auto lifetime = [](const Block& b) { return b.last - b.first + 1; };
    TryGreedy([](const Block& b) { return b.bytes; });
    TryGreedy([&](const Block& b) { return std::pair(Crowding(b), b.bytes); });
    TryGreedy([&](const Block& b) { return std::pair(lifetime(b), b.bytes); });
    TryGreedy([&](const Block& b) { return static_cast<double>(b.bytes) * lifetime(b); });
    TryGreedy([](const Block& b) { return std::pair(b.last, b.bytes); });
    TryGreedy([](const Block& b) { return std::pair(-b.first, b.bytes); });
    const int64_t rounds = std::min(kMostRounds, kMostPlacements / std::ssize(blocks_));
    for (int round = 0; round < rounds && !Done(); ++round) Try(Perturbed());
    return best_;
  }

 private:
  struct Cost {
    int64_t arena_bytes;
    double bytes_above_goal;  // Summed over the blocks, to tell arenas of one size apart.

    auto operator<=>(const Cost&) const = default;
  };

  bool Done() const { return cost_.arena_bytes <= goal_; }
  int64_t End(const ArenaPlan& plan, int k) const { return plan.offsets[k] + blocks_[k].bytes; }
  // How full the arena is when the block is written or last read.
  int64_t Crowding(const Block& b) const {
    return std::max(demand_.step_bytes[b.first], demand_.step_bytes[b.last]);
  }

  // Places the blocks from the highest priority down.
  template <typename Priority>
  void TryGreedy(Priority priority) {
    if (Done()) return;
    Order order(blocks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return priority(blocks_[a]) > priority(blocks_[b]); });
    Try(OutputsFirst(order));
  }

  // An output can only get below its input if it is placed first. This moves each output whose overlap the
  // lower bound relies on ahead of its input.
  Order OutputsFirst(const Order& order) const {
    Order result;
    std::vector<bool> seen(blocks_.size());
    for (const int start : order) {
      if (seen[start]) continue;
      seen[start] = true;
      Order chain = {start};
      for (size_t k = 0; k < chain.size(); ++k) {
        for (const int output : needed_outputs_[chain[k]]) {
          if (!seen[output]) chain.push_back(output);
          seen[output] = true;
        }
      }
      result.insert(result.end(), chain.rbegin(), chain.rend());
    }
    return result;
  }

  void Try(Order order) {
    ArenaPlan plan{first_fit_.Place(order)};
    double excess = 0;
    for (const int k : order) {
      plan.bytes = std::max(plan.bytes, End(plan, k));
      excess += static_cast<double>(std::max<int64_t>(End(plan, k) - goal_, 0));
    }
    // Equal costs are accepted, to walk across plateaus.
    if (Cost{plan.bytes, excess} > cost_) return;
    cost_ = {plan.bytes, excess};
    best_ = std::move(plan);
    order_ = std::move(order);
  }

  // A random number in [0, limit). The standard distributions differ between libraries; the engine does not.
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  // The blocks that are live with `k`, itself included.
  Order Neighbours(int k) const {
    Order neighbours;
    for (const int other : order_) {
      if (blocks_[other].first <= blocks_[k].last && blocks_[k].first <= blocks_[other].last) {
        neighbours.push_back(other);
      }
    }
    return neighbours;
  }

  bool OneIn(size_t cases) { return Below(cases) == 0; }

  // A random change to the best order. It starts at a block that ends above the goal, and walks to blocks
  // that are live with the one before, since those may be in its way. At most steps, the later of the two in
  // the order moves ahead of the earlier one, or sometimes to the very front.
  Order Perturbed() {
    Order order = order_;
    Order sticking_out;
    std::copy_if(order.begin(), order.end(), std::back_inserter(sticking_out),
                 [&](int k) { return End(best_, k) > goal_; });
    int k = sticking_out[Below(sticking_out.size())];
    for (int moves = 1 + Below(kMostMoves); moves > 0; --moves) {
      const Order neighbours = Neighbours(k);
      const int other = neighbours[Below(neighbours.size())];
      const auto a = std::find(order.begin(), order.end(), k);
      const auto b = std::find(order.begin(), order.end(), other);
      const auto [early, late] = std::minmax(a, b);
      if (!OneIn(3)) std::rotate(OneIn(4) ? order.begin() : early, late, late + 1);
      k = other;
    }
    return OneIn(2) ? OutputsFirst(order) : order;
  }

  const std::vector<Block>& blocks_;
  const Demand& demand_;
  const int64_t goal_;
  FirstFit first_fit_;
  std::vector<Order>
      needed_outputs_;  // For each block, the outputs that the lower bound needs to lie over it.
  std::mt19937 random_{1};
  Order order_;
  ArenaPlan best_;
  Cost cost_ = {INT64_MAX, 0};
};

}  // namespace

ArenaPlan PlanArena(const std::vector<Block>& blocks) {
  if (blocks.empty()) return {};
  for (const Block& block : blocks) {
    ONNXCC_CHECK(block.bytes >= 0 && block.alignment > 0 && 0 <= block.first && block.first <= block.last);
    for (const Block::Overlap& overlap : block.overlaps) {
      ONNXCC_CHECK(0 <= overlap.block && overlap.block < std::ssize(blocks));
    }
  }
  const Demand demand = DemandOf(blocks);
  ArenaPlan plan = OrderSearch(blocks, demand).Run();
  plan.lower_bound = demand.lower_bound;
  return plan;
}

}  // namespace onnxcc
