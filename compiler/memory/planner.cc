// A plan follows from an order: each block in turn takes the lowest offset that is free. Some order gives the
// best plan (sort that plan by offset), so the search is over orders: first a few that are usually right,
// then changes to the best one that let the blocks which stick out choose earlier.
#include "memory/planner.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "memory/demand.h"
#include "memory/occupancy.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

using Order = std::vector<int>;

// The effort of the hill climbing, counted so that the result does not depend on the machine.
constexpr int64_t kMostPlacements = 100'000;
constexpr int64_t kMostRounds = 1'000;

// Each step has two halves. An input that may be overwritten is live up to the first, and an output that may
// overwrite from the second, so the occupancy never sets the two against each other; `Avoid` does.
class FirstFit {
 public:
  FirstFit(const std::vector<Block>& blocks, const Demand& demand)
      : blocks_(blocks),
        periods_(blocks.size()),
        steps_(demand.step_bytes.size()),
        occupancy_(2 * static_cast<int>(steps_.size())) {
    for (size_t k = 0; k < blocks.size(); ++k) periods_[k] = {2 * blocks[k].first, 2 * blocks[k].last + 1};
    for (const Link& link : demand.links) {
      Period& input = periods_[link.input];
      Period& output = periods_[link.output];
      Step& step = steps_[blocks[link.output].first];
      if (input.last % 2 == 1 && input.first < input.last) {
        --input.last;
        step.inputs.push_back(link.input);
      }
      if (output.first % 2 == 0 && output.first < output.last) {
        ++output.first;
        step.outputs.push_back(link.output);
      }
    }
  }

  std::vector<int64_t> Place(const Order& order) {
    occupancy_.Clear();
    offsets_.assign(blocks_.size(), kUnplaced);
    for (const int k : order) {
      if (blocks_[k].bytes == 0) continue;
      offsets_[k] = LowestOffset(k);
      occupancy_.Add(periods_[k].first, periods_[k].last, offsets_[k], offsets_[k] + blocks_[k].bytes);
    }
    std::replace(offsets_.begin(), offsets_.end(), kUnplaced, int64_t{0});
    return offsets_;
  }

 private:
  static constexpr int64_t kUnplaced = -1;
  struct Period {
    int first;
    int last;
  };
  struct Step {
    std::vector<int> inputs;
    std::vector<int> outputs;
  };

  // How far below `input` the block `output` must start, unless it lies above.
  int64_t Lead(int output, int input) const {
    int64_t lead = blocks_[output].bytes;
    for (const Block::Overlap& overlap : blocks_[output].overlaps) {
      if (overlap.block == input) lead = std::min(lead, std::max<int64_t>(overlap.lead, 0));
    }
    return lead;
  }

  // Raises `offset` past the blocks that live in the other half of the first or last step of `k`.
  int64_t Avoid(int k, int64_t offset) const {
    const auto pass = [&](int other, int64_t below, int64_t above) {
      const int64_t at = offsets_[other];
      if (at != kUnplaced && at - below < offset && offset < at + above) offset = at + above;
    };
    if (periods_[k].first % 2 == 1) {
      for (const int input : steps_[blocks_[k].first].inputs)
        pass(input, Lead(k, input), blocks_[input].bytes);
    }
    if (periods_[k].last % 2 == 0) {
      for (const int output : steps_[blocks_[k].last].outputs)
        pass(output, blocks_[k].bytes, Lead(output, k));
    }
    return offset;
  }

  int64_t LowestOffset(int k) {
    lists_.clear();
    occupancy_.Collect(periods_[k].first, periods_[k].last, lists_);
    for (int64_t offset = 0;;) {
      int64_t next = Avoid(k, offset);
      for (const ByteRanges* list : lists_) next = list->NextFit(next, blocks_[k].bytes);
      if (next == offset) return offset;
      offset = RoundUp(next, blocks_[k].alignment);
    }
  }

  const std::vector<Block>& blocks_;
  std::vector<Period> periods_;
  std::vector<Step> steps_;
  Occupancy occupancy_;
  std::vector<int64_t> offsets_;
  std::vector<const ByteRanges*> lists_;
};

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
    TryGreedy([](const Block& b) { return b.bytes; });
    TryGreedy([&](const Block& b) { return std::pair(Crowding(b), b.bytes); });
    TryGreedy([](const Block& b) { return std::pair(b.last - b.first, b.bytes); });
    TryGreedy([](const Block& b) { return static_cast<double>(b.bytes) * (b.last - b.first + 1); });
    TryGreedy([](const Block& b) { return std::pair(b.last, b.bytes); });
    TryGreedy([](const Block& b) { return std::pair(-b.first, b.bytes); });
    const int64_t rounds = std::min(kMostRounds, kMostPlacements / std::ssize(blocks_));
    for (int round = 0; round < rounds && !Done(); ++round) Try(Changed());
    return best_;
  }

 private:
  // The arena, and to tell equal arenas apart, the bytes that lie above the goal.
  using Cost = std::pair<int64_t, double>;

  bool Done() const { return cost_.first <= goal_; }
  int64_t End(const ArenaPlan& plan, int k) const { return plan.offsets[k] + blocks_[k].bytes; }
  int64_t Crowding(const Block& b) const {
    return std::max(demand_.step_bytes[b.first], demand_.step_bytes[b.last]);
  }

  template <typename Priority>
  void TryGreedy(Priority priority) {
    if (Done()) return;
    Order order(blocks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return priority(blocks_[a]) > priority(blocks_[b]); });
    Try(OutputsFirst(order));
  }

  // An output can only get below its input if it is placed first. Moves up those that the bound relies on.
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
    if (Cost(plan.bytes, excess) > cost_) return;
    cost_ = {plan.bytes, excess};
    best_ = std::move(plan);
    order_ = std::move(order);
  }

  // The standard distributions differ between libraries; the engine does not.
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

  // Walks from a block that sticks out to those that may be in its way, and moves each ahead of a neighbour.
  Order Changed() {
    Order order = order_;
    Order sticking_out;
    std::copy_if(order.begin(), order.end(), std::back_inserter(sticking_out),
                 [&](int k) { return End(best_, k) > goal_; });
    int k = sticking_out[Below(sticking_out.size())];
    for (int moves = 1 + Below(6); moves > 0; --moves) {
      const Order neighbours = Neighbours(k);
      const int other = neighbours[Below(neighbours.size())];
      const auto a = std::find(order.begin(), order.end(), k);
      const auto b = std::find(order.begin(), order.end(), other);
      const auto [early, late] = std::minmax(a, b);
      if (Below(3) > 0) std::rotate(Below(4) == 0 ? order.begin() : early, late, late + 1);
      k = other;
    }
    return Below(2) == 0 ? OutputsFirst(order) : order;
  }

  const std::vector<Block>& blocks_;
  const Demand& demand_;
  const int64_t goal_;
  FirstFit first_fit_;
  std::vector<Order> needed_outputs_;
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
