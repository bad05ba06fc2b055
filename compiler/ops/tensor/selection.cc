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

// A box as its low and its high coordinate along each of the two axes.
using Box = std::function<Expr(const Expr& side, const Expr& axis)>;

Box BoxAt(Value boxes, const Expr& batch, const Expr& number, bool centred) {
  return [=](const Expr& side, const Expr& axis) {
    const Expr a = boxes(batch, number, axis);
    const Expr b = boxes(batch, number, axis + 2);
    return centred ? Select(Eq(side, 0), a - b / 2, a + b / 2) : Select(Eq(side, 0), Min(a, b), Max(a, b));
  };
}

Expr Overlaps(const Box& a, const Box& b, const Expr& threshold) {
  const auto shared_area = [](const Box& p, const Box& q) {
    const auto length = [&](int axis) {
      return Max(0, Min(p(1, axis), q(1, axis)) - Max(p(0, axis), q(0, axis)));
    };
    return length(0) * length(1);
  };
  const Expr shared = shared_area(a, b);
  return shared > 0 && shared / (shared_area(a, a) + shared_area(b, b) - shared) > threshold;
}

// For each class, the boxes above the threshold are taken from the best down, and each is kept unless it
// overlaps one that was. Few are looked at before enough are kept, so at first only the best are sorted.
class Suppression {
 public:
  explicit Suppression(const OnnxNode& node)
      : scores_(Operand(node, 1, 3, "the scores")),
        boxes_(ShapedOperand(node, 0, {scores_.dim(0), scores_.dim(2), 4}, "the boxes")),
        centred_(node.Flag("center_point_box")),
        most_(Clamp(node.Has(2) ? IntegerIn(node[2], "max_output_boxes_per_class") : 0, 0, scores_.dim(2))) {
    if (most_.Contains(Op::kLoad)) most_ = RunTimeSize(most_, {0, scores_.dim(2).range().max}, "most");
    const auto threshold = [&](size_t k) {
      return Cast(scores_.dtype(), ScalarElement(node[k], "a threshold"));
    };
    iou_ = node.Has(3) ? threshold(3) : Const(scores_.dtype(), 0);
    if (node.Has(4)) least_score_ = threshold(4);
  }

  Value Run() const {
    const Expr lists = scores_.dim(0) * scores_.dim(1);
    const Expr classes = Max(scores_.dim(1), 1);
    const Values found = Loop(lists, {Full({lists * most_, 3}, Const(DType::kI64, 0)), NoCount()},
                              [&](const Expr& list, const Values& before) {
                                return OfClass(list / classes, list % classes, before[0], before[1]);
                              });
    const Expr count =
        RunTimeSize(Cast(DType::kIndex, found[1]()), {0, (lists * most_).range().max}, "selected");
    return Slice(found[0], 0, 0, count);
  }

 private:
  // The first round sorts this many boxes for each one that may be kept.
  static constexpr int64_t kFirstRound = 4;

  // What goes from one candidate to the next. kKept is [side, axis, box], and kNumbers says which those are.
  enum Carried : uint8_t { kWantsMore, kKept, kNumbers, kCount };

  static Value NoCount() { return ScalarOf(Const(DType::kI32, 0)); }

  // Appends the kept boxes to the `count` triples so far.
  Values OfClass(const Expr& batch, const Expr& label, Value triples, Value count) const {
    const Expr n = scores_.dim(2);
    const Value keys = Compute({1, n}, [&](const Indices& i) {
      const Expr score = scores_(batch, label, i[1]);
      const Expr key = !SortKey(score);
      return least_score_.defined() ? Select(score > least_score_, key, Highest(key.dtype())) : key;
    });
    const Value passing = Sum({}, {n}, [&](const Indices&, const Indices& r) {
      return I32(keys(0, r[0]) < Highest(keys.dtype()));
    });
    const Expr candidates = RunTimeSize(Cast(DType::kIndex, passing()), {0, n.range().max}, "candidates");
    const Expr early = Min(candidates, most_ * kFirstRound);
    const Values initial = {ScalarOf(most_ > 0), Full({2, 2, most_}, Const(scores_.dtype(), 0)),
                            Full({most_}, Const(DType::kI32, 0)), NoCount()};
    const Values last =
        While(Select(early < candidates, 2, 1), initial, [&](const Expr& round, const Values& so_far) {
          const Expr first = Select(Eq(round, 0), 0, early);
          const Expr end = Select(Eq(round, 0), early, candidates);
          const Value order = ArgSort(keys, end);
          return While(Max(end - first, 0), so_far, [&](const Expr& rank, const Values& carried) {
            return Consider(batch, order(0, first + rank), carried);
          });
        });
    const Expr kept = RunTimeSize(Cast(DType::kIndex, last[kCount]()), {0, most_.range().max}, "kept");
    const Value longer = Update(triples, {kept, 3}, [&](const Indices& i) {
      const Expr number = Cast(DType::kIndex, last[kNumbers](i[0]));
      return Write{{Cast(DType::kIndex, count()) + i[0], i[1]},
                   Select(Eq(i[1], 0), batch, Select(Eq(i[1], 1), label, number))};
    });
    return {longer, count + last[kCount]};
  }

  // The candidate is written behind the kept boxes in any case, and counted only if it overlaps none.
  Values Consider(const Expr& batch, const Expr& number, const Values& carried) const {
    const Expr count = RunTimeSize(Cast(DType::kIndex, carried[kCount]()), {0, most_.range().max}, "kept");
    const Box candidate = BoxAt(boxes_, batch, number, centred_);
    const Value kept = Update(carried[kKept], {2, 2}, [&](const Indices& i) {
      return Write{{i[0], i[1], count}, candidate(i[0], i[1])};
    });
    const auto kept_box = [&](const Expr& k) -> Box {
      return [=](const Expr& side, const Expr& axis) { return kept(side, axis, k); };
    };
    const Value overlaps = Sum({}, {Min(count, most_)}, [&](const Indices&, const Indices& r) {
      return I32(Overlaps(kept_box(count), kept_box(r[0]), iou_));
    });
    const Value numbers = Update(carried[kNumbers], {}, [&](const Indices&) {
      return Write{{count}, number};
    });
    const Value new_count = ScalarOf(I32(count) + I32(Eq(overlaps(), 0)));
    return {ScalarOf(new_count() < I32(most_)), kept, numbers, new_count};
  }

  Value scores_;
  Value boxes_;
  bool centred_;
  Expr most_;
  Expr iou_;
  Expr least_score_;  // Undefined if every box is a candidate.
};

Outputs NonMaxSuppression(const OnnxNode& node) { return Suppression(node).Run(); }

}  // namespace

Operators SelectionOperators() {
  return {
      {"NonMaxSuppression", 10, NonMaxSuppression, Operator::kWidened},
      {"TopK", 1, TopK},
      {"Unique", 11, Unique},
  };
}

}  // namespace onnxcc
