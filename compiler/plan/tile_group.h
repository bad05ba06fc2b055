// Groups over independent rows. Where every node of a run reads the results of the others only in its own
// row, the run can go a tile of rows at a time, and nothing carries over from one tile to the next:
//
//   %s[h, q, k] = sum(Q[h, q, d] * K[h, k, d])            for each head h, for each tile of queries q:
//   %p[h, q, k] = softmax of %s[h, q, :]          becomes     %s, %p: one tile of queries by all keys
//   %o[h, q, d] = sum(%p[h, q, k] * V[h, k, d])               %o: that tile's part
//
// The norms, Softmax and feed-forward blocks are the same, with tokens for rows.
#pragma once

#include <vector>

#include "ir/plan.h"
#include "plan/tiling.h"

namespace onnxcc {

struct TileGroup {
  struct Loop {
    Expr extent;
    int64_t size;  // Of a tile. The last may be smaller.
  };
  struct Stage {
    const Node* node;
    std::vector<int> axes;  // For each loop, the axis of the node's result that it runs along.
    std::vector<const Node*> overwritable;  // The stages whose results it reads element by element.
  };

  std::vector<Loop> loops;    // The outermost is first.
  std::vector<Stage> stages;  // Only the last one's result leaves the group.

  int64_t Tiles() const;  // At the bounds of the sizes.
  // The shape of the part of a stage's result that one tile holds.
  Shape TileShape(const Stage& stage) const;
  // The stage whose tile the stage `k` can write over, because it reads it last and element by element.
  std::optional<size_t> OverwrittenBy(size_t k) const;
  // The most bytes that the tiles between the stages take at one time.
  int64_t WorkspaceBytes() const;
};

// Grows a run of nodes backwards, and keeps track of the axes along which all of them are independent.
class SharedAxes {
 public:
  SharedAxes(const Node& last, const Tilings& tilings);

  // Puts `producer` in front. Returns false if that leaves no axis to share.
  bool Prepend(const Node& producer);
  // The group whose tiles have about this many rows, or nothing if one tile would hold them all.
  std::optional<TileGroup> WithRows(int64_t rows) const;

 private:
  bool CanCut(const Node& node, int number) const;
  std::optional<int> AxisReadAlong(const Node& producer, const std::vector<int>& axes) const;

  const Tilings& tilings_;
  // These lists run from the last node to the first.
  std::vector<const Node*> nodes_;
  std::vector<std::vector<int>> shared_;                // For each shared axis, its number in each node.
  std::vector<std::vector<const Node*>> overwritable_;  // See TileGroup::Stage.
};

}  // namespace onnxcc
