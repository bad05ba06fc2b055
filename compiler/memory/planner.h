// The arena planner gives each block of memory an offset in one arena, so that blocks which are live at the
// same time share no bytes and the arena is small. Time is counted in steps, which are the kernels in the
// order in which they run. Here `c` reuses the bytes of `a`, and the arena takes 12 bytes instead of 20:
//
//   a: 8 bytes in steps 0..1  ->  offset 0
//   b: 4 bytes in steps 1..2  ->  offset 8
//   c: 8 bytes in steps 2..3  ->  offset 0
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxcc {

struct Block {
  // A kernel may write its output over the part of an input that it has finished reading. So this block may
  // share bytes with `block`, if that one dies in the step in which this one is born, and if this one starts
  // at least `lead` bytes below it. With a lead of 0 the kernel works in place.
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
  int64_t lower_bound = 0;  // No plan of these blocks is smaller. See demand.h.
};

// Returns the smallest plan that it finds. Equal blocks give an equal plan on every machine.
ArenaPlan PlanArena(const std::vector<Block>& blocks);

// Describes the first block that collides, is misaligned or lies outside the arena, or returns nothing if the
// plan is valid. It shares no code with the planner.
std::optional<std::string> CheckPlan(const std::vector<Block>& blocks, const ArenaPlan& plan);

}  // namespace onnxcc
