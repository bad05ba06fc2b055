// Gathering, scattering and selecting by positions that come from the data.
#include "ops/tensor/indexing.h"

#include <algorithm>
#include <numeric>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

Expr InRange(const Expr& index, const Expr& extent) { return index >= -extent && index < extent; }

// Like Require() for an index that must be in range, but the run stops with kIndex.
Value RequireIndex(Value x, const Expr& index, const Expr& extent) {
  if (Proven(!InRange(index, extent))) Invalid("the index ", index, " is outside a dimension of ", extent);
  return Proven(InRange(index, extent)) ? x : Checked(x, InRange(index, extent), RunError::kIndex);
}

// Constant indices that are evenly spaced along each of their axes need no table. Exporters write slices,
// assignments to slices and overlapping frames that way.
std::optional<Formula> AffinePositions(Value indices, const Expr& extent) {
  const std::optional<Tensor> known = TryKnownTensor(indices);
  if (!known || known->size() == 0) return std::nullopt;
  const Ints& dims = known->dims();
  Ints table = known->ToInts();
  for (int64_t& index : table) index += index < 0 ? extent.AsInt().value_or(0) : 0;
  const auto [least, most] = std::ranges::minmax(table);
  if (least < 0 || most >= extent.range().min) return std::nullopt;
  Exprs steps(dims.size(), 0);
  int64_t stride = 1;
  for (int axis = known->rank() - 1; axis >= 0; stride *= dims[axis--]) {
    const int64_t step = dims[axis] > 1 ? table[stride] - table[0] : 0;
    for (int64_t k = stride; k < stride * dims[axis]; ++k) {
      if (table[k] != table[k - stride] + step) return std::nullopt;
    }
    steps[axis] = step;
  }
  return [first = Expr(table[0]), steps](const Indices& i) {
    return std::inner_product(i.begin(), i.end(), steps.begin(), first);
  };
}

Expr AllInRange(Value indices, const Expr& extent) {
  return Everywhere(indices.shape(),
                    [&](const Indices& i) { return InRange(Cast(DType::kIndex, indices(i)), extent); });
}

// Whether a tensor follows from constants, positions and sizes in a few steps, as a Range does.
bool FollowsFromPositions(Value x, int most_depth = 6) {
  const auto* compute = x.node->As<ComputeOp>();
  if (x.node->As<ConstantOp>()) return true;
  if (most_depth == 0 || !(x.node->As<ReshapeOp>() || (compute != nullptr && !compute->term.defined())))
    return false;
  return std::ranges::all_of(x.node->inputs,
                             [&](Value input) { return FollowsFromPositions(input, most_depth - 1); });
}

// Like CheckedIndices, as a formula over the axes of `indices`.
Formula Positions(Value indices, const Expr& extent) {
  if (std::optional<Formula> affine = AffinePositions(ExpectInteger(indices), extent))
    return *std::move(affine);
  return [checked = CheckedIndices(indices, extent)](const Indices& i) {
    return Cast(DType::kIndex, checked(i));
  };
}

// The positions along `axis` that GatherElements reads and ScatterElements writes.
Formula ElementPositions(Value data, Value indices, int64_t axis) {
  ExpectRank(indices, data.rank(), "the indices");
  for (int k = 0; k < data.rank(); ++k) {
    if (k == axis) continue;
    indices = Require(indices, indices.dim(k) <= data.dim(k), "the indices exceed the data along axis ", k);
  }
  return Positions(indices, data.dim(axis));
}

// The last axis of `indices` holds coordinates in the axes of `data` from `first` on.
class Coordinates {
 public:
  Coordinates(Value data, Value indices, int64_t first) {
    ExpectMinRank(indices, 1, "the indices");
    const std::optional<int64_t> depth = indices.dim(-1).AsInt();
    if (!depth) Unsupported("the last dimension of the indices must be known when compiling");
    if (first < 0 || first >= indices.rank() || first + *depth > data.rank()) {
      Invalid("the indices ", ShapeText(indices.shape()), " do not fit the data ", ShapeText(data.shape()));
    }
    for (int64_t k = 0; k < *depth; ++k)
      axes_.push_back(Positions(Pick(indices, -1, k), data.dim(first + k)));
    first_ = first;
    list_rank_ = indices.rank() - 1;
    shape_ = Joined(Part(indices.shape(), 0, list_rank_), Part(data.shape(), first + *depth));
  }

  // The shape of all the addressed slices together.
  const Shape& shape() const { return shape_; }

  // Where position `i` of shape() lies in the data.
  Indices Locate(const Indices& i) const {
    Indices at = Part(i, 0, first_);
    for (const Formula& axis : axes_) at.push_back(axis(Part(i, 0, list_rank_)));
    return Joined(at, Part(i, list_rank_));
  }

 private:
  std::vector<Formula> axes_;
  int64_t first_;
  int64_t list_rank_;
  Shape shape_;
};

Outputs GatherND(const OnnxNode& node) {
  const int64_t batch = node.Int("batch_dims", 0);
  const Coordinates coordinates(node[0], node[1], batch);
  const Value data = RequireShape(
      node[0], Joined(Part(node[1].shape(), 0, batch), Part(node[0].shape(), batch)), "the data");
  return Compute(coordinates.shape(), [&](const Indices& i) { return data(coordinates.Locate(i)); });
}

using Locator = std::function<Indices(const Indices&)>;  // From a position in the updates to one in the data.

Value ScatterReduced(Reducer reducer, Value data, Value updates, const Locator& locate) {
  const DType type = data.dtype();
  const DType arithmetic = type == DType::kBool ? DType::kU8 : type;
  return Update(data, updates.shape(), [&](const Indices& i) -> Write {
    const Indices at = locate(i);
    return {at,
            Cast(type, Combine(reducer, Cast(arithmetic, State(type, at)), Cast(arithmetic, updates(i))))};
  });
}

// The mean of each element of `data` and its updates. Each is divided before the sum, which then cannot
// overflow. Integers sum their remainders too, so that the result is the exact mean rounded down.
Value ScatterMean(Value data, Value updates, const Locator& locate) {
  const auto ones = [](Value like) { return Full(like.shape(), Const(DType::kI32, 1)); };
  const Value counts = ScatterReduced(Reducer::kSum, ones(data), ones(updates), locate);
  const auto sum = [&](DType type, Op op) {
    const auto share = [&](const Expr& x, const Expr& count) {
      return Binary(op, Cast(type, x), Cast(type, count));
    };
    const Value shares =
        Compute(updates.shape(), [&](const Indices& i) { return share(updates(i), counts(locate(i))); });
    return ScatterReduced(Reducer::kSum, Map(data, counts, share), shares, locate);
  };
  const DType type = ExpectNumber(data).dtype();
  if (IsFloat(type)) return Cast(type, sum(ArithmeticType(type), Op::kDiv));
  const DType wide = IsSigned(type) ? DType::kI64 : DType::kU64;
  const Value carried =
      Map(sum(wide, Op::kMod), Cast(wide, counts),
          [&](const Expr& rest, const Expr& count) { return rest / count - Cast(wide, rest % count < 0); });
  return Cast(type, sum(wide, Op::kDiv) + carried);
}

// Writes input 2, which has `shape`, into input 0.
Value Scatter(const OnnxNode& node, const Shape& shape, const Locator& locate) {
  static const std::map<std::string, Reducer> kReducers = {
      {"add", Reducer::kSum}, {"mul", Reducer::kProduct}, {"max", Reducer::kMax}, {"min", Reducer::kMin}};
  const std::string reduction = node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Value updates = RequireShape(node[2], shape, "the tensor of updates");
  ExpectSameType(node[0], updates);
  if (reduction == "mean") return ScatterMean(node[0], updates, locate);
  if (reduction != "none") return ScatterReduced(kReducers.at(reduction), node[0], updates, locate);
  return Update(node[0], shape, [&](const Indices& i) -> Write { return {locate(i), updates(i)}; });
}

Outputs ScatterElements(const OnnxNode& node) {
  const int64_t axis = NormalAxis(node.Int("axis", 0), node[0].rank());
  const Formula position = ElementPositions(node[0], node[1], axis);
  return Scatter(node, node[1].shape(), [&](const Indices& i) { return With(i, axis, position(i)); });
}

Outputs ScatterND(const OnnxNode& node) {
  const Coordinates coordinates(node[0], node[1], 0);
  return Scatter(node, coordinates.shape(), [&](const Indices& i) { return coordinates.Locate(i); });
}

Outputs TensorScatter(const OnnxNode& node) {
  const Value cache = node[0];
  const int64_t axis = NormalAxis(node.Int("axis", -2), cache.rank());
  if (axis == 0) Invalid("the sequence axis cannot be the batch axis");
  ExpectSameType(cache, node[1]);
  ExpectRank(node[1], cache.rank(), "the update");
  const Expr length = node[1].dim(axis);
  const Expr capacity = cache.dim(axis);
  Value update = RequireShape(node[1], With(cache.shape(), axis, length), "the update");
  update = Require(update, length <= capacity, "the update is longer than the cache");
  const Value starts = node.Has(2)
                           ? RequireShape(ExpectInteger(node[2]), {cache.dim(0)}, "the list of write indices")
                           : Value();
  const auto start = [&](const Indices& i) {
    return starts.defined() ? Cast(DType::kIndex, starts(i[0])) : 0;
  };
  const bool circular = node.Choice("mode", {"linear", "circular"}) == "circular";
  if (!circular) {
    const auto fits = [&](const Indices& i) { return InBounds({start(i)}, {capacity - length + 1}); };
    update = Checked(update, Everywhere({cache.dim(0)}, fits), RunError::kIndex);
  }
  return Update(cache, update.shape(), [&](const Indices& i) -> Write {
    const Expr position = start(i) + i[axis];
    return {With(i, axis, circular ? position % capacity : position), update(i)};
  });
}

Value Flat(Value x) { return Reshape(x, {Product(x.shape())}); }

Outputs NonZero(const OnnxNode& node) {
  const Value x = node[0];
  const Value positions = TruePositions(Flat(Cast(DType::kBool, x)));
  return Compute({x.rank(), positions.dim(0)}, [&](const Indices& i) {
    const Indices at = Unflatten(Cast(DType::kIndex, positions(i[1])), x.shape());
    Expr coordinate = 0;
    for (int k = 0; k < x.rank(); ++k) coordinate = Select(Eq(i[0], k), at[k], coordinate);
    return coordinate;
  });
}

Outputs Compress(const OnnxNode& node) {
  const Value x = node.HasAttribute("axis") ? node[0] : Flat(node[0]);
  const int64_t axis = NormalAxis(node.Int("axis", 0), x.rank());
  ExpectRank(ExpectBool(node[1]), 1, "the condition");
  const Value positions = TruePositions(Slice(node[1], 0, 0, Min(node[1].dim(0), x.dim(axis))));
  return Compute(With(x.shape(), axis, positions.dim(0)),
                 [&](const Indices& i) { return x(With(i, axis, positions(i[axis]))); });
}

}  // namespace

// The Min changes no result. It shows the range analysis that the sum stays below `extent`.
Expr FromStart(const Expr& index, const Expr& extent) {
  return Select(index < 0, Min(index, -1) + extent, index);
}

Value CheckedIndices(Value indices, const Expr& extent) {
  ExpectInteger(indices);
  const auto index = [&](const Indices& i) { return Cast(DType::kIndex, indices(i)); };
  const std::optional<Tensor> known = TryKnownTensor(indices);
  if (known && known->size() > 0) {
    const auto [least, most] = std::ranges::minmax(known->ToInts());
    for (const int64_t end : {least, most})
      indices = RequireIndex(indices, std::clamp(end, -kIndexLimit, kIndexLimit), extent);
    if (least >= 0) return Cast(DType::kI64, indices);
  } else {
    indices = Checked(indices, AllInRange(indices, extent), RunError::kIndex);
  }
  return Compute(indices.shape(), [&](const Indices& i) { return FromStart(index(i), extent); });
}

Value Gather(Value data, Value indices, int64_t axis) {
  axis = NormalAxis(axis, data.rank());
  const Expr extent = data.dim(axis);
  // One index may also follow from run-time sizes or a loop counter.
  if (const auto known = ExpectInteger(indices).rank() == 0 ? TryKnownElements(indices) : std::nullopt) {
    return Pick(RequireIndex(data, known->front(), extent), axis, FromStart(known->front(), extent));
  }
  Formula position = [&](const Indices& i) { return FromStart(Cast(DType::kIndex, indices(i)), extent); };
  if (!StaticDims(indices.shape()) && FollowsFromPositions(indices) && !FollowsFromPositions(data)) {
    // No pass looks through a check. It goes on the data, so that the passes can still inline the indices.
    data = Checked(data, AllInRange(indices, extent), RunError::kIndex);
  } else {
    position = Positions(indices, extent);
  }
  const int64_t end = axis + indices.rank();
  const Shape shape =
      Joined(Joined(Part(data.shape(), 0, axis), indices.shape()), Part(data.shape(), axis + 1));
  return Compute(shape, [&](const Indices& i) {
    return data(Inserted(Joined(Part(i, 0, axis), Part(i, end)), axis, position(Part(i, axis, end))));
  });
}

Value GatherElements(Value data, Value indices, int64_t axis) {
  axis = NormalAxis(axis, data.rank());
  const Formula position = ElementPositions(data, indices, axis);
  return Compute(indices.shape(), [&](const Indices& i) { return data(With(i, axis, position(i))); });
}

Value TruePositions(Value mask) {
  if (const std::optional<Tensor> known = TryKnownTensor(mask)) {
    Ints positions;
    for (int64_t k = 0; k < known->size(); ++k) {
      if (known->Int(k) != 0) positions.push_back(k);
    }
    return Constant(Tensor::FromInts(DType::kI64, {std::ssize(positions)}, positions));
  }
  // The running count of true elements gives each one its place in the result.
  const Value counts = Cumulative(Reducer::kSum, Cast(DType::kI32, mask), 0);
  const Expr total = RunTimeSize(Cast(DType::kIndex, counts(mask.dim(0) - 1)), {0, mask.dim(0).range().max});
  return Update(Full({total}, 0), mask.shape(), [&](const Indices& i) -> Write {
    return {{Cast(DType::kIndex, counts(i)) - 1}, Cast(DType::kI64, i[0]), mask(i)};
  });
}

Value Cumulative(Reducer reducer, Value x, int64_t axis) {
  // Each element inherits the rounding errors of all before it, which in a long row of f32 add up to a drift.
  constexpr int64_t kLongestF32Row = 4096;
  if (reducer == Reducer::kSum && x.dtype() == DType::kF32 && x.dim(axis).range().max > kLongestF32Row)
    return Cast(DType::kF32, Cumulative(reducer, Cast(DType::kF64, x), axis));
  return Update(x, With(x.shape(), axis, Max(x.dim(axis) - 1, 0)), [&](const Indices& i) -> Write {
    const Indices next = With(i, axis, i[axis] + 1);
    return {next, Combine(reducer, State(x.dtype(), i), State(x.dtype(), next))};
  });
}

Operators IndexingOperators() {
  return {
      {"Compress", 9, Compress},
      {"Gather", 1, [](const OnnxNode& node) { return Gather(node[0], node[1], node.Int("axis", 0)); }},
      {"GatherElements", 11,
       [](const OnnxNode& node) { return GatherElements(node[0], node[1], node.Int("axis", 0)); }},
      {"GatherND", 11, GatherND},
      {"NonZero", 9, NonZero},
      {"Scatter", 9, ScatterElements},
      {"ScatterElements", 11, ScatterElements},
      {"ScatterND", 11, ScatterND},
      {"TensorScatter", 24, TensorScatter},
  };
}

}  // namespace onnxcc
