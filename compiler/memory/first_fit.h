// First-fit placement: each block in a given order takes the lowest offset that is free for its lifetime.
//
// Overlaps need care, because an input and the output over it are live in the same step. So time is counted
// in half steps. An input that may be overwritten is live up to the first half of that step, and an output
// that may overwrite from the second half. The Occupancy then never sets the two against each other, and a
// separate test keeps their leads.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "memory/demand.h"
#include "memory/occupancy.h"
#include "memory/planner.h"

namespace onnxcc {

class FirstFit {
 public:
  // `blocks` must outlive the object.
  FirstFit(const std::vector<Block>& blocks, const Demand& demand);

  // Places the blocks in this order, and returns the offset of each. It may be called again with another.
  std::vector<int64_t> Place(const std::vector<int>& order);

 private:
  // The half steps in which a block is live, both included.
  struct Period {
    int first;
    int last;

    bool starts_in_second_half() const { return first % 2 == 1; }
    bool ends_in_first_half() const { return last % 2 == 0; }
  };
  // The blocks that are live in only one half of a step.
  struct SplitStep {
    std::vector<int> inputs;
    std::vector<int> outputs;
  };

  int64_t Lead(int output, int input) const;
  int64_t RaisedToKeepLeads(int block, int64_t offset) const;
  int64_t LowestOffset(int block);

  const std::vector<Block>& blocks_;
  std::vector<Period> periods_;
  std::vector<SplitStep> steps_;
  Occupancy occupancy_;
  std::vector<std::optional<int64_t>> offsets_;  // A block has none until it is placed.
  std::vector<const ByteRanges*> lists_;         // Scratch of LowestOffset(), kept to save allocations.
};

}  // namespace onnxcc
