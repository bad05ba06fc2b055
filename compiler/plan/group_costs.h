// The cost model of groups: what running in bands or tiles adds, and what keeping a tensor small saves. All
// is in the target's cycles, relative to running each node whole.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "memory/rows.h"
#include "plan/chain_stage.h"
#include "plan/tile_group.h"

namespace onnxcc {

class GroupCosts {
 public:
  struct Options {
    bool keep_in_cache = true;  // Whether a group may be chosen only because it saves trips to memory.
    int threads = 1;
  };

  GroupCosts(const Graph& graph, const Tilings& tilings, const Target& target, Options options);

  const Target& target() const { return target_; }
  const Tilings& tilings() const { return tilings_; }

  // Whether anything is gained if this tensor never exists whole.
  bool IsOversized(Value tensor) const { return Spills(tensor) || scores_.contains(tensor); }
  // Whether it is too large for the second cache.
  bool Spills(Value tensor) const;

  // What it adds to run one stage of a chain in bands: calls, short tiles, and weights that are fetched
  // again.
  double BandOverhead(const ChainStage& stage) const;
  // What it adds to slide the kept rows of a chain back.
  double MoveCost(const RowOrder& order, RowPacking packing) const;
  // What is saved if `spilled` bytes of tensors pass through a working set of this size instead.
  double CacheGain(int64_t spilled, int64_t working_set = 0) const;

  // Negative if the group is faster than its nodes alone.
  double CostOf(const TileGroup& group) const;

 private:
  double CyclesOf(const Node& node) const;
  double CallOverhead(const Node& node, double calls) const;
  bool MakesMemoryLinear(const TileGroup& group, int64_t workspace) const;
  double AttentionCycles(const TileGroup& group) const;

  const Tilings& tilings_;
  const Target& target_;
  Options options_;
  // The scores of attention, and what follows from them at the same size. They grow with the square of the
  // length.
  absl::flat_hash_set<Value> scores_;
  mutable absl::flat_hash_map<const Node*, double> cycles_;  // The search asks about each node many times.
};

}  // namespace onnxcc
