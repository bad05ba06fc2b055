// TopK, Unique and NonMaxSuppression.
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/sort.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

Expr IntegerIn(Value x, std::string_view what) { return ToIndex(ScalarElement(ExpectInteger(x), what)); }

Outputs TopK(const OnnxNode& node) {
  Value x = ExpectNumber(node[0]);
  const int64_t axis = NormalAxis(node.Int("axis", -1), x.rank());
  const Expr n = x.dim(axis);
  Expr k = node.version < 10 ? CountAttribute(node, "k") : IntegerIn(node[1], "K");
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

// [batch, low or high, axis, box]
Value Corners(Value boxes, bool centred) {
  return Compute({boxes.dim(0), 2, 2, boxes.dim(1)}, [&](const Indices& i) {
    const Expr a = boxes(i[0], i[3], i[2]);
    const Expr b = boxes(i[0], i[3], i[2] + 2);
    return centred ? Select(Eq(i[1], 0), a - b / 2, a + b / 2) : Select(Eq(i[1], 0), Min(a, b), Max(a, b));
  });
}

Expr Overlaps(Value corners, const Expr& batch, const Expr& a, const Expr& b, const Expr& threshold) {
  const auto shared_area = [&](const Expr& p, const Expr& q) {
    const auto side = [&](int axis) {
      return Max(0, Min(corners(batch, 1, axis, p), corners(batch, 1, axis, q)) -
                        Max(corners(batch, 0, axis, p), corners(batch, 0, axis, q)));
    };
    return side(0) * side(1);
  };
  const Expr shared = shared_area(a, b);
  return shared > 0 && shared / (shared_area(a, a) + shared_area(b, b) - shared) > threshold;
}

// Each trip keeps the best box that is left and strikes out those that it overlaps. That needs no sort, and
// ends as soon as no box above the threshold is left.
Outputs NonMaxSuppression(const OnnxNode& node) {
  const Value scores = Operand(node, 1, 3, "the scores");
  const Expr classes = scores.dim(1);
  const Expr n = scores.dim(2);
  const Value corners =
      Corners(ShapedOperand(node, 0, {scores.dim(0), n, 4}, "the boxes"), node.Flag("center_point_box"));
  Expr most = Clamp(node.Has(2) ? IntegerIn(node[2], "max_output_boxes_per_class") : 0, 0, n);
  if (most.Contains(Op::kLoad)) most = RunTimeSize(most, {0, n.range().max}, "most");
  const auto threshold = [&](size_t k) {
    return Cast(scores.dtype(), ScalarElement(node[k], "a threshold"));
  };
  const Expr iou = node.Has(3) ? threshold(3) : Const(scores.dtype(), 0);

  const auto any_left = [](Value best) { return ScalarOf(best(0) < Highest(best.dtype())); };
  const auto best_of = [](Value keys) { return Reduce(Reducer::kMin, keys, {1}, kDropDims); };
  const auto suppress_class = [&](const Expr& list, const Values& found) {
    const Expr batch = list / Max(classes, 1);
    const Expr label = list % Max(classes, 1);
    const Value all = Compute({1, n}, [&](const Indices& i) {
      const Expr score = scores(batch, label, i[1]);
      const Expr key = !SortKey(score);
      return node.Has(4) ? Select(score > threshold(4), key, Highest(key.dtype())) : key;
    });
    const Value first = best_of(all);
    enum Carried : uint8_t { kMore, kKeys, kBest, kTriples, kCount };
    const Values last =
        While(most, {any_left(first), all, first, found[0], found[1]}, [&](const Expr&, const Values& c) {
          const Expr box = FirstPosition(c[kKeys], [&](const Expr& row, const Expr& p) {
            return Eq(c[kKeys](row, p), c[kBest](row));
          })(0);
          const Value left = Compute({1, n}, [&](const Indices& i) {
            const Expr struck = Eq(I32(i[1]), box) || Overlaps(corners, batch, box, i[1], iou);
            return Select(struck, Highest(all.dtype()), c[kKeys](i));
          });
          const Value triple = VectorOf({batch, label, Cast(DType::kIndex, box)});
          const Value triples = Update(c[kTriples], {3}, [&](const Indices& i) {
            return Write{{c[kCount](), i[0]}, triple(i)};
          });
          const Value best = best_of(left);
          return Values{any_left(best), left, best, triples, c[kCount] + Expr(1)};
        });
    return Values{last[kTriples], last[kCount]};
  };
  const Expr lists = scores.dim(0) * classes;
  const Values found =
      Loop(lists, {Full({lists * most, 3}, Const(DType::kI64, 0)), ScalarOf(Const(DType::kI32, 0))},
           suppress_class);
  const Expr count =
      RunTimeSize(Cast(DType::kIndex, found[1]()), {0, (lists * most).range().max}, "selected");
  return Slice(found[0], 0, 0, count);
}

}  // namespace

Operators SelectionOperators() {
  return {
      {"NonMaxSuppression", 10, NonMaxSuppression, Operator::kWidened},
      {"TopK", 1, TopK},
      {"Unique", 11, Unique},
  };
}

}  // namespace onnxcc
