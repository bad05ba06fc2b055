// TopK and Unique. Both move their axis into place, turn the elements into integer keys and sort those.
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/sort.h"

namespace onnxcc {
namespace {

Outputs TopK(const OnnxNode& node) {
  Value x = ExpectNumber(node[0]);
  const int64_t axis = NormalAxis(node.Int("axis", -1), x.rank());
  const Expr n = x.dim(axis);
  Expr k = node.version < 10 ? CountAttribute(node, "k") : IndexElement(node[1], "K");
  if (k.Contains(Op::kLoad)) k = RunTimeSize(k, {0, n.range().max}, "k");
  x = Require(x, k >= 0 && k <= n, "cannot take ", k, " of ", n, " elements");
  node.Flag("sorted");  // The results are sorted either way.
  const bool largest = node.Flag("largest", true);

  const Ints order = MovingAxis(x.rank(), axis, x.rank() - 1);
  const Shape outer = Without(x.shape(), axis);
  const Value keys = Map(Reshape(Transpose(x, order), {Product(outer), n}),
                         [&](const Expr& e) { return largest ? !SortKey(e) : SortKey(e); });
  const Value best = Transpose(Reshape(ArgSort(keys, k), Joined(outer, {k})), Inverse(order));
  return {Compute(best.shape(), [&](const Indices& i) { return x(With(i, axis, best(i))); }),
          Cast(DType::kI64, best)};
}

Value Positions(const Expr& n) {
  return Compute({n}, [](const Indices& i) { return I32(i[0]); });
}

// The rows of `keys` in lexicographic order: stable sorts by each column, from the last to the first.
Value SortRows(Value keys) {
  const Expr n = keys.dim(0);
  return Loop(keys.dim(1), {Positions(n)}, [&](const Expr& trip, const Values& carried) {
    const Value order = carried[0];
    const Value column =
        Compute({1, n}, [&](const Indices& i) { return keys(order(i[1]), keys.dim(1) - 1 - trip); });
    const Value moves = ArgSort(column, n);
    return Values{Compute({n}, [&](const Indices& i) { return order(moves(0, i[0])); })};
  })[0];
}

// For each row of `keys`, the first row that equals it. `order` sorts the rows.
Value FirstEqualRows(Value keys, Value order) {
  const Value differences = Sum(order.shape(), {keys.dim(1)}, [&](const Indices& i, const Indices& r) {
    return I32(Ne(keys(order(i[0]), r[0]), keys(order(i[0] - 1), r[0])));
  });
  return Update(Positions(keys.dim(0)), order.shape(), [&](const Indices& i) {
    return Write{{order(i)}, State(DType::kI32, {order(i[0] - 1)}), i[0] > 0 && Eq(differences(i), 0)};
  });
}

// Each slice along the axis is a row, and the first of some equal rows stands for them all. For [7, 3, 7],
// the order is [1, 0, 2], the first equal rows are [0, 1, 0], and the rows 1 and 0 are kept.
Outputs Unique(const OnnxNode& node) {
  const bool flat = !node.HasAttribute("axis");
  const Value x = flat ? Reshape(node[0], {Product(node[0].shape())}) : node[0];
  const int64_t axis = NormalAxis(node.Int("axis", 0), x.rank());
  const Expr n = x.dim(axis);
  const Value rows =
      Reshape(Transpose(x, MovingAxis(x.rank(), axis, 0)), {n, Product(Without(x.shape(), axis))});
  const Value keys = Map(rows, SortKey);
  const Value order = SortRows(keys);
  const Value first = FirstEqualRows(keys, order);

  const Value walk = node.Flag("sorted", true) ? order : Positions(n);
  const Value stops = TruePositions(Map(walk, [&](const Expr& row) { return Eq(first(row), row); }));
  const Value kept = Map(stops, [&](const Expr& stop) { return Cast(DType::kI64, walk(stop)); });
  const Expr zero = Const(DType::kI64, 0);
  const Value slots = Update(Full({n}, zero), kept.shape(), [&](const Indices& i) {
    return Write{{kept(i)}, Cast(DType::kI64, i[0])};
  });
  const Value inverse = Map(first, [&](const Expr& row) { return slots(row); });
  const Value counts = Update(Full(kept.shape(), zero), {n}, [&](const Indices& i) {
    return Write{{inverse(i)}, State(DType::kI64, {inverse(i)}) + 1};
  });
  const Value y = Compute(With(x.shape(), axis, kept.dim(0)),
                          [&](const Indices& i) { return x(With(i, axis, kept(i[axis]))); });
  return {y, kept, inverse, counts};
}

}  // namespace

Operators SelectionOperators() {
  return {
      {"TopK", 1, TopK},
      {"Unique", 11, Unique},
  };
}

}  // namespace onnxcc
