// Groups: consecutive nodes that run under shared loops, so that the tensors between them never exist whole.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "plan/chain_stage.h"
#include "plan/tile_group.h"

namespace onnxcc {

// Nodes that run depth-first, a band of rows each. This is the group for windows that slide over rows.
struct ChainGroup {
  std::vector<ChainStage> stages;
  RowPacking packing = RowPacking::kTight;
};

using Group = std::variant<ChainGroup, TileGroup>;

struct Groups {
  std::map<const Node*, Group> by_first_node;
  // For a node whose result is stored whole although it is large, why it is in no group.
  std::map<const Node*, std::string> declined;
};

}  // namespace onnxcc
