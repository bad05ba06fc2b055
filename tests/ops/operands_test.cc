// What the core operators do with operands that are wrong, or that only the run can judge.
#include <gtest/gtest.h>

#include "ir/evaluate.h"
#include "ops/algebra.h"
#include "ops/known.h"
#include "ops/tensor/indexing.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

Value Reals(const Shape& shape) { return Parameter({DType::kF32, shape}); }

std::optional<RunError> ErrorOf(const Graph& graph, const std::vector<Tensor>& inputs) {
  try {
    Evaluate(graph, inputs);
  } catch (const RunFailure& failure) {
    return failure.code();
  }
  return std::nullopt;
}

TEST(Operands, AnIndexOutOfRangeStopsTheRun) {
  const GraphBuilder builder;
  const Value data = Reals({3});
  const Graph graph = builder.Finish({Gather(data, Parameter({DType::kI64, {1}}), 0)});
  const auto run = [&](int64_t index) {
    return ErrorOf(graph, {Tensor(DType::kF32, {3}), Tensor::FromInts(DType::kI64, {1}, {index})});
  };
  for (const int64_t index : {-3, 0, 2}) EXPECT_EQ(run(index), std::nullopt);
  for (const int64_t index : Ints{INT64_MIN, -4, 3, int64_t{1} << 32})
    EXPECT_EQ(run(index), RunError::kIndex);
}

TEST(Operands, AConstantIndexOutOfRangeIsRefused) {
  const GraphBuilder builder;
  EXPECT_THROW(Gather(Reals({3}), VectorOf({0, 3, 1}), 0), Error);
}

TEST(Operands, EvenlySpacedIndicesNeedNoTable) {
  const GraphBuilder builder;
  const Value data = Reals({8});
  const Value frames = Gather(data, Constant(Tensor::FromInts(DType::kI64, {2, 3}, {1, 2, 3, 5, 6, -1})), 0);
  EXPECT_TRUE(frames.node->inputs == Values{data});
}

TEST(Operands, RunTimeSizesBroadcastOrStopTheRun) {
  const GraphBuilder builder;
  const Value a = Reals({Symbol("n", {1, 4})});
  const Graph graph = builder.Finish({a + Reals({Symbol("m", {1, 4})})});
  const auto run = [&](int64_t n, int64_t m) {
    return ErrorOf(graph, {Tensor(DType::kF32, {n}), Tensor(DType::kF32, {m})});
  };
  EXPECT_EQ(run(3, 3), std::nullopt);
  EXPECT_EQ(run(1, 3), std::nullopt);
  EXPECT_EQ(run(3, 1), std::nullopt);
  EXPECT_EQ(run(2, 3), RunError::kShape);
}

TEST(Known, SharedProducersAreInlinedOnce) {
  const GraphBuilder builder;
  const Expr n = Symbol("n", {1, 4});
  Value shape = VectorOf({n, 2});
  for (int k = 0; k < 60; ++k) shape = shape + shape - shape;
  EXPECT_EQ(KnownElements(shape, "the shape"), (Exprs{n, 2}));
}

TEST(Known, NamesOnlyTheInputsThatDecideAValue) {
  const GraphBuilder builder;
  const Value data = Reals({Symbol("n", {1, 4})});
  const Value count = Parameter({DType::kI64, {1}});
  try {
    KnownElements(Concat({VectorOf(data.shape()), count}, 0), "the shape");
    FAIL();
  } catch (const NeedsConstant& need) {
    EXPECT_TRUE(need.parameters() == Values{count});
  }
}

TEST(Known, SizesComeBackFromFloats) {
  const Expr n = Symbol("n", {1, 100});
  EXPECT_EQ(ToIndex(Floor(Cast(DType::kF32, n) * 2.0)), n * 2);
  EXPECT_EQ(ToIndex(Ceil(Cast(DType::kF32, n) / 3.0)), CeilDiv(n, 3));
}

}  // namespace
}  // namespace onnxcc
