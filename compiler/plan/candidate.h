// The planner's steps, in their order, for one set of limits. plan/planner.cc decides which limits to try.
//
//   Prepare   Winograd, blocking, tiles and packing, the order of the nodes, the groups that pay in any case
//   Place     steps, buffers and offsets
//   Finish    the same as Place, and then staging and verification
#pragma once

#include "passes/preparation.h"
#include "plan/builder.h"
#include "plan/group_costs.h"
#include "plan/groups.h"
#include "plan/placement.h"
#include "plan/planner.h"

namespace onnxcc {

// The choices from which a plan follows.
struct PlanCandidate {
  Phases graphs;
  Tilings tilings;
  KernelPolicy policy;
  Groups groups;
};

class CandidatePlanner {
 public:
  CandidatePlanner(const Target& target, const PlanOptions& options, const PassRunner& runner);

  bool MayGroup() const { return runner_.Enabled("chains", 2); }
  // A search for groups needs these two. The costs refer to the candidate.
  GroupCosts CostsOf(const PlanCandidate& candidate) const;
  Boundary BoundaryOfRun(const PlanCandidate& candidate) const;

  // If the graph is moved in, each weight is freed once it has been packed.
  PlanCandidate Prepare(Graph graph, TilingLimits limits) const;
  // The plan has its exact sizes, but is not checked.
  ModelPlan Place(const PlanCandidate& candidate) const { return PlaceWith(candidate, placement_); }
  // Staged weights may fill gaps in the arena in any case, but do not make it grow beyond `max_staged_arena`.
  ModelPlan Finish(const PlanCandidate& candidate, int64_t max_staged_arena) const;

 private:
  ModelPlan PlaceWith(const PlanCandidate& candidate, const PlacementOptions& placement) const;
  void StageWithinBudgets(ModelPlan& plan, int64_t max_staged_arena) const;

  const Target& target_;
  const PlanOptions& options_;
  const PassRunner& runner_;
  PlacementOptions placement_;
  int64_t max_ram_;
};

// Searches count live bytes, and do not see the gaps between buffers. So one whose plan turns out too large
// asks again for less, up to this many times in all.
inline constexpr int kMostAttempts = 4;
// What to ask for after an attempt, counted from 0, that was `excess` bytes too large.
int64_t LoweredRequest(int64_t asked, int64_t excess, int attempt);

}  // namespace onnxcc
