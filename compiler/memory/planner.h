// The arena planner: sizes and lifetimes in, offsets out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxcc {

struct Block {
  // Lets a block share bytes with one whose last step is its own first, provided that it starts at least
  // `lead` bytes below it: a kernel's output over the input that it has finished reading.
  struct Overlap {
    int block;
    int64_t lead;
  };

  int64_t bytes = 0;
  int64_t alignment = 1;
  int first = 0;  // The steps in which it is live, both included.
  int last = 0;
  std::vector<Overlap> overlaps;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int64_t lower_bound = 0;  // What the fullest step needs, or a chain of overlaps whose leads add up.
};

// Deterministic. Tries several greedy orders, then seeded hill climbing, and stops at the lower bound.
ArenaPlan PlanArena(const std::vector<Block>& blocks);

// Describes the first violation, if any. Shares no code with the planner.
std::optional<std::string> CheckPlan(const std::vector<Block>& blocks, const ArenaPlan& plan);

}  // namespace onnxcc
