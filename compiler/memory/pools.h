// Plans blocks across several memories of different speeds, such as a small tightly coupled one and a large
// external one. Each pool gets an arena of its own. All blocks start in the fastest pool. It keeps those that
// it has room for, the most accessed first, and the others spill to the next pool.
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
  std::vector<int> pools;        // The pool of each block.
  std::vector<ArenaPlan> plans;  // The plan of each pool, for the blocks as InPool() lists them.
  int64_t overflow = 0;          // The bytes by which the slowest pool is too small.
};

// The faster pools take the blocks with the most `heat`, accesses per byte, that they have room for. Blocks
// in different pools cannot share bytes, so where that would overflow or take more than `max_bytes` in all,
// fewer pools are used. A further pool therefore never makes a plan fail.
PoolPlan PlanPools(const std::vector<Block>& blocks, const std::vector<double>& heat,
                   const std::vector<Pool>& pools, int64_t max_bytes = INT64_MAX);

// Empties the blocks that `pools` assigns to another pool than `pool`, so that all keep their numbers.
std::vector<Block> InPool(std::vector<Block> blocks, const std::vector<int>& pools, int pool);

}  // namespace onnxcc
