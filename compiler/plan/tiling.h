// The terms in which the planner speaks of register tiles. ir/plan.h defines a Tiling, and plan/tile_search.h
// finds one. A tile's scratch is its im2col buffer, or the weights that it has decoded. A panel is the part
// of a packed operand that one tile of columns reads.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

inline constexpr int64_t kUnlimitedBytes = INT64_MAX;

// What the speed of a tile must give way to.
struct TilingLimits {
  bool compact = false;  // See KernelStep::compact.
  // The size that a tile's scratch should keep to, where RAM is short. Unless the limit is strict, it gives
  // way where keeping to it would be much slower.
  int64_t max_scratch_bytes = kUnlimitedBytes;
  bool scratch_limit_is_strict = false;
  // Whether an operand of the run may be copied into another order, where vectors would have to gather it.
  bool may_transpose = true;
  // Whether any other copy may be made that only saves time.
  bool may_spend_memory = true;
  bool streams_weights = false;  // See plan/streaming.h.
};

// The operands of an integer contraction that a dot instruction can compute.
struct DotInputs {
  enum Weights : uint8_t {
    kBytes,
    kFoldableBytes,  // They also allow WeightWord::kFoldedColumns.
    kNibbles,        // They take 16 values at most, and are stored in 4 bits.
  };

  Weights weights = kBytes;
  bool wide_data = false;  // The data has 16 bits.
};

// Picks a tiling for a reduction from those that RankTilings() has found.
using TilingChoice = std::function<Tiling(const Node& reduction, const std::vector<Tiling>& ranked)>;

// The size of the im2col buffer for `rows` rows, whose windows have `taps` points.
int64_t Im2colBytes(const Dot& dot, int64_t rows, int64_t taps);

// Whether an operand is packed in panels along `axis`, so that a region cannot cut it.
bool HasPanelsAlong(const Node& reduction, const Tiling& tiling, const Expr& axis);

// The tilings that were chosen for a graph. They stay valid while later passes copy its nodes.
class Tilings {
 public:
  void Set(const Node& reduction, const Tiling& tiling) { by_lineage_[reduction.lineage] = tiling; }
  // Null for a node that is no reduction, or that was given no tiling.
  const Tiling* Of(const Node& node) const;
  int64_t ScratchBytes(const Node& node) const { return Of(node) ? Of(node)->scratch_bytes : 0; }

 private:
  absl::flat_hash_map<int64_t, Tiling> by_lineage_;
};

// For reports, as in "6x64 tile, 16 lanes".
std::string Describe(const Tiling& tiling);

// Why a reduction with this tiling uses no vectors although the target has them, or nothing if it does.
std::optional<std::string> WhyScalar(const Node& reduction, const Tiling* tiling, const Target& target);

}  // namespace onnxcc
