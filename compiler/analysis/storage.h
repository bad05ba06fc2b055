// Which tensors of one graph share memory, and when it is in use: a model of what lowering will do, for
// those who must choose before it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <vector>

#include "ir/graph.h"

namespace onnxcc {

struct Storage {
  struct Piece {
    int64_t bytes = 0;  // None, if it is outside the arena.
    int first = 0;      // Positions of nodes: -1 for a parameter, and their number for a result.
    int last = 0;
  };

  // Reshapes, and slices of what the caller holds, share a piece with their input. The parts of a Concat
  // share one with the whole.
  Storage(const Graph& graph, bool ports_in_arena);

  const Piece& PieceOf(Value value) const { return pieces[piece_of.at(value)]; }

  std::vector<Piece> pieces;
  absl::flat_hash_map<Value, int> piece_of;
  std::vector<std::vector<int>> touched;  // By each node, without repeats.
};

// If the node copies one run of its only input, the element at which that starts. Otherwise undefined.
Expr SliceStart(const Node& node);
// Whether a Compute may write each element over the same element of `input`.
bool CanOverwrite(const Node& compute, Value input);
// A view has the element type of its inputs. So of the tensors `chosen` for another type, this drops all that
// views join to one that is not.
void KeepViewsWhole(const Graph& graph, absl::flat_hash_set<Value>& chosen);

}  // namespace onnxcc
