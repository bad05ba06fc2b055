// From a graph and the choices made for it to the steps and buffers of a Plan.
#pragma once

#include "ir/model.h"
#include "plan/aliases.h"
#include "plan/builder.h"
#include "plan/groups.h"

namespace onnxcc {

struct PlacementOptions {
  bool io_in_arena = false;
  bool reuse = true;  // See AliasOptions.
  std::vector<Feedback> states;
  // Plays each chain through on a model of memory. That is slow, so the candidates of a search go without.
  bool check_chains = false;
};

// The boundary of a whole model.
Boundary BoundaryOf(const Graph& graph, const PlacementOptions& options);

// The buffers have no offsets yet. See plan/arena.h.
Plan PlaceTensors(const Graph& graph, const Groups& groups, PlanBuilder& builder,
                  const PlacementOptions& options);

}  // namespace onnxcc
