// Choosing a register tile for each reduction, by the cost model.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "target/target.h"

namespace onnxcc {

// What the speed of a tile must give way to.
struct TilingLimits {
  bool compact = false;                 // See KernelStep::compact.
  int64_t max_panel_bytes = INT64_MAX;  // The size that an im2col buffer should keep to, where RAM is short.
  bool panel_at_any_cost = false;       // Whether it must, however slow that is.
  bool transposes = true;               // Whether an operand may be copied to suit the vectors.
  bool spare_memory = true;             // Whether one may also be copied where vectors could do without.
  bool streams_weights = false;         // See plan/streaming.h.
};

// What the operands of a reduction allow.
enum class DotUse : uint8_t {
  kNone,
  kAnyWeights,
  kFoldedWeights,  // WeightWord::kFoldedColumns too.
  kNibbles,        // The weights take 16 values at most, and are stored in 4 bits.
  kWideData,       // The data has 16 bits.
  kWideDataAndNibbles,
};

inline DotUse DotUseFor(bool wide_data, bool nibbles) {
  if (wide_data) return nibbles ? DotUse::kWideDataAndNibbles : DotUse::kWideData;
  return nibbles ? DotUse::kNibbles : DotUse::kAnyWeights;
}

// The tilings that fit the target's registers, best first: the cheapest, unless one nearly as cheap has an
// im2col buffer nearer to the limit.
std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, TilingLimits limits,
                                DotUse dots);

// Picks one of them for a reduction.
using TilingChoice = std::function<Tiling(const Node& reduction, const std::vector<Tiling>& ranked)>;

// The tiling of a region of a reduction. Its weights are packed for the columns of `whole`, so those stay,
// but the rows can suit the region.
Tiling TilingOfRegion(const Node& reduction, const Tiling& whole, const Region& region, const Target& target,
                      TilingLimits limits);

// The same for one of Target::variants, which reads the operands as they were packed for `whole`.
Tiling TilingOfVariant(const Node& reduction, const Tiling& whole, const Region& region,
                       const Target& variant, TilingLimits limits);

// Rows of a matrix that lie this far apart crowd into a few sets of the first cache.
inline constexpr int64_t kLeastCrowdedRowBytes = 1024;

// How many elements of its tensor a reduction reads through `load` and others like it, with repeats.
int64_t ReadsOf(const Node& reduction, const Expr& load);
// Whether an operand of the run, although adjacent along the columns, is better copied into panels: its rows
// are crowded, and many tiles read each.
bool IsWorthPanels(const Node& reduction, const Expr& load, const Tiling& tiling, const Target& target);

// Whether an operand is packed in panels along `axis`, so that a region cannot cut it.
bool HasPanelsAlong(const Node& reduction, const Tiling& tiling, const Expr& axis);

// The tilings that were chosen for a graph. They stay valid while later passes copy its nodes.
class Tilings {
 public:
  void Set(const Node& reduction, const Tiling& tiling) { by_lineage_[reduction.lineage] = tiling; }
  // Null for a node that is no reduction, or that was given no tiling.
  const Tiling* Of(const Node& node) const;
  int64_t PanelBytes(const Node& node) const { return Of(node) ? Of(node)->panel_bytes : 0; }

 private:
  absl::flat_hash_map<int64_t, Tiling> by_lineage_;
};

// "6x64 tile, 16 lanes"
std::string Describe(const Tiling& tiling);

// Why a reduction with this tiling uses no vectors although the target has them, or nothing if it does.
std::optional<std::string> WhyScalar(const Node& reduction, const Tiling* tiling, const Target& target);

}  // namespace onnxcc
