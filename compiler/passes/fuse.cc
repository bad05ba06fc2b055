// Fusion is substitution: a load is replaced by the formula of the tensor that it reads. Going through the
// nodes in order, a formula inlines
//   - movement (a load at other indices, perhaps padded or widened), however many others read it too;
//   - an elementwise producer, where that computes no element twice, or only one that is very cheap.
// Then, if it reads a reduction one to one and is its only reader, it becomes that reduction's epilogue. A
// contraction inlines only what leaves its addresses simple.
//
//   %t = %x[i1, i0]
//   %s = reduce sum %t[i0, i2] * %w[i2, i1]
//   %y = max(0.0, %s[i0, i1])
//
// becomes
//
//   %y = reduce sum %x[i2, i0] * %w[i2, i1] then max(0.0, acc)
#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace onnxcc {
namespace {

// Bounds the depth of every recursion over a formula, and the registers that a kernel needs.
constexpr size_t kLargestFormula = 240;
// Each node keeps the names of all that it took in, so an endless chain of movement must end too.
constexpr size_t kMostOrigins = 256;
constexpr int kMostFusionRounds = 4;

bool IsMovement(const Expr& e) {
  if (e.Is(Op::kLoad) || e.Is(Op::kConst) || e.dtype() == DType::kIndex) return true;
  if (e.Is(Op::kCast)) return Bits(e.dtype()) >= Bits(e.operand(0).dtype()) && IsMovement(e.operand(0));
  const bool centers = e.Is(Op::kSub) && e.dtype() == DType::kI32 && e.operand(0).Is(Op::kCast) &&
                       Bits(e.operand(0).operand(0).dtype()) == 8;  // Takes a zero point off a byte.
  if (e.Is(Op::kDequantize) || centers) return std::ranges::all_of(e.operands(), IsMovement);
  return e.Is(Op::kSelect) && !e.operand(0).Contains(Op::kLoad) && e.operand(2).Is(Op::kConst) &&
         IsMovement(e.operand(1));
}

// One addition or product of movements that reads no more than one tensor of the full size.
bool IsCheap(const Expr& e, const Shape& shape) {
  const auto full = [&](const Expr& load) {
    return Proven(Product(load.tensor().shape()) >= Product(shape));
  };
  return e.op() >= Op::kAdd && e.op() <= Op::kMul && std::ranges::all_of(e.operands(), IsMovement) &&
         std::ranges::count_if(Collect(e, Op::kLoad), full) <= 1;
}

// Whether each load's address is affine, or becomes so when an axis is split. Weights may be read in any way,
// since packing lays them out anew.
bool HasSimpleAddresses(const Expr& e) {
  for (const Expr& load : Collect(e, Op::kLoad)) {
    const Expr position = PositionOf(load);
    for (const Expr& part : Subexpressions({position})) {
      const bool affine = part.op() <= Op::kSymbol || part.Is(Op::kAdd) || part.Is(Op::kMul);
      const bool splits = (part.Is(Op::kDiv) || part.Is(Op::kMod)) && part.operand(1).AsInt() &&
                          Collect(part, Op::kAxis).size() == 1;
      if (part.Contains(Op::kAxis) && !affine && !splits && !IsFixed(load.tensor())) return false;
    }
  }
  return true;
}

bool DividesBySize(const Expr& e) {
  return std::ranges::any_of(Divisions({e}), [](const Expr& d) { return !d.operand(1).AsInt(); });
}

size_t DivisionsInAddresses(const Expr& e) {
  Exprs positions;
  for (const Expr& load : Collect(e, Op::kLoad)) positions.push_back(PositionOf(load));
  return Divisions(positions).size();
}

// The order of the axes of `shape` in which `load` reads its tensor from front to back, if there is one.
std::optional<Ints> OrderOfReading(const Expr& load, const Shape& shape) {
  const Shape& source = load.tensor().shape();
  if (Product(shape) != Product(source) || !Proven(InBounds(load.operands(), source))) return std::nullopt;
  const Indices axes = Axes(shape);
  const Expr position = PositionOf(load);
  Ints order = Iota(0, std::ssize(shape));
  if (position == Flatten(axes, shape)) return order;
  const auto stride = [&](int64_t k) { return Coefficient(position, axes[k]).value_or(0).range().max; };
  std::ranges::stable_sort(order, std::greater(), stride);
  if (position != Flatten(Permuted(axes, order), Permuted(shape, order))) return std::nullopt;
  return order;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : original_uses_(CountUses(graph)) {}
  bool changed() const { return changed_; }

  std::optional<Values> Visit(const Node& node, const Node& original) {
    origins_.clear();
    Values results = node.values();
    if (const auto* op = node.As<ComputeOp>()) results = {FuseCompute(node, *op)};
    if (const auto* op = node.As<UpdateOp>()) results = {FuseUpdate(node, *op)};
    for (int k = 0; k < std::ssize(results); ++k) uses_[results[k]] = original_uses_[original.value(k)];
    return results;
  }

 private:
  // Where a formula is evaluated.
  struct Site {
    Shape domain;
    Exprs loads;                  // All loads of the node.
    bool is_contraction = false;  // It is the term of a contraction.
    bool only_moves = false;      // It is a lone load.
  };

  // Whether nothing else reads the tensor of `load`, neither another node nor another load of this one.
  bool ReadOnce(const Expr& load, const Site& site) {
    const auto same = [&](const Expr& other) { return other.tensor() == load.tensor() && other != load; };
    return uses_[load.tensor()] == 1 && std::ranges::none_of(site.loads, same);
  }

  // A load that stays inside one part of a Concat reads that part.
  Expr PartOfConcat(const Node& concat, const Indices& indices) {
    const int axis = concat.As<ConcatOp>()->axis;
    Exprs& ends = part_ends_[&concat];
    for (size_t k = ends.size(); k < concat.inputs.size(); ++k)
      ends.push_back(concat.inputs[k].dim(axis) + (k == 0 ? 0 : ends.back()));
    const auto end =
        std::ranges::partition_point(ends, [&](const Expr& e) { return Proven(indices[axis] >= e); });
    if (end == ends.end()) return {};
    const Value part = concat.inputs[end - ends.begin()];
    const Expr at = indices[axis] - (*end - part.dim(axis));
    return Proven(at >= 0 && at < part.dim(axis)) ? part(With(indices, axis, at)) : Expr();
  }

  // Whether to inline `producer`, an elementwise formula that does arithmetic, at `load`.
  bool ShouldInline(const ComputeOp& producer, const Expr& load, const Site& site) {
    const Shape& shape = load.tensor().shape();
    if (IsWorthPreparing(*load.tensor().node)) return false;
    // Sampling keeps the layout that suits it.
    if (SampledChannels(producer, shape) && (site.domain != shape || load.operands() != Axes(shape)))
      return false;
    // A quantised tensor is where one integer layer ends.
    if (producer.result.Contains(Op::kQuantize) && !site.only_moves) return false;
    // Weights that are decoded as they are read must not be spread out in RAM.
    if (IsFixedFormula(producer.result) && producer.result.Contains(Op::kLoad)) return true;
    const bool repeats = Product(site.domain).range().max > Product(shape).range().max;
    return !repeats && (ReadOnce(load, site) || IsCheap(producer.result, shape));
  }

  // What takes the place of `load`, or undefined if it stays.
  Expr Replacement(const Expr& load, const Site& site) {
    const Node& producer = *load.tensor().node;
    if (producer.origins.size() >= kMostOrigins) return {};
    if (producer.As<ConcatOp>()) return PartOfConcat(producer, load.operands());
    const ComputeOp* op = ElementwiseFormulaBehind(load);
    if (!op && !producer.As<ReshapeOp>()) return {};
    if (op && !IsMovement(op->result) && !ShouldInline(*op, load, site)) return {};
    Expr element = ElementOf(producer, load.operands());
    if (DividesBySize(element) || (site.is_contraction && !HasSimpleAddresses(element))) return {};
    return element;
  }

  // Inlines producers into `e` until nothing changes. They have been fused already, so one round would do,
  // except that a reshape hides another producer behind it.
  Expr Absorb(Expr e, Site& site) {
    for (Expr before; e != before;) {
      before = e;
      for (const Expr& load : Collect(before, Op::kLoad)) {
        const Expr element = Uses(e, load) ? Replacement(load, site) : Expr();
        if (!element.defined() || Subexpressions({e, element}).size() > kLargestFormula) continue;
        const Node& producer = *load.tensor().node;
        // The producer's other readers now share its inputs with this one.
        for (Value input : producer.inputs) uses_[input] += !ReadOnce(load, site);
        std::erase(site.loads, load);
        site.loads = Joined(site.loads, Collect(element, Op::kLoad));
        if (!IsFixedFormula(element)) origins_ = Merged(origins_, producer.origins);
        e = Substitute(e, {load}, {element});
        changed_ = true;
      }
    }
    return e;
  }

  Value FuseCompute(const Node& node, const ComputeOp& op) {
    const Shape& shape = node.value().shape();
    ComputeOp fused = op;
    Site site{.domain = Joined(shape, op.window),
              .loads = LoadsOf(op),
              .is_contraction = FactorsOf(op).has_value()};
    fused.term = Absorb(op.term, site);
    site = {.domain = shape, .loads = site.loads, .only_moves = op.result.Is(Op::kLoad)};
    fused.result = Absorb(op.result, site);
    origins_ = Merged(origins_, node.origins);
    if (!op.term.defined() && !fused.result.Is(Op::kLoad)) {
      Exprs loads = Collect(fused.result, Op::kLoad);
      // The latest reduction first, so that the other operands are ready when it runs.
      std::ranges::stable_sort(loads, std::greater(), &Expr::payload);
      for (const Expr& load : loads) {
        if (!ReadOnce(load, site)) continue;
        if (const Value merged = AsEpilogue(fused.result, shape, load); merged.defined()) return merged;
      }
    }
    if (fused.term == op.term && fused.result == op.result) return node.value();
    const OriginScope origins(origins_);
    return Compute(shape, fused);
  }

  // Makes `result` the epilogue of the reduction that `load` reads, followed by a reshape or a transpose to
  // `shape`. Undefined if there is no such reduction, or if the epilogue would be too large or need more
  // divisions.
  Value AsEpilogue(const Expr& result, const Shape& shape, const Expr& load) {
    const Value source = load.tensor();
    const auto* reduction = source.node->As<ComputeOp>();
    if (!reduction || !reduction->term.defined() || reduction->result.Contains(Op::kQuantize)) return {};
    if (source.node->origins.size() >= kMostOrigins) return {};
    const std::optional<Ints> order = OrderOfReading(load, shape);
    if (!order) return {};

    const Indices at = Reindex(Axes(source.shape()), source.shape(), Permuted(shape, *order));
    ComputeOp merged = *reduction;
    merged.result =
        Substitute(result, Joined(Permuted(Axes(shape), *order), {load}), Joined(at, {reduction->result}));
    if (DivisionsInAddresses(merged.result) > DivisionsInAddresses(reduction->result)) return {};
    if (Subexpressions({merged.result}).size() > kLargestFormula) return {};
    changed_ = true;
    Value whole;
    {
      const OriginScope origins(Merged(source.node->origins, origins_));
      whole = Compute(source.shape(), merged);
    }
    uses_[whole] = 1;
    if (std::ranges::is_sorted(*order)) return Reshape(whole, shape);
    return Compute(shape, [&](const Indices&) { return whole(load.operands()); });
  }

  Value FuseUpdate(const Node& node, UpdateOp op) {
    Site site{op.domain};
    for (const Expr& e : ExpressionsOf(node)) site.loads = Joined(site.loads, Collect(e, Op::kLoad));
    // The initial tensor is read as a whole too.
    ++uses_[node.inputs[0]];
    for (Expr& index : op.indices) index = Absorb(index, site);
    op.value = Absorb(op.value, site);
    op.guard = Absorb(op.guard, site);
    const OriginScope origins(Merged(origins_, node.origins));
    return AddNode(std::move(op), {node.inputs[0]}, node.types).value();
  }

  UseCounts original_uses_;
  UseCounts uses_;  // The uses of the new values. A count may be too high, which the next round corrects.
  absl::flat_hash_map<const Node*, Exprs>
      part_ends_;    // For each Concat, where each part ends along its axis.
  Origins origins_;  // The origins of all that the present node has inlined.
  bool changed_ = false;
};

}  // namespace

Graph Fuse(const Graph& graph) {
  Graph fused = graph;
  for (int round = 0; round < kMostFusionRounds; ++round) {
    Fuser fuser(fused);
    fused =
        Rewrite(fused, [&](const Node& node, const Node& original) { return fuser.Visit(node, original); });
    if (!fuser.changed()) break;
  }
  return fused;
}

}  // namespace onnxcc
