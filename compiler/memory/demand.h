// What a set of blocks needs of any plan.
#pragma once

#include <cstdint>
#include <vector>

#include "memory/planner.h"

namespace onnxcc {

// An overlap that can save bytes: `output` may lie over `input`, starting `lead` or more below it.
struct Link {
  int output;
  int input;
  int64_t lead;
  int64_t bytes_without;  // What the step needs at least if these two do not share bytes.
};

struct Demand {
  std::vector<Link> links;          // Those of later steps first.
  std::vector<int64_t> step_bytes;  // What each step needs at least.
  int64_t lower_bound = 0;
};

Demand DemandOf(const std::vector<Block>& blocks);

}  // namespace onnxcc
