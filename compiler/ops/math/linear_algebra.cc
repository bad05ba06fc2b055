// Determinants and inverses, by elimination with partial pivoting, and the distances between rows.
#include "ops/families.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

// For each of the matrices `a`, the row from `k` on with the largest element in column `k`.
Value PivotRows(Value a, const Expr& k) {
  const Value sizes = Compute(Part(a.shape(), 0, 2),
                              [&](const Indices& i) { return Select(i[1] < k, -1, Abs(a(i[0], i[1], k))); });
  return ArgExtreme(Reducer::kMax, sizes, 1, kDropDims);
}

// A step of Gaussian elimination with partial pivoting, on [matrices, n, n]: clears column `k` below the
// diagonal, and multiplies the determinant so far by the pivot.
Values Eliminate(const Expr& k, const Values& carried) {
  const Value a = carried[0];
  const Value pivots = PivotRows(a, k);
  const auto pivot_row = [&](const Expr& m) { return Cast(DType::kIndex, pivots(m)); };
  const Value reduced = Compute(a.shape(), [&](const Indices& i) {
    const Expr top = pivot_row(i[0]);
    const Expr row = Select(Eq(i[1], top), k, i[1]);
    const Expr pivot = a(i[0], top, k);
    const Expr multiple = Select(Eq(pivot, 0), 0, a(i[0], row, k) / pivot);
    return Select(i[1] > k, a(i[0], row, i[2]) - multiple * a(i[0], top, i[2]), 0);
  });
  return {reduced, Compute(pivots.shape(), [&](const Indices& i) {
            const Expr product = carried[1](i) * a(i[0], pivot_row(i[0]), k);
            return Select(Eq(pivot_row(i[0]), k), product, -product);
          })};
}

// `x` as [matrices, n, n].
Value SquareMatrices(Value x) {
  ExpectMinRank(ExpectFloat(x), 2, "the input");
  const Expr n = x.dim(-1);
  x = Require(x, Eq(x.dim(-2), n), "the matrices must be square");
  return Reshape(x, {Product(Part(x.shape(), 0, x.rank() - 2)), n, n});
}

Outputs Det(const OnnxNode& node) {
  const Value a = SquareMatrices(node[0]);
  const Values initial = {a, Full({a.dim(0)}, Const(a.dtype(), 1))};
  return Reshape(Loop(a.dim(1), initial, Eliminate)[1], Part(node[0].shape(), 0, node[0].rank() - 2));
}

// A step of Gauss-Jordan elimination with partial pivoting: makes column `k` that of the identity.
Values ClearColumn(const Expr& k, const Values& carried) {
  const Value a = carried[0];
  const Value pivots = PivotRows(a, k);
  return {Compute(a.shape(), [&](const Indices& i) {
    const Expr top = Cast(DType::kIndex, pivots(i[0]));
    const Expr row = Select(Eq(i[1], top), k, i[1]);
    const Expr scaled = a(i[0], top, i[2]) / a(i[0], top, k);
    return Select(Eq(i[1], k), scaled, a(i[0], row, i[2]) - a(i[0], row, k) * scaled);
  })};
}

// Turns [A | I] into [I | inverse of A]. A singular matrix gives infinities and NaNs.
Outputs MatrixInverse(const OnnxNode& node) {
  const Value a = SquareMatrices(node[0]);
  const Expr n = a.dim(1);
  const Value identity =
      Compute(a.shape(), [&](const Indices& i) { return Cast(a.dtype(), Eq(i[1], i[2])); });
  const Value reduced = Loop(n, {Concat({a, identity}, 2)}, ClearColumn)[0];
  return Reshape(Slice(reduced, 2, n, n), node[0].shape());
}

// The distance from each row of one matrix to each row of another.
Outputs CDist(const OnnxNode& node) {
  const std::string metric = node.String("metric", "sqeuclidean");
  if (metric != "sqeuclidean" && metric != "euclidean") {
    Unsupported("the metric '", metric, "' is not supported; export the model without optim='cdist'");
  }
  const Value a = Operand(node, 0, 2, "A");
  const Value b = ShapedOperand(node, 1, {Operand(node, 1, 2, "B").dim(0), a.dim(1)}, "B");
  const Value squares = Sum({a.dim(0), b.dim(0)}, {a.dim(1)}, [&](const Indices& i, const Indices& r) {
    const Expr difference = a(i[0], r[0]) - b(i[1], r[0]);
    return difference * difference;
  });
  return metric == "euclidean" ? Map(squares, Sqrt) : squares;
}

}  // namespace

Operators LinearAlgebraOperators() {
  return {
      {"Det", 11, Det, Operator::kWidened},
      {"com.microsoft.CDist", 1, CDist},
      {"com.microsoft.Inverse", 1, MatrixInverse, Operator::kWidened},
  };
}

}  // namespace onnxcc
