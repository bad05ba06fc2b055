#include "memory/demand.h"

#include <algorithm>
#include <numeric>

namespace onnxcc {
namespace {

std::vector<int64_t> LiveBytes(const std::vector<Block>& blocks) {
  int last = 0;
  for (const Block& block : blocks) last = std::max(last, block.last);
  std::vector<int64_t> bytes(last + 2);
  for (const Block& block : blocks) {
    bytes[block.first] += block.bytes;
    bytes[block.last + 1] -= block.bytes;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  bytes.pop_back();
  return bytes;
}

std::vector<Link> LinksOf(const std::vector<Block>& blocks) {
  std::vector<Link> links;
  for (int k = 0; k < blocks.size(); ++k) {
    for (const auto [input, lead] : blocks[k].overlaps) {
      const bool meets = input != k && blocks[input].last == blocks[k].first;
      if (meets && lead < blocks[k].bytes) links.push_back({k, input, std::max<int64_t>(lead, 0)});
    }
  }
  std::stable_sort(links.begin(), links.end(), [&](const Link& a, const Link& b) {
    return blocks[a.output].first > blocks[b.output].first;
  });
  return links;
}

// In an arena of `bytes`, some steps fit only by overlapping. Along a chain of those the leads add up.
bool ChainsFit(const std::vector<Block>& blocks, const std::vector<Link>& links, int64_t bytes) {
  std::vector<int64_t> least_offset(blocks.size());
  for (const Link& link : links) {
    if (link.bytes_without <= bytes) continue;
    int64_t& offset = least_offset[link.input];
    offset = std::max(offset, least_offset[link.output] + link.lead);
    if (offset + blocks[link.input].bytes > bytes) return false;
  }
  return true;
}

}  // namespace

Demand DemandOf(const std::vector<Block>& blocks) {
  const std::vector<int64_t> live = LiveBytes(blocks);
  Demand demand{LinksOf(blocks), live};
  // The most bytes that the two blocks of a link can share.
  const auto saving = [&](const Link& link) {
    return std::min(blocks[link.input].bytes, blocks[link.output].bytes - link.lead);
  };

  // An output saves what its links save, but no more than its part beyond the lead.
  std::vector<int64_t> saved(blocks.size());
  std::vector<int64_t> most_saved(blocks.size());
  std::vector<int64_t> saved_in_step(live.size());
  for (const Link& link : demand.links) {
    saved[link.output] += saving(link);
    most_saved[link.output] = std::max(most_saved[link.output], blocks[link.output].bytes - link.lead);
    saved_in_step[blocks[link.output].first] += saving(link);
  }
  for (size_t k = 0; k < blocks.size(); ++k) {
    demand.step_bytes[blocks[k].first] -= std::min(saved[k], most_saved[k]);
  }
  for (Link& link : demand.links) {
    const int step = blocks[link.output].first;
    link.bytes_without = live[step] - saved_in_step[step] + saving(link);
  }

  // Without any overlap no leads add up, so the bisection can end at the fullest step.
  int64_t low = std::ranges::max(demand.step_bytes);
  for (const Block& block : blocks) low = std::max(low, block.bytes);
  for (int64_t high = std::ranges::max(live); low < high;) {
    const int64_t middle = std::midpoint(low, high);
    if (ChainsFit(blocks, demand.links, middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  demand.lower_bound = low;
  return demand;
}

}  // namespace onnxcc
