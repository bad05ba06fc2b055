// What follows the layers of an object detector. TFLite's outputs have fixed sizes, and end in zeros.
#include <cmath>

#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

Value Float(double x) { return ScalarOf(Const(DType::kF32, x)); }
Expr Position(Value list, const Indices& at) { return Cast(DType::kIndex, list(at)); }

// From offsets against anchors, each [y, x, height, width], to corners [top, left, bottom, right].
Value DecodedBoxes(const Builtin& op) {
  ExpectRank(op[0], 3, "the tensor of boxes");
  const Expr count = op[0].dim(1);
  const Value offsets = Require(ExpectFloat(op.Real(0)), Eq(op[0].dim(0), 1) && op[0].dim(2) >= 4,
                                "the boxes must have the shape [1, N, 4]");
  const Value anchors = RequireShape(ExpectFloat(op.Real(2)), {count, 4}, "the table of anchors");
  ExpectSameType(offsets, anchors);
  return Compute({1, count, 4}, [&](const Indices& i) {
    const Expr box = i[1];
    const Expr axis = i[2] % 2;
    const auto offset = [&](int first, std::string_view of_y, std::string_view of_x) {
      const auto scale = [&](std::string_view name) { return Const(offsets.dtype(), op.node.Float(name)); };
      return offsets(0, box, first + axis) / Select(Eq(axis, 0), scale(of_y), scale(of_x));
    };
    const Expr centre = offset(0, "y_scale", "x_scale") * anchors(box, 2 + axis) + anchors(box, axis);
    const Expr half = 0.5 * Exp(offset(2, "h_scale", "w_scale")) * anchors(box, 2 + axis);
    return Select(i[2] < 2, centre - half, centre + half);
  });
}

class DetectionPostprocess {
 public:
  explicit DetectionPostprocess(const Builtin& op)
      : op_(op),
        boxes_(DecodedBoxes(op)),
        classes_(CountAttribute(op.node, "num_classes")),
        most_(CountAttribute(op.node, "max_detections")),
        labels_per_box_(CountAttribute(op.node, "max_classes_per_detection")),
        most_per_class_(CountAttribute(op.node, "detections_per_class", 100)) {
    ExpectRank(op[1], 3, "the tensor of scores");
    const Expr columns = op[1].dim(2);
    const Value all =
        RequireShape(ExpectFloat(op.Real(1)), {1, boxes_.dim(1), columns}, "the tensor of scores");
    // A further column in front is the background.
    scores_ = Slice(Require(Pick(all, 0, 0), columns >= classes_, "there are fewer scores than classes"), 1,
                    columns - classes_, classes_);
  }

  Outputs Run() const { return op_.node.Flag("use_regular_nms") ? ForEachClass() : AcrossClasses(); }

 private:
  // Triples [0, class, box]. ONNX keeps the scores above its threshold, and TFLite those that reach it.
  Value Survivors(Value scores, int64_t most) const {
    const float least = std::nextafter(static_cast<float>(op_.node.Float("nms_score_threshold")), -INFINITY);
    return op_.Onnx("NonMaxSuppression", {boxes_, Unsqueeze(scores, {0}), ScalarOf(most),
                                          Float(op_.node.Float("nms_iou_threshold")), Float(least)});
  }

  // Boxes compete by the score of their best class, and each that survives reports its best few.
  Outputs AcrossClasses() const {
    const Value found = Survivors(Unsqueeze(Reduce(Reducer::kMax, scores_, {1}, kDropDims), {0}), most_);
    const Value rows = Compute({most_, classes_}, [&](const Indices& i) {
      return scores_(Position(found, {i[0], 2}), i[1]);
    });
    const int64_t labels = std::min(labels_per_box_, classes_);
    const Value best = op_.OnnxOutputs("TopK", {rows, ScalarOf(labels)}, {}, 2)[1];
    return Report(found.dim(0), found.dim(0) * labels, [&](const Expr& k) {
      return std::pair(Position(found, {k / labels, 2}), Position(best, {k / labels, k % labels}));
    });
  }

  // Each class keeps its own boxes, and the best of them all are reported.
  Outputs ForEachClass() const {
    const Value found = Survivors(Transpose(scores_, {1, 0}), most_per_class_);
    const Value scores = Compute({std::max(found.dim(0).range().max, most_)}, [&](const Indices& i) {
      const Expr score = scores_(Position(found, {i[0], 2}), Position(found, {i[0], 1}));
      return Select(i[0] < found.dim(0), score, Lowest(score.dtype()));
    });
    const Value best = op_.OnnxOutputs("TopK", {scores, ScalarOf(most_)}, {}, 2)[1];
    const Expr count = Min(found.dim(0), most_);
    return Report(count, count, [&](const Expr& k) {
      const Expr row = Position(best, {k});
      return std::pair(Position(found, {row, 2}), Position(found, {row, 1}));
    });
  }

  // `detection` gives the box and the class of each of the first `filled` rows.
  Outputs Report(const Expr& count, const Expr& filled,
                 const std::function<std::pair<Expr, Expr>(const Expr&)>& detection) const {
    const Shape rows = {1, most_ * labels_per_box_};
    const auto column = [&](const Shape& shape, const auto& element) {
      return Compute(shape, [&](const Indices& i) {
        const auto [box, label] = detection(i[1]);
        return Select(i[1] < filled, Cast(DType::kF32, element(i, box, label)), 0);
      });
    };
    using I = const Indices&;
    using E = const Expr&;
    return {column(Joined(rows, {4}), [&](I i, E box, E) { return boxes_(0, box, i[2]); }),
            column(rows, [&](I, E, E label) { return label; }),
            column(rows, [&](I, E box, E label) { return scores_(box, label); }),
            Full({1}, Cast(DType::kF32, count))};
  }

  const Builtin& op_;
  Value boxes_;
  int64_t classes_;
  int64_t most_;
  int64_t labels_per_box_;
  int64_t most_per_class_;
  Value scores_;  // [box, class]
};

Outputs Postprocess(const Builtin& op) {
  // The converter copies every attribute of the TensorFlow node, and the kernel looks only for its own.
  for (const auto& [name, value] : op.node.attributes) op.node.MarkRead(name);
  return DetectionPostprocess(op).Run();
}

// V4 gives the numbers of the boxes and their count, and V5 their scores in between.
Outputs NonMaxSuppression(const Builtin& op) {
  const bool with_scores = op.node.type == "NON_MAX_SUPPRESSION_V5";
  if (with_scores && ScalarElement(op[5], "sigma").AsDouble() != 0)
    Unsupported("soft suppression is not supported");
  const Value found =
      op.Onnx("NonMaxSuppression", {Unsqueeze(op[0], {0}), Unsqueeze(op[1], {0, 1}), op[2], op[3], op[4]});
  const Shape most = ShapeOperand(op.node, 2, "the number of boxes");
  const Value numbers = Compute(most, [&](const Indices& i) { return Cast(DType::kI32, found(i[0], 2)); });
  const Value count = ScalarOf(Cast(DType::kI32, found.dim(0)));
  if (!with_scores) return {numbers, count};
  const Value scores =
      Compute(most, [&](const Indices& i) { return Select(i[0] < found.dim(0), op[1](numbers(i)), 0); });
  return {numbers, scores, count};
}

}  // namespace

Operators DetectionOperators() {
  return {
      Entry("custom.TFLite_Detection_PostProcess", Postprocess),
      Entry("tflite.NON_MAX_SUPPRESSION_V4", NonMaxSuppression),
      Entry("tflite.NON_MAX_SUPPRESSION_V5", NonMaxSuppression),
  };
}

}  // namespace onnxcc::tflite
