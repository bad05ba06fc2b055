#include "plan/tile_steps.h"

#include <absl/container/flat_hash_map.h>

#include "plan/masked_keys.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The tile of each stage in one trip of the loops.
std::vector<Region> TilesOf(const TileGroup& group, const TileStep& step) {
  std::vector<Region> regions(group.stages.size());
  for (size_t k = 0; k < group.loops.size(); ++k) {
    const auto& [extent, size] = group.loops[k];
    const Expr start = step.loops[k].counter * size;
    const Expr count = extent % size == 0 ? Expr(size) : Min(extent - start, size);
    for (size_t stage = 0; stage < regions.size(); ++stage)
      regions[stage].push_back({group.stages[stage].axes[k], start, count});
  }
  return regions;
}

// A new buffer that holds one tile of a stage's result.
View AllocateTile(const TileGroup& group, const TileGroup::Stage& stage, const Region& tile,
                  PlanBuilder& builder) {
  const Value result = stage.node->value();
  const Shape shape = group.TileShape(stage);
  const int64_t bytes = ByteSize(result.dtype(), MostElements(shape));
  View view{builder.AddBuffer(Buffer::kArena, result.dtype(), bytes, "tile of " + NameOf(result)), 0,
            Strides(shape)};
  for (size_t loop = 0; loop < group.loops.size(); ++loop)
    view.skipped = view.skipped + tile[loop].start * view.strides[tile[loop].axis];
  return view;
}

}  // namespace

TileStep TileStepOf(const TileGroup& group, PlanBuilder& builder, const std::function<View(Value)>& view_of) {
  TileStep step;
  for (const auto& [extent, size] : group.loops) {
    const Expr tiles = CeilDiv(extent, size);
    step.loops.push_back(
        {builder.SharedSymbol(Cat("tile", step.loops.size()), tiles.range().max - 1), tiles});
  }
  std::vector<Region> regions = TilesOf(group, step);
  const bool skips_keys = SkipMaskedKeys(group, regions);

  // The stages that the last one overwrites, one after another, work in the group's result from the start.
  // Its cache lines then arrive while they compute.
  std::vector<size_t> in_result;
  for (std::optional<size_t> k = group.stages.size() - 1; k; k = group.OverwrittenBy(*k))
    in_result.push_back(*k);

  absl::flat_hash_map<Value, View> tiles;
  for (size_t k = 0; k < group.stages.size(); ++k) {
    const Node& node = *group.stages[k].node;
    Views inputs;
    for (const Value input : node.inputs)
      inputs.push_back(tiles.contains(input) ? tiles.at(input) : view_of(input));

    View output;
    if (std::ranges::count(in_result, k) > 0) {
      output = view_of(group.stages.back().node->value());
    } else if (const std::optional<size_t> earlier = group.OverwrittenBy(k)) {
      output = tiles.at(group.stages[*earlier].node->value());
    } else {
      output = AllocateTile(group, group.stages[k], regions[k], builder);
      step.tile_buffers.push_back(output.buffer);
    }
    tiles[node.value()] = output;

    KernelStep& kernel = step.stages.emplace_back(
        builder.KernelWithScratch(node, std::move(inputs), output, {regions[k], group.Tiles()}));
    if (kernel.scratch) step.tile_buffers.push_back(kernel.scratch->buffer);
    Mention(kernel.summary, Cat("in ", group.Tiles(), " tiles"));
    if (skips_keys && regions[k].size() > group.loops.size()) Mention(kernel.summary, "masked keys skipped");
  }
  return step;
}

}  // namespace onnxcc
