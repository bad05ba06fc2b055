#include "plan/chain.h"

#include <algorithm>

#include "ir/shape.h"

namespace onnxcc {
namespace {

// A lead is found at the bounds. It also holds for narrower rows if those of both tensors shrink in step.
bool RowsAreProportional(Value a, Value b) {
  const auto varying = [](Value tensor) {
    const std::optional<int> axis = RowAxis(tensor);
    Shape row = axis ? Part(tensor.shape(), *axis + 1) : Shape();
    std::erase_if(row, [](const Expr& dim) { return dim.AsInt().has_value(); });
    return Product(row);
  };
  return varying(a) == varying(b);
}

}  // namespace

Chain::Chain(std::vector<const ChainStage*> all, const std::function<bool(Value)>& escapes,
             const Target& target)
    : stages(std::move(all)) {
  Exprs late;  // The loads in the epilogues of running sums, which are made after the chain.
  for (const ChainStage* stage : stages) {
    tensors.push_back(stage->node->value());
    if (stage->kind == ChainStage::kReduces)
      late = Joined(late, Collect(stage->node->As<ComputeOp>()->result, Op::kLoad));
  }
  for (const ChainStage* stage : stages) {
    const Value result = stage->node->value();
    const bool streams = stage->kind == ChainStage::kStreams;
    const bool inner = streams && stage != stages.back() && !escapes(result) &&
                       !std::ranges::count(late, result, &Expr::tensor);
    rows.stages.push_back({.bands = stage->bands,
                           .height = stage->height,
                           .rows = streams ? stage->extent : 0,
                           .inner = inner,
                           .scratch_bytes = stage->tiling ? stage->tiling->scratch_bytes : 0,
                           .runs_to_end = RowsPerRead(*stage->node) > 0});
    for (const Reach& reach : stage->reaches) {
      const int number = static_cast<int>(std::ranges::find(tensors, reach.tensor) - tensors.begin());
      if (number == std::ssize(tensors)) tensors.push_back(reach.tensor);
      rows.stages.back().reads.push_back({number, reach.rows});
    }
  }
  for (Value tensor : tensors) rows.row_bytes.push_back(RowBytes(tensor));
  rows.alignment = std::max<int64_t>(rows.alignment, target.alignment);
  order = OrderRows(rows);
}

Chain::Overlaps Chain::FindOverlaps(const std::function<bool(Value)>& eligible) const {
  Overlaps overlaps;
  for (int output = static_cast<int>(stages.size()); output-- > 0;) {
    if (rows.stages[output].inner || stages[output]->kind != ChainStage::kStreams ||
        !eligible(tensors[output]))
      continue;
    Overlap best{};
    for (int input = static_cast<int>(stages.size()); input < std::ssize(tensors); ++input) {
      if (!eligible(tensors[input]) || std::ranges::count(overlaps, tensors[input], &Overlap::input) ||
          !RowsAreProportional(tensors[input], tensors[output]))
        continue;
      const int64_t lead = LeadOver(rows, order, output, input);
      const int64_t saved = std::min(CapacityBytes(tensors[input]), CapacityBytes(tensors[output]) - lead);
      if (saved > best.saved) best = {output, tensors[input], lead, saved};
    }
    if (best.saved > 0) overlaps.push_back(best);
  }
  return overlaps;
}

}  // namespace onnxcc
