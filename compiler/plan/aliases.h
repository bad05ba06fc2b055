// The alias analysis: which tensors of one graph share memory, and when that memory is in use. The search for
// an order, the search for groups and the placement of buffers all ask here, so they agree.
//
//   %a = exp(%x)   %b = tanh(%x)   %j = concat(%a, %b)   %r = reshape(%j)   %y = abs(%r)
//
// has one storage for %a, %b, %j and %r, which %y may overwrite.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <vector>

#include "ir/plan.h"

namespace onnxcc {

// How the parameters and results of a graph lie in the memory around it.
struct Boundary {
  struct Place {
    Exprs strides;
    // The place is working memory: it counts towards the arena, and a parameter there may be overwritten.
    bool owned = false;
  };

  std::vector<Place> parameters;
  std::vector<Place> results;  // Empty if the results may stay wherever they are, as in the body of a loop.
};

// Every port is dense. With `in_arena` it is also owned, unless it is a prepared weight or arrives by rows.
Boundary DenseBoundary(const Graph& graph, bool in_arena);

// Whether a Compute or an Update can write its result over this input.
bool WorksInPlace(const Node& node, Value input);

// A position counts the nodes of the graph. The parameters are there at this one already.
inline constexpr int kBeforeFirstNode = -1;

// Memory that one or more tensors lie in.
struct Storage {
  enum Kind : uint8_t { kParameter, kResult, kTemporary, kWeights };

  Kind kind;
  Value tensor;  // The one that fills it.
  bool owned;    // As in Boundary::Place. Every temporary is.
  // The positions of the first and last nodes that use it. A result is needed until the position after the
  // last node.
  int first = INT32_MAX;
  int last = kBeforeFirstNode;

  int64_t ArenaBytes() const { return owned ? CapacityBytes(tensor) : 0; }
};

struct AliasOptions {
  bool reuse = true;  // Without it, no slice is a view and nothing is overwritten.
  // The nodes that run in groups, which are never views. Until the groups are chosen, any slice of working
  // memory may join one, and so counts as a copy.
  std::optional<absl::flat_hash_set<const Node*>> grouped;
};

class Aliases {
 public:
  Aliases(const Graph& graph, const Boundary& boundary, AliasOptions options = {});

  // The parameters come first, then the results that have a place.
  const std::vector<Storage>& storages() const { return storages_; }
  // Its `buffer` is the number of a storage.
  const View& ViewOf(Value value) const { return views_.at(value); }
  const Storage& StorageOf(Value value) const { return storages_[ViewOf(value).buffer]; }

  // Whether a Compute only names a run of its input, and so needs no kernel.
  bool IsSliceView(const Node& node) const;
  // Whether `value` is all there is in its storage.
  bool FillsStorage(Value value) const;
  // Whether `value` was given a temporary storage of its own, rather than a place in something else.
  bool HasOwnStorage(Value value) const;
  // Whether `value` fills working memory that nothing needs after `position`, and that no other of `operands`
  // uses.
  bool DiesAt(int position, Value value, const Values& operands) const;
  // The input whose storage the result of the Compute or Update at `position` can take over.
  std::optional<Value> OverwrittenAt(int position) const;

 private:
  // Where a tensor should be computed, so that it need not be copied there.
  struct Destination {
    View view;
    bool exclusive = false;  // The place will be overwritten, so the tensor can have no other reader.
  };

  int LastUse(Value value) const;
  View NewStorage(Storage::Kind kind, Value tensor, const Boundary::Place& place);
  View NewTemporary(Value tensor);
  void Offer(Value value, const Destination& destination);
  void PassDestinationBack(const Node& node);
  std::optional<View> AsSlice(const Node& node) const;
  View Place(const Node& node, Value result);
  void Define(Value value, const View& view, int position);

  const Graph& graph_;
  AliasOptions options_;
  Exprs inner_sizes_;  // The run-time sizes that the graph itself defines.
  absl::flat_hash_map<Value, int> uses_;
  absl::flat_hash_map<Value, int> last_use_;
  absl::flat_hash_map<Value, Destination> destinations_;
  absl::flat_hash_map<Value, View> views_;
  std::vector<Storage> storages_;
};

}  // namespace onnxcc
