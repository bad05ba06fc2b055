// Several memories, each with an arena of its own.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "memory/planner.h"

namespace onnxcc {

struct Pool {
  std::string name;
  int64_t bytes = INT64_MAX;
  double access_time = 1;  // In any unit.
};

struct PoolPlan {
  std::vector<int> pools;        // Of each block.
  std::vector<ArenaPlan> plans;  // Of each pool, for the blocks that `InPool` leaves.
  int64_t overflow = 0;          // The bytes by which the slowest pool is too small.
};

// The faster pools take the blocks with the most `heat`, accesses per byte, that they have room for. Blocks
// in different pools cannot share bytes, so where that would overflow or take more than `max_bytes` in all,
// fewer pools are used. A further pool therefore never makes a plan fail.
PoolPlan PlanPools(const std::vector<Block>& blocks, const std::vector<double>& heat,
                   const std::vector<Pool>& pools, int64_t max_bytes = INT64_MAX);

// The same list, in which the blocks of other pools are empty.
std::vector<Block> InPool(std::vector<Block> blocks, const std::vector<int>& pools, int pool);

}  // namespace onnxcc
