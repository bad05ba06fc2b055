// NonMaxSuppression. For each class, the boxes above the score threshold are taken from the best down, and
// each is kept unless it overlaps one that was. Few are looked at before enough are kept, so a first round
// sorts only the best few. A second round sorts the rest if it must.
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tensor/sort.h"

namespace onnxcc {
namespace {

// A box as its low and its high coordinate along each of the two axes.
using Box = std::function<Expr(const Expr& side, const Expr& axis)>;

enum class BoxFormat : uint8_t { kCorners, kCentreAndSize };

Box BoxAt(Value boxes, const Expr& batch, const Expr& number, BoxFormat format) {
  return [=](const Expr& side, const Expr& axis) {
    const Expr a = boxes(batch, number, axis);
    const Expr b = boxes(batch, number, axis + 2);
    if (format == BoxFormat::kCentreAndSize) return Select(Eq(side, 0), a - b / 2, a + b / 2);
    return Select(Eq(side, 0), Min(a, b), Max(a, b));
  };
}

// Whether the intersection over union is above the threshold.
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

class Suppression {
 public:
  explicit Suppression(const OnnxNode& node)
      : scores_(Operand(node, 1, 3, "the scores")),
        boxes_(ShapedOperand(node, 0, {scores_.dim(0), scores_.dim(2), 4}, "the boxes")),
        format_(node.Flag("center_point_box") ? BoxFormat::kCentreAndSize : BoxFormat::kCorners),
        most_(
            Clamp(node.Has(2) ? IndexElement(node[2], "max_output_boxes_per_class") : 0, 0, scores_.dim(2))) {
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

  // Appends a triple [batch, class, box] for each kept box to the `count` triples so far.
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
    const Box candidate = BoxAt(boxes_, batch, number, format_);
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
  BoxFormat format_;
  Expr most_;         // How many boxes a class may keep.
  Expr iou_;          // The threshold of the overlap.
  Expr least_score_;  // Undefined if every box is a candidate.
};

Outputs NonMaxSuppression(const OnnxNode& node) { return Suppression(node).Run(); }

}  // namespace

Operators SuppressionOperators() {
  return {{"NonMaxSuppression", 10, NonMaxSuppression, Operator::kWidened}};
}

}  // namespace onnxcc
