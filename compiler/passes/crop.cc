// Bounds inference: each formula is computed only over the box of positions that its readers reach. The boxes
// are found from the last node to the first, from the ranges of the indices. Where a classifier takes the
// last step of a causal network, the steps that see the padding go, which is what lets such a model be
// streamed:
//
//   %a: f32[100] = ... %x[i0 - 2] ...                 %a: f32[3] = ... %x[i0 + 95] ...
//   %y: f32[] = reduce sum [3] %a[i0 + 97]    ->      %y: f32[] = reduce sum [3] %a[i0]
//
// The bounds are numbers, so only fixed shapes are cropped. positions.cc handles a symbolic position.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// The positions of a tensor that are read: an interval along each axis.
class Box {
 public:
  explicit Box(Value tensor) : limits_(Capacities(tensor.shape())) {}

  void IncludeAll() {
    sides_.clear();
    for (const int64_t limit : limits_) sides_.push_back({0, limit - 1});
  }

  void Include(const Indices& indices) {
    sides_.resize(limits_.size(), {INT64_MAX, INT64_MIN});
    for (size_t k = 0; k < sides_.size(); ++k) {
      const auto inside = [&](int64_t position) { return std::clamp<int64_t>(position, 0, limits_[k] - 1); };
      sides_[k] = {std::min(sides_[k].min, inside(indices[k].range().min)),
                   std::max(sides_[k].max, inside(indices[k].range().max))};
    }
  }

  Shape shape() const {
    Shape extents;
    for (const auto& [first, last] : sides_) extents.emplace_back(last - first + 1);
    return extents;
  }

  // These convert between positions in the box and those in the whole tensor.
  Indices InWhole(Indices in_box) const {
    for (size_t k = 0; k < sides_.size(); ++k) in_box[k] = in_box[k] + sides_[k].min;
    return in_box;
  }
  Indices InBox(Indices in_whole) const {
    for (size_t k = 0; k < sides_.size(); ++k) in_whole[k] = in_whole[k] - sides_[k].min;
    return in_whole;
  }

  // The formula of `node` over this box.
  ComputeOp FormulaOf(const Node& node) const {
    return MapFormula(*node.As<ComputeOp>(), [&](const Expr& e) {
      return Substitute(e, Axes(node.value().shape()), InWhole(Axes(shape())));
    });
  }

 private:
  Ints limits_;
  std::vector<Interval> sides_;
};

bool CanCrop(Value tensor) {
  return tensor.node->As<ComputeOp>() && StaticDims(tensor.shape()) && CapacityBytes(tensor) > 0;
}

absl::flat_hash_map<Value, Box> BoxesThatAreRead(const Graph& graph) {
  absl::flat_hash_map<Value, Box> boxes;
  const auto box_of = [&](Value tensor) -> Box& { return boxes.try_emplace(tensor, tensor).first->second; };
  const auto read_whole = [&](const Values& tensors) {
    for (const Value tensor : tensors) {
      if (CanCrop(tensor)) box_of(tensor).IncludeAll();
    }
  };
  read_whole(graph.results);
  for (size_t k = graph.nodes.size(); k-- > 0;) {
    const Node& node = *graph.nodes[k];
    if (!node.As<ComputeOp>() || !CanCrop(node.value())) {
      read_whole(node.inputs);
    } else if (boxes.contains(node.value())) {
      for (const Expr& load : LoadsOf(boxes.at(node.value()).FormulaOf(node))) {
        if (CanCrop(load.tensor())) box_of(load.tensor()).Include(load.operands());
      }
    }
  }
  return boxes;
}

}  // namespace

Graph CropToWhatIsRead(const Graph& graph) {
  const absl::flat_hash_map<Value, Box> boxes = BoxesThatAreRead(graph);
  // The cropped tensor behind each stand-in (see ir/rewrite.h).
  absl::flat_hash_map<Value, std::pair<Value, const Box*>> behind;
  const auto look_through = [&](const Expr& load) {
    if (!behind.contains(load.tensor())) return load;
    const auto [cropped, box] = behind.at(load.tensor());
    return cropped(box->InBox(load.operands()));
  };
  return Rewrite(graph, [&](const Node& node, const Node& original) -> std::optional<Values> {
    if (!node.As<ComputeOp>() || !boxes.contains(original.value())) return std::nullopt;
    const Box& box = boxes.at(original.value());
    const ComputeOp op =
        MapFormula(box.FormulaOf(node), [&](const Expr& e) { return MapEachLoad(e, look_through); });
    const Value cropped = Compute(box.shape(), op);
    if (cropped.shape() == node.value().shape()) return Values{cropped};
    const Value whole =
        Compute(node.value().shape(), [&](const Indices& i) { return cropped(box.InBox(i)); });
    behind[whole] = {cropped, &box};
    return Values{whole};
  });
}

}  // namespace onnxcc
