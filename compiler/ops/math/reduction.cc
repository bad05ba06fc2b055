// Reductions along axes, and their running forms.
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

using Reduction = std::function<Value(Value x, const Ints& axes, KeepDims keep)>;

KeepDims ReadKeepDims(const OnnxNode& node) { return node.Flag("keepdims", true) ? kKeepDims : kDropDims; }

Operator Reducing(std::string_view name, const Reduction& reduce) {
  const auto formula = [=](const OnnxNode& node) {
    Ints axes = AxesOperand(node, 1);
    if (!node.Flag("noop_with_empty_axes") && axes.empty()) axes = Iota(0, node[0].rank());
    return Cast(node[0].dtype(), reduce(node[0], axes, ReadKeepDims(node)));
  };
  return {name, 1, formula, Operator::kWidened};
}

// A maximum or minimum passes over a NaN, as Combine() does. ONNX does not say what a NaN should give.
Reduction Plain(Reducer reducer) {
  return [=](Value x, const Ints& axes, KeepDims keep) {
    const bool orders = reducer == Reducer::kMax || reducer == Reducer::kMin;
    if (!orders || x.dtype() != DType::kBool) return Reduce(reducer, ExpectNumber(x), axes, keep);
    return Reduce(reducer, Cast(DType::kU8, x), axes, keep);
  };
}

Value Real(Value x) { return IsFloat(ExpectNumber(x).dtype()) ? x : Cast(DType::kF64, x); }

Value L1(Value x, const Ints& axes, KeepDims keep) {
  return Reduce(Reducer::kSum, Map(ExpectNumber(x), Abs), axes, keep);
}
Value SumSquare(Value x, const Ints& axes, KeepDims keep) { return Reduce(Reducer::kSum, x * x, axes, keep); }
Value L2(Value x, const Ints& axes, KeepDims keep) { return Map(SumSquare(Real(x), axes, keep), Sqrt); }
Value LogSum(Value x, const Ints& axes, KeepDims keep) {
  return Map(Reduce(Reducer::kSum, Real(x), axes, keep), Log);
}
Value Average(Value x, const Ints& axes, KeepDims keep) { return Mean(ExpectNumber(x), axes, keep); }

Value LogSumExp(Value x, const Ints& axes, KeepDims keep) {
  x = Real(x);
  // Shifted, so that Exp cannot overflow. An infinite shift would turn into NaN.
  const Value shift = Map(Reduce(Reducer::kMax, x, axes, kKeepDims), [](const Expr& most) {
    return Select(Abs(most) < Highest(most.dtype()), most, 0);
  });
  const Value y = LogSum(Map(x - shift, Exp), axes, kKeepDims) + shift;
  return keep == kKeepDims ? y : Squeeze(y, axes);
}

auto Arg(Reducer reducer) {
  return [=](const OnnxNode& node) {
    const int64_t axis = NormalAxis(node.Int("axis", 0), node[0].rank());
    const Value x = Require(ExpectNumber(node[0]), node[0].dim(axis) > 0, "an empty axis has no extreme");
    const Tie tie = node.Flag("select_last_index") ? Tie::kLast : Tie::kFirst;
    return ArgExtreme(reducer, x, axis, ReadKeepDims(node), tie);
  };
}

Value RunningAlong(const OnnxNode& node, Reducer reducer, int64_t axis) {
  const bool reverse = node.Flag("reverse");
  const auto oriented = [&](Value v) {
    return reverse ? Slice(v, axis, v.dim(axis) - 1, v.dim(axis), -1) : v;
  };
  const Value x = oriented(ExpectNumber(node[0]));
  if (!node.Flag("exclusive")) return oriented(Cumulative(reducer, x, axis));
  const Value delayed = Compute(x.shape(), [&](const Indices& i) {
    return Select(i[axis] > 0, x(With(i, axis, i[axis] - 1)), Identity(reducer, x.dtype()));
  });
  return oriented(Cumulative(reducer, delayed, axis));
}

auto Running(Reducer reducer) {
  return [=](const OnnxNode& node) {
    const int rank = node[0].rank();
    ExpectMinRank(node[0], 1, "the input");
    const Value given = Reshape(ExpectInteger(node[1]), {});
    if (const std::optional<Tensor> known = TryKnownTensor(given)) {
      return RunningAlong(node, reducer, NormalAxis(known->Int(0), rank));
    }
    // The shape is the same for any axis, so the run can choose.
    const Expr axis = Cast(DType::kIndex, given(Indices{}));
    Value y = RunningAlong(node, reducer, 0);
    for (int k = 1; k < rank; ++k) {
      y = Map(RunningAlong(node, reducer, k), y,
              [&](const Expr& a, const Expr& b) { return Select(Eq(axis % rank, k), a, b); });
    }
    return Checked(y, axis >= -rank && axis < rank, RunError::kIndex);
  };
}

// Each prefix sums its exponentials relative to its own maximum, so that none of them overflows.
Outputs LogCumSumExp(const OnnxNode& node) {
  const Value x = ExpectFloat(node[0]);
  const int64_t axis = NormalAxis(node.Int("axis", 0), x.rank());
  const Value maxima = Cumulative(Reducer::kMax, x, axis);
  // The difference of two equal infinities would be NaN.
  const auto ratio = [](const Expr& a, const Expr& b) { return Select(Eq(a, b), 1, Exp(a - b)); };
  const Shape steps = With(x.shape(), axis, Max(x.dim(axis) - 1, 0));
  const Value sums = Update(Map(x, maxima, ratio), steps, [&](const Indices& i) -> Write {
    const Indices next = With(i, axis, i[axis] + 1);
    return {next, State(x.dtype(), i) * ratio(maxima(i), maxima(next)) + State(x.dtype(), next)};
  });
  return maxima + Map(sums, Log);
}

}  // namespace

Operators ReductionOperators() {
  return {
      {"ArgMax", 1, Arg(Reducer::kMax), Operator::kWidened},
      {"ArgMin", 1, Arg(Reducer::kMin), Operator::kWidened},
      {"CumProd", 26, Running(Reducer::kProduct), Operator::kWidened},
      {"CumSum", 11, Running(Reducer::kSum), Operator::kWidened},
      {"LogCumSumExp", 29, LogCumSumExp, Operator::kWidened},
      Reducing("ReduceL1", L1),
      Reducing("ReduceL2", L2),
      Reducing("ReduceLogSum", LogSum),
      Reducing("ReduceLogSumExp", LogSumExp),
      Reducing("ReduceMax", Plain(Reducer::kMax)),
      Reducing("ReduceMean", Average),
      Reducing("ReduceMin", Plain(Reducer::kMin)),
      Reducing("ReduceProd", Plain(Reducer::kProduct)),
      Reducing("ReduceSum", Plain(Reducer::kSum)),
      Reducing("ReduceSumSquare", SumSquare),
  };
}

}  // namespace onnxcc
