#include "memory/first_fit.h"

#include <algorithm>

#include "support/math.h"

namespace onnxcc {

FirstFit::FirstFit(const std::vector<Block>& blocks, const Demand& demand)
    : blocks_(blocks),
      periods_(blocks.size()),
      steps_(demand.step_bytes.size()),
      occupancy_(2 * static_cast<int>(steps_.size())) {
  for (size_t k = 0; k < blocks.size(); ++k) periods_[k] = {2 * blocks[k].first, 2 * blocks[k].last + 1};
  for (const Link& link : demand.links) {
    Period& input = periods_[link.input];
    Period& output = periods_[link.output];
    SplitStep& step = steps_[blocks[link.output].first];
    if (!input.ends_in_first_half() && input.first < input.last) {
      --input.last;
      step.inputs.push_back(link.input);
    }
    if (!output.starts_in_second_half() && output.first < output.last) {
      ++output.first;
      step.outputs.push_back(link.output);
    }
  }
}

std::vector<int64_t> FirstFit::Place(const std::vector<int>& order) {
  occupancy_.Clear();
  offsets_.assign(blocks_.size(), std::nullopt);
  std::vector<int64_t> offsets(blocks_.size());
  for (const int k : order) {
    if (blocks_[k].bytes == 0) continue;
    offsets_[k] = offsets[k] = LowestOffset(k);
    occupancy_.Add(periods_[k].first, periods_[k].last, offsets[k], offsets[k] + blocks_[k].bytes);
  }
  return offsets;
}

// How far below `input` the block `output` must start, unless it lies above. Without an overlap that is its
// whole size.
int64_t FirstFit::Lead(int output, int input) const {
  int64_t lead = blocks_[output].bytes;
  for (const Block::Overlap& overlap : blocks_[output].overlaps) {
    if (overlap.block == input) lead = std::min(lead, std::max<int64_t>(overlap.lead, 0));
  }
  return lead;
}

// Raises `offset` past those that the Occupancy does not see: the blocks that are live in the other half of
// the first or the last step of `block`.
int64_t FirstFit::RaisedToKeepLeads(int block, int64_t offset) const {
  // The block must start at least `below` bytes under the other one, or `above` bytes over its start.
  const auto keep_apart = [&](int other, int64_t below, int64_t above) {
    const std::optional<int64_t>& at = offsets_[other];
    if (at && *at - below < offset && offset < *at + above) offset = *at + above;
  };
  if (periods_[block].starts_in_second_half()) {
    for (const int input : steps_[blocks_[block].first].inputs)
      keep_apart(input, Lead(block, input), blocks_[input].bytes);
  }
  if (periods_[block].ends_in_first_half()) {
    for (const int output : steps_[blocks_[block].last].outputs)
      keep_apart(output, blocks_[block].bytes, Lead(output, block));
  }
  return offset;
}

// Each obstacle can only raise the offset, so the first one that none raises is the lowest.
int64_t FirstFit::LowestOffset(int block) {
  lists_.clear();
  occupancy_.Collect(periods_[block].first, periods_[block].last, lists_);
  for (int64_t offset = 0;;) {
    int64_t next = RaisedToKeepLeads(block, offset);
    for (const ByteRanges* list : lists_) next = list->NextFit(next, blocks_[block].bytes);
    if (next == offset) return offset;
    offset = RoundUp(next, blocks_[block].alignment);
  }
}

}  // namespace onnxcc
