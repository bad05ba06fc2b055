#include "plan/tile_group.h"

#include <algorithm>
#include <span>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Register tiles of 1, 2, 3, 4, 6 and 12 rows all divide this, so a multiple of it leaves them no remainder.
constexpr int64_t kRowMultiple = 12;

// Tiles of one size need only one kernel, and equal tiles leave no small one at the end.
int64_t RowsPerTile(const Expr& extent, int64_t wanted) {
  const std::optional<int64_t> fixed = extent.AsInt();
  if (!fixed) return wanted;
  for (const int64_t multiple : {kRowMultiple, int64_t{4}, int64_t{1}}) {
    if (*fixed % multiple != 0 || wanted < multiple) continue;
    const int64_t size = NearDivisor(*fixed / multiple, wanted / multiple) * multiple;
    if (*fixed % size == 0) return size;
  }
  return wanted;
}

// Whether the stage `first`, or a later one, reads the tensor.
bool IsReadFrom(const TileGroup& group, size_t first, Value tensor) {
  return std::ranges::any_of(std::span(group.stages).subspan(first), [&](const TileGroup::Stage& stage) {
    return std::ranges::count(stage.node->inputs, tensor) > 0;
  });
}

}  // namespace

int64_t TileGroup::Tiles() const {
  int64_t tiles = 1;
  for (const Loop& loop : loops) tiles *= CeilDiv(loop.extent.range().max, loop.size);
  return tiles;
}

Shape TileGroup::TileShape(const Stage& stage) const {
  Shape shape = stage.node->value().shape();
  for (size_t k = 0; k < loops.size(); ++k) shape[stage.axes[k]] = loops[k].size;
  return shape;
}

std::optional<size_t> TileGroup::OverwrittenBy(size_t k) const {
  const Node& node = *stages[k].node;
  for (size_t earlier = 0; earlier < k; ++earlier) {
    const Value input = stages[earlier].node->value();
    const bool reads_last = !IsReadFrom(*this, k + 1, input);
    const bool same_layout = input.shape() == node.value().shape() && stages[earlier].axes == stages[k].axes;
    if (reads_last && same_layout && std::ranges::count(stages[k].overwritable, input.node) > 0)
      return earlier;
  }
  return std::nullopt;
}

int64_t TileGroup::WorkspaceBytes() const {
  const auto tile_bytes = [&](const Stage& stage) {
    return ByteSize(stage.node->value().dtype(), MostElements(TileShape(stage)));
  };
  int64_t peak = 0;
  for (size_t now = 0; now < stages.size(); ++now) {
    int64_t live = now + 1 < stages.size() && !OverwrittenBy(now) ? tile_bytes(stages[now]) : 0;
    for (size_t earlier = 0; earlier < now; ++earlier) {
      if (IsReadFrom(*this, now, stages[earlier].node->value())) live += tile_bytes(stages[earlier]);
    }
    peak = std::max(peak, live);
  }
  return peak;
}

SharedAxes::SharedAxes(const Node& last, const Tilings& tilings)
    : tilings_(tilings), nodes_{&last}, overwritable_(1) {
  for (int axis = 0; last.As<ComputeOp>() && axis < last.value().rank(); ++axis) {
    if (CanCut(last, axis)) shared_.push_back({axis});
  }
}

bool SharedAxes::CanCut(const Node& node, int number) const {
  const Value result = node.value();
  if (Bits(result.dtype()) < 8 || CapacityBytes(result) == 0 || result.dim(number).range().max <= 1)
    return false;
  const Expr axis = Axes(result.shape())[number];
  const Tiling* tiling = tilings_.Of(node);
  // The cases of an axis share their work, and so do the channels of a sample. So they stay together.
  const ComputeOp& op = *node.As<ComputeOp>();
  return !(tiling && HasPanelsAlong(node, *tiling, axis)) && CasesAlong(op.result, axis) == 1 &&
         SampledChannels(op, result.shape()) != number;
}

// The axis of `producer` that every load of it indexes by the reader's own position along the shared axis.
std::optional<int> SharedAxes::AxisReadAlong(const Node& producer, const std::vector<int>& axes) const {
  std::optional<int> found;
  for (size_t k = 0; k < nodes_.size(); ++k) {
    const Expr axis = Axes(nodes_[k]->value().shape())[axes[k]];
    for (const Expr& load : LoadsOf(*nodes_[k]->As<ComputeOp>())) {
      if (load.tensor() != producer.value()) continue;
      const int number = static_cast<int>(std::ranges::find(load.operands(), axis) - load.operands().begin());
      if (number == load.tensor().rank() || load.tensor().dim(number) != axis.operand(0) ||
          found.value_or(number) != number)
        return std::nullopt;
      found = number;
    }
  }
  return found;
}

bool SharedAxes::Prepend(const Node& producer) {
  if (!producer.As<ComputeOp>() || IsFixed(producer.value())) return false;
  std::vector<std::vector<int>> still_shared;
  for (std::vector<int>& axes : shared_) {
    const std::optional<int> axis = AxisReadAlong(producer, axes);
    if (!axis || !CanCut(producer, *axis)) continue;
    axes.push_back(*axis);
    still_shared.push_back(std::move(axes));
  }
  shared_ = std::move(still_shared);
  for (size_t k = 0; k < nodes_.size() && !shared_.empty(); ++k) {
    const bool reads = std::ranges::count(nodes_[k]->inputs, producer.value()) > 0;
    if (reads && CanOverwrite(*nodes_[k], producer.value())) overwritable_[k].push_back(&producer);
  }
  nodes_.push_back(&producer);
  overwritable_.emplace_back();
  return !shared_.empty();
}

std::optional<TileGroup> SharedAxes::WithRows(int64_t rows) const {
  // The loops nest as the axes of the largest tensor inside the group do.
  const auto bytes = [](const Node* node) { return CapacityBytes(node->value()); };
  const size_t largest =
      std::ranges::max_element(nodes_.begin() + 1, nodes_.end(), {}, bytes) - nodes_.begin();
  std::vector<std::vector<int>> nested = shared_;
  std::ranges::sort(nested, {}, [&](const std::vector<int>& axes) { return axes[largest]; });
  const auto extent = [&](const std::vector<int>& axes) { return nodes_[0]->value().dim(axes[0]); };
  // Inner axes stay whole as long as they fit the tile.
  while (!nested.empty() && extent(nested.back()).range().max <= rows) {
    rows /= extent(nested.back()).range().max;
    nested.pop_back();
  }
  if (nested.empty()) return std::nullopt;

  TileGroup group;
  for (const std::vector<int>& axes : nested) group.loops.push_back({extent(axes), 1});
  group.loops.back().size = RowsPerTile(group.loops.back().extent, rows);
  for (size_t k = nodes_.size(); k-- > 0;) {
    TileGroup::Stage& stage = group.stages.emplace_back(TileGroup::Stage{nodes_[k], {}, overwritable_[k]});
    for (const std::vector<int>& axes : nested) stage.axes.push_back(axes[k]);
  }
  return group;
}

}  // namespace onnxcc
