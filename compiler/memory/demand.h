// A lower bound on the size of the arena, which tells the planner when to stop searching.
//
// Each step needs the bytes of its live blocks, less what overlaps can save. Where consecutive steps fit only
// by overlapping, each output must start below its input, so the leads add up: if `c` lies over `b` and `b`
// over `a`, each with a lead of 16, then `a` cannot start below offset 32. Bisection finds the least size
// that passes both tests.
#pragma once

#include <cstdint>
#include <vector>

#include "memory/planner.h"

namespace onnxcc {

// A Block::Overlap that can save bytes: `output` may lie over `input`, starting `lead` or more below it.
struct Link {
  int output;
  int input;
  int64_t lead;
  int64_t bytes_without;  // The least that the step needs if these two share no bytes.
};

struct Demand {
  std::vector<Link> links;          // Those of later steps first.
  std::vector<int64_t> step_bytes;  // What each step needs at least.
  int64_t lower_bound = 0;
};

Demand DemandOf(const std::vector<Block>& blocks);

}  // namespace onnxcc
