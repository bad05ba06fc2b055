// Training often leaves channels that never vary, or whose weights in the next layer are all zero.
//
// Axes that index one another one to one form a group: the output channels of a convolution, those of the
// depthwise layer and the pool after it, and the input channels of the next. A group that is used in no other
// way can be seen only through sums over it. A channel goes if what it adds to each of these sums is known;
// that joins the bias. Each removal can expose more, so the pass repeats.
//
//   y = relu(a) * 2 + relu(b) * 0 + 3 * 4      becomes      y = relu(a) * 2 + 12,      and b is not computed
//
// Integer results keep every bit. Float ones assume that what a zero weight multiplies is finite.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "analysis/axis_groups.h"
#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int kMostRounds = 16;

// The channels along an axis whose elements are all one literal, each with that literal.
using Uniform = std::map<int64_t, Expr>;

Uniform ZeroSlices(const Tensor& tensor, int axis) {
  const int64_t count = tensor.dims()[axis];
  const int64_t inner = ElementCount({tensor.dims().begin() + axis + 1, tensor.dims().end()});
  const auto is_zero = [&](int64_t channel) {
    for (int64_t start = channel * inner; start < tensor.size(); start += count * inner) {
      for (int64_t k = start; k < start + inner; ++k) {
        if (tensor.Double(k) != 0) return false;
      }
    }
    return true;
  };
  Uniform zeros;
  for (int64_t channel = 0; channel < count; ++channel) {
    if (is_zero(channel)) zeros[channel] = Const(tensor.dtype(), 0);
  }
  return zeros;
}

// Constant propagation, channel by channel.
class UniformChannels {
 public:
  // Finds the uniform channels of each tensor, from the first to the last.
  UniformChannels(const Graph& graph, const AxisGroups& groups) {
    ForEachGraph(graph, [&](const Graph& region) {
      for (const auto& node : region.nodes) {
        for (int axis = 0; node->types.size() == 1 && axis < node->value().rank(); ++axis) {
          if (groups.IsFree({node.get(), axis})) uniform_[{node.get(), axis}] = Find(*node, axis);
        }
      }
    });
  }

  // What each channel adds to a sum over `axis`, where that is a constant formula that no padding changes.
  std::map<int64_t, Expr> KnownTerms(const NodeAxis& axis) {
    const ComputeOp& op = *axis.first->As<ComputeOp>();
    const Expr& term = op.term;
    const Expr position = AllAxes(*axis.first)[axis.second];
    std::map<int64_t, Expr> terms;
    for (const int64_t channel : Candidates(Collect(term, Op::kLoad), position)) {
      const Expr known = TermAt(term, position, channel);
      if (known.AsDouble() != 0 && !StaticDims(op.window)) continue;
      if (IsConstantFormula(known) && !known.Contains(Op::kSelect)) terms[channel] = known;
    }
    return terms;
  }

 private:
  Uniform Find(const Node& node, int axis) {
    if (node.As<ReshapeOp>()) return Along(node.inputs[0], ReshapedAxis(node, axis).value_or(0));
    const ComputeOp& op = *node.As<ComputeOp>();
    const Expr position = AllAxes(node)[axis];
    Uniform uniform;
    for (const int64_t channel :
         Candidates(Collect(op.term.defined() ? op.term : op.result, Op::kLoad), position)) {
      Expr value = At(op.result, position, channel);
      if (op.term.defined()) {
        const Expr total = Reduced(node, TermAt(op.term, position, channel));
        if (total.defined()) value = Substitute(value, {Accumulator(op.term.dtype())}, {total});
      }
      if (value.Is(Op::kConst)) uniform[channel] = value;
    }
    return uniform;
  }

  // The reduction of `term` as a literal, if it is one.
  static Expr Reduced(const Node& node, const Expr& term) {
    const ComputeOp& op = *node.As<ComputeOp>();
    if (op.reducer == Reducer::kProduct || !StaticDims(op.window)) return {};
    if (term.Is(Op::kConst) && (op.reducer != Reducer::kSum || term.AsDouble() == 0)) return term;
    const bool varies = !AxesUsed(term, Axes(node.value().shape())).empty();
    if (op.reducer != Reducer::kSum || varies || !IsConstantFormula(term)) return {};
    const Grid point(Exprs{});
    return point.Table(point.Evaluate(term, WindowAxes(node)));
  }

  // The uniform channels of `x`. Of a constant, only the zero ones are sought.
  const Uniform& Along(Value x, int axis) {
    const auto [found, is_new] = uniform_.try_emplace({x.node, axis});
    if (is_new && ConstantOf(x)) found->second = ZeroSlices(*ConstantOf(x), axis);
    return found->second;
  }

  // The channels at which one of the loads is known.
  std::set<int64_t> Candidates(const Exprs& loads, const Expr& position) {
    std::set<int64_t> channels;
    for (const Expr& load : loads) {
      for (int k = 0; k < load.tensor().rank(); ++k) {
        if (load.operand(k) != position) continue;
        for (const auto& [channel, value] : Along(load.tensor(), k)) channels.insert(channel);
      }
    }
    return channels;
  }

  // `formula` at one channel, with what is known of it.
  Expr At(const Expr& formula, const Expr& position, int64_t channel) {
    const Expr known = Transform(formula, [&](const Expr& e) {
      for (int k = 0; e.Is(Op::kLoad) && k < e.tensor().rank(); ++k) {
        if (e.operand(k) != position || !Along(e.tensor(), k).contains(channel)) continue;
        const Expr value = Along(e.tensor(), k).at(channel);
        return Select(InBounds(e.operands(), e.tensor().shape()), value, Const(e.dtype(), 0));
      }
      return e;
    });
    return WithoutRepeatedGuards(Substitute(known, {position}, {channel}));
  }

  Expr TermAt(const Expr& term, const Expr& position, int64_t channel) {
    const Expr known = At(term, position, channel);
    const bool vanishes =
        known.Is(Op::kMul) && (known.operand(0).AsDouble() == 0 || known.operand(1).AsDouble() == 0);
    return vanishes ? Const(term.dtype(), 0) : known;
  }

  absl::flat_hash_map<NodeAxis, Uniform> uniform_;
};

struct ChannelChoice {
  absl::flat_hash_map<NodeAxis, Ints> kept;  // The channels that stay, for each axis that loses some.
  // For the axis of a sum, the terms other than zero that go with its dead channels.
  absl::flat_hash_map<NodeAxis, Exprs> known_terms;
};

// A sum over the channels of a group, with what the known ones add to it.
struct ChannelSum {
  NodeAxis axis;
  std::map<int64_t, Expr> known_terms;
};

using NodeSet = absl::flat_hash_set<const Node*>;

// The channels whose terms are known in every sum over the group. Those sums are appended to `sums`. A sum
// can lose terms along only one axis in a round, so no channel is dead if one is `shortened` already.
Ints DeadChannelsOf(const std::vector<NodeAxis>& group, UniformChannels& uniform, const NodeSet& shortened,
                    std::vector<ChannelSum>& sums) {
  Ints dead;
  NodeSet seen;
  for (const NodeAxis& axis : group) {
    const auto& [node, number] = axis;
    if (number < node->value().rank()) continue;
    if (shortened.contains(node) || !seen.insert(node).second) return {};
    sums.push_back({axis, uniform.KnownTerms(axis)});
    const std::map<int64_t, Expr>& terms = sums.back().known_terms;
    if (sums.size() == 1) {
      for (const auto& [channel, term] : terms) dead.push_back(channel);
    }
    std::erase_if(dead, [&](int64_t channel) { return !terms.contains(channel); });
    if (dead.empty()) return {};
  }
  return dead;
}

ChannelChoice ChooseChannels(const Graph& graph, int multiple) {
  const AxisGroups groups(graph);
  UniformChannels uniform(graph, groups);
  ChannelChoice choice;
  NodeSet shortened;
  for (const std::vector<NodeAxis>& group : groups.FreeGroups()) {
    std::vector<ChannelSum> sums;
    Ints dead = DeadChannelsOf(group, uniform, shortened, sums);
    const int64_t count = ExtentOf(group[0]).payload();
    const int64_t staying = RoundUp(std::max<int64_t>(count - std::ssize(dead), 1), multiple);
    dead.resize(std::max<int64_t>(count - staying, 0));
    if (dead.empty()) continue;
    Ints kept;
    std::ranges::set_difference(Iota(0, count), dead, std::back_inserter(kept));
    for (const NodeAxis& axis : group) choice.kept[axis] = kept;
    for (const auto& [axis, terms] : sums) {
      shortened.insert(axis.first);
      for (const int64_t channel : dead) {
        if (terms.at(channel).AsDouble() != 0) choice.known_terms[axis].push_back(terms.at(channel));
      }
    }
  }
  return choice;
}

// A balanced tree of additions, so that recursion over it stays shallow.
Expr Total(std::span<const Expr> terms) {
  return terms.size() == 1 ? terms[0]
                           : Total(terms.first(terms.size() / 2)) + Total(terms.subspan(terms.size() / 2));
}

// `result` with `extra` added to its accumulator, through the bias if it has one.
Expr WithExtra(const Expr& result, const Expr& extra) {
  const Expr sum = Accumulator(extra.dtype());
  const Expr biased = BiasedSum(result, IsConstantFormula);
  return biased.defined() ? Substitute(result, {biased}, {sum + Compacted(biased.operand(1) + extra)})
                          : Substitute(result, {sum}, {sum + extra});
}

class ChannelRemover {
 public:
  explicit ChannelRemover(ChannelChoice choice) : choice_(std::move(choice)) {}

  // A narrowed tensor gets a stand-in of its old shape (see ir/rewrite.h). All its readers are narrowed too
  // and read past it, so its elements do not matter.
  std::optional<Values> operator()(const Node& node, const Node& original) {
    if (!node.As<ComputeOp>() && !node.As<ReshapeOp>()) return std::nullopt;
    const Value old = node.value();
    const Shape before =
        node.As<ComputeOp>() ? Joined(old.shape(), node.As<ComputeOp>()->window) : old.shape();
    Shape after = before;
    for (int axis = 0; axis < std::ssize(after); ++axis) {
      if (choice_.kept.contains({&original, axis})) after[axis] = choice_.kept.at({&original, axis}).size();
    }
    if (after == before) return std::nullopt;
    const Value value = node.As<ReshapeOp>() ? Reshape(narrowed_.at(node.inputs[0]), after)
                                             : NarrowFormula(node, original, after);
    if (value.shape() == old.shape()) return Values{value};
    const Value stand_in = Compute(old.shape(), ComputeOp{Const(old.dtype(), 0)});
    narrowed_[stand_in] = value;
    return Values{stand_in};
  }

 private:
  Value NarrowFormula(const Node& node, const Node& original, const Shape& domain) const {
    ComputeOp op = *node.As<ComputeOp>();
    const int rank = node.value().rank();
    const Indices axes = AllAxes(node);
    for (int axis = rank; axis < std::ssize(axes); ++axis) {
      const auto terms = choice_.known_terms.find({&original, axis});
      if (terms == choice_.known_terms.end()) continue;
      const Expr total = Total(terms->second);
      const Grid grid(AxesUsed(total, Part(axes, 0, rank)));
      op.result =
          WithExtra(op.result, grid.Table(grid.Evaluate(total, Without(WindowAxes(node), axis - rank))));
    }
    op = MapFormula(op, [&](const Expr& formula) {
      const Expr redirected =
          MapEachLoad(formula, [&](const Expr& load) { return NarrowLoad(load, original); });
      return Substitute(redirected, axes, Axes(domain));
    });
    op.window = Part(domain, rank);
    return Compute(Part(domain, 0, rank), op);
  }

  // Reads the narrowed tensor instead, or a copy of a constant without the channels that the reader loses.
  Expr NarrowLoad(const Expr& load, const Node& reader) const {
    Value x = load.tensor();
    if (narrowed_.contains(x)) return narrowed_.at(x)(load.operands());
    for (int k = 0; k < x.rank() && ConstantOf(x); ++k) {
      if (!load.operand(k).Is(Op::kAxis)) continue;
      const auto kept = choice_.kept.find({&reader, static_cast<int>(load.operand(k).payload())});
      if (kept == choice_.kept.end()) continue;
      const OriginScope origins(x.node->origins);
      const Value channels =
          Constant(Tensor::FromInts(DType::kI64, {std::ssize(kept->second)}, kept->second));
      x = Folded(Compute(With(x.shape(), k, channels.dim(0)),
                         [&](const Indices& i) { return x(With(i, k, channels(i[k]))); }));
    }
    return x(load.operands());
  }

  ChannelChoice choice_;
  absl::flat_hash_map<Value, Value> narrowed_;  // The tensor behind each stand-in.
};

}  // namespace

Graph RemoveDeadChannels(const Graph& graph, int multiple) {
  Graph result = graph;
  for (int round = 0; round < kMostRounds; ++round) {
    ChannelChoice choice = ChooseChannels(result, multiple);
    if (choice.kept.empty()) break;
    ChannelRemover remover(std::move(choice));
    result = Rewrite(result, std::ref(remover));
  }
  return result;
}

}  // namespace onnxcc
