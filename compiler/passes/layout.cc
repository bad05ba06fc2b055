// A layout is an order of a tensor's axes. A contraction with weights wants its output channels innermost,
// and so does the sampling of an image. Every other formula follows the order in which its main operand is
// stored. Each node is rebuilt in its order and followed by a transpose back, which its readers inline:
//
//   %a: f32[8, 32, 32] = reduce sum ...               %a: f32[32, 32, 8] = reduce sum ...
//   %p: f32[8, 16, 16] = reduce max %a[i0, ...]  ->   %p: f32[16, 16, 8] = reduce max %a[..., i2]
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/input_axes.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// With fewer channels, vectors are better filled along another axis.
constexpr int64_t kFewestChannels = 4;

void MoveLast(Ints& order, int64_t axis) {
  std::erase(order, axis);
  order.push_back(axis);
}

// Nothing, if there are fewer channels than `fewest`.
std::optional<Ints> ChannelsLast(const Factors& factors, const Shape& shape, int64_t fewest) {
  const Indices axes = Axes(shape);
  // The largest axis that only the weights use is the channel. One that the data uses too is the group.
  std::optional<int64_t> channel;
  std::optional<int64_t> group;
  for (int64_t k = 0; k < std::ssize(axes); ++k) {
    std::optional<int64_t>& best = Uses(factors.data, axes[k]) ? group : channel;
    if (Uses(factors.weight, axes[k]) && (!best || Proven(shape[k] > shape[*best]))) best = k;
  }
  Ints order = Iota(0, std::ssize(shape));
  Expr channels = 1;
  for (const std::optional<int64_t>& axis : {group, channel}) {
    if (!axis) continue;
    MoveLast(order, *axis);
    channels = channels * shape[*axis];
  }
  return Proven(channels >= fewest) ? std::optional(order) : std::nullopt;
}

// Whether a table gives its positions, as it does for the taps of a resizing filter.
bool IsGathered(const Expr& data) { return data.Is(Op::kLoad) && PositionOf(data).Contains(Op::kLoad); }

// The order in which the formula walks through its largest operand that is no weight.
Ints FollowOperand(const ComputeOp& op, const Shape& shape) {
  const Indices axes = Axes(shape);
  Expr main;
  const auto size = [&](const Expr& load) { return Product(ExtentsOf(AxesUsed(load, axes))).range().max; };
  for (const Expr& load : LoadsOf(op)) {
    if (!IsFixed(load.tensor()) && (!main.defined() || size(load) > size(main))) main = load;
  }
  Ints order = Iota(0, std::ssize(shape));
  if (!main.defined()) return order;
  // The axes that the operand uses trade places among themselves.
  Ints places = order;
  std::erase_if(places, [&](int64_t k) { return !Uses(main, axes[k]); });
  Ints sorted = places;
  // They are sorted by the last index in which each occurs, and within one index by falling stride.
  std::ranges::stable_sort(sorted, {}, [&](int64_t k) {
    int64_t dim = std::ssize(main.operands()) - 1;
    while (!Uses(main.operand(dim), axes[k])) --dim;
    return std::pair(dim, -std::abs(Coefficient(main.operand(dim), axes[k]).value_or(1).range().max));
  });
  for (size_t k = 0; k < places.size(); ++k) order[places[k]] = sorted[k];
  return order;
}

// An axis that only weights use is a channel, although nothing is summed, as in a 1x1 convolution of a grey
// image.
void MoveBroadcastAxesLast(Ints& order, const ComputeOp& op, const Shape& shape) {
  const Indices axes = Axes(shape);
  for (const int64_t k : Ints(order)) {
    bool in_weights = false;
    bool in_data = false;
    for (const Expr& load : LoadsOf(op)) {
      if (axes[k].Is(Op::kAxis) && Uses(load, axes[k]))
        (IsFixed(load.tensor()) ? in_weights : in_data) = true;
    }
    if (in_weights && !in_data) MoveLast(order, k);
  }
}

class LayoutChooser {
 public:
  // An image that arrives by rows must go on by rows, so they come first however few the channels are.
  explicit LayoutChooser(const Graph& graph) : rows_first_(ArrivesByRows(graph)) {}

  std::optional<Values> Visit(const Node& node) {
    if (const auto* op = node.As<ComputeOp>())
      return Values{Reorder(node, MapFormula(*op, [&](const Expr& e) { return SeeThrough(e); }))};
    if (const auto* op = node.As<ConcatOp>()) return ReorderConcat(node, op->axis);
    return std::nullopt;
  }

 private:
  Expr SeeThrough(const Expr& e) const {
    return InlineLoadsOf(e, [&](Value tensor) { return orders_.contains(tensor); });
  }

  Value TransposeBack(Value stored, const Ints& order) {
    const OriginScope unnamed({});
    const Value back = Compute(Permuted(stored.shape(), Inverse(order)),
                               [&](const Indices& i) { return stored(Permuted(i, order)); });
    orders_[back] = order;
    return back;
  }

  Value Reorder(const Node& node, const ComputeOp& op) {
    const Shape& shape = node.value().shape();
    const auto factors = FactorsOf(op);
    Ints order = Iota(0, std::ssize(shape));
    if (const std::optional<int64_t> channels = SampledChannels(op, shape)) {
      MoveLast(order, *channels);
    } else if (!factors || IsGathered(factors->data)) {
      order = FollowOperand(op, shape);
      if (rows_first_) MoveBroadcastAxesLast(order, op, shape);
    } else if (IsFixedFormula(factors->weight) || op.window.size() > 1) {
      // With computed weights, only a convolution has channels.
      order = ChannelsLast(*factors, shape, rows_first_ ? 1 : kFewestChannels).value_or(order);
    }
    if (std::ranges::is_sorted(order)) return Compute(shape, op);
    const Shape stored = Permuted(shape, order);
    const auto renumber = [&](const Expr& e) {
      return Substitute(e, Permuted(Axes(shape), order), Axes(stored));
    };
    return TransposeBack(Compute(stored, MapFormula(op, renumber)), order);
  }

  // A Concat takes the order of its largest part that has been reordered.
  std::optional<Values> ReorderConcat(const Node& node, int axis) {
    if (IsAppend(node)) return std::nullopt;  // What is there already stays where it is.
    Value largest;
    for (Value part : node.inputs) {
      if (orders_.contains(part) && (!largest.defined() || CapacityBytes(part) > CapacityBytes(largest)))
        largest = part;
    }
    if (!largest.defined()) return std::nullopt;
    const Ints order = orders_.at(largest);
    Values parts;
    for (Value part : node.inputs) {
      const auto element = [&](const Indices& i) { return SeeThrough(part(Permuted(i, Inverse(order)))); };
      parts.push_back(Compute(Permuted(part.shape(), order), element));
    }
    return Values{TransposeBack(Concat(parts, Inverse(order)[axis]), order)};
  }

  bool rows_first_;
  absl::flat_hash_map<Value, Ints> orders_;  // For each transpose back, the order of the tensor behind it.
};

}  // namespace

Graph ChooseLayouts(const Graph& graph) {
  LayoutChooser chooser(graph);
  return Rewrite(graph, [&](const Node& node, const Node&) { return chooser.Visit(node); });
}

}  // namespace onnxcc
