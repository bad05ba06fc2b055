// What a formula cannot decide from its own node, because it depends on how later nodes use the result. The
// formula throws the question, the importer looks ahead and records an answer, and the node is built again.
// The run checks every answer, so a wrong one gives an error code and never a wrong result.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "ir/expr.h"

namespace onnxcc {

// The rank of a result depends on `condition`, which only the run knows.
struct OpenRank {
  Expr condition;
};

// The data decides the dimension `size`, and nothing so far bounds it.
struct OpenBound {
  Expr size;
};

struct Assumptions {
  // The value to assume for a condition, or nothing if neither can be preferred. May throw OpenRank.
  std::optional<bool> Case(const Expr& condition) const {
    if (!cases.contains(condition)) throw OpenRank{condition};
    return cases.at(condition);
  }

  // The bound that later nodes put on a size, if they do. May throw OpenBound.
  std::optional<int64_t> Bound(const Expr& size) const {
    if (bounds.contains(size) && (bounds.at(size) || !trial_bound)) return bounds.at(size);
    if (!trial_bound) throw OpenBound{size};
    return trial_bound;
  }

  absl::flat_hash_map<Expr, std::optional<bool>> cases;
  absl::flat_hash_map<Expr, std::optional<int64_t>> bounds;
  std::optional<int64_t> trial_bound;  // Stands in for every open bound while the importer looks ahead.
};

}  // namespace onnxcc
