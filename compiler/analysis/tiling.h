// How a reduction runs: a tile of accumulators that stay in registers while the window goes by.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "target/target.h"

namespace onnxcc {

// Axes are given by number, or -1. The tile has `rows` positions along `row_axis`, times `vectors` vectors
// along `vector_axis`. That may be the innermost axis of the window, whose lanes are combined at the end.
struct Tiling {
  int vector_axis = -1;
  int lanes = 1;
  int vectors = 1;
  int row_axis = -1;
  int rows = 1;
  bool slides = false;         // Rows share loads across the innermost axis of the window, which is unrolled.
  bool columns_outer = false;  // Weights too large for the cache are then read only once.
  const Dot* dot = nullptr;
  int64_t panel_bytes = 0;  // Of the arena, for a copy of the data that the dot instruction can read.
  double cost = 0;          // Estimated, in the target's cycles or instructions.

  int width() const { return lanes * vectors; }
};

// What speed must give way to.
struct Economy {
  bool compact = false;             // Small code: fewer unrolled steps, no peeled reductions, no prefetches.
  int64_t panel_limit = INT64_MAX;  // The scratch that a kernel should keep to, where RAM is short.
};

// The longest axis of a window that is unrolled.
inline constexpr int64_t kLongestUnrolled = 7;

// The tilings that fit the target's registers, best first: the cheapest, unless one nearly as cheap has a
// panel nearer to the limit. `dots` allows the dot instructions.
std::vector<Tiling> RankTilings(const Node& reduction, const Target& target, Economy economy, bool dots);
// Picks one of them for a reduction.
using TilingChoice = std::function<Tiling(const Node& reduction, const std::vector<Tiling>& ranked)>;
std::string Describe(const Tiling& tiling);
int64_t PanelBytes(const Node& node);

}  // namespace onnxcc
