// The step of a Plan that runs a group over independent rows.
#pragma once

#include <functional>

#include "plan/builder.h"
#include "plan/tile_group.h"

namespace onnxcc {

// `view_of` gives the places of the group's inputs and of its result.
TileStep TileStepOf(const TileGroup& group, PlanBuilder& builder, const std::function<View(Value)>& view_of);

}  // namespace onnxcc
