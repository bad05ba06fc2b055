// TFLite's operators that read, write or give positions.
#include "ops/tensor/indexing.h"

#include <algorithm>

#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

// The leading `batch_dims` axes of the data and of the indices go together.
Outputs GatherOperator(const Builtin& op) {
  const Value x = op[0];
  const int64_t axis = NormalAxis(op.node.Int("axis", 0), x.rank());
  int64_t batch = op.node.Int("batch_dims", 0);
  if (batch < 0) batch += op[1].rank();
  if (batch == 0) return Gather(x, op[1], axis);
  if (batch < 0 || batch > axis || batch > op[1].rank()) Invalid("batch_dims does not fit the inputs");
  const Shape own = Part(op[1].shape(), batch);
  const Value indices = CheckedIndices(
      RequireShape(op[1], Joined(Part(x.shape(), 0, batch), own), "the tensor of indices"), x.dim(axis));
  const int64_t end = axis + std::ssize(own);
  return Compute(Joined(Joined(Part(x.shape(), 0, axis), own), Part(x.shape(), axis + 1)),
                 [&](const Indices& i) {
                   const Expr position = indices(Joined(Part(i, 0, batch), Part(i, axis, end)));
                   return x(Inserted(Joined(Part(i, 0, axis), Part(i, end)), axis, position));
                 });
}

Outputs EmbeddingLookup(const Builtin& op) {
  return Gather(op.Output().dtype == op[1].dtype() ? op[1] : op.Real(1), op[0], 0);
}

// Updates at the same place add up.
Outputs ScatterNd(const Builtin& op) {
  const Value zeros = Full(ShapeOperand(op.node, 2, "the shape"), ConstBits(op[1].dtype(), 0));
  return op.Onnx("ScatterND", {zeros, op[0], op[1]}, {{"reduction", "add"}});
}

// A start that is too large moves back until the update fits.
Outputs DynamicUpdateSlice(const Builtin& op) {
  const Value x = op[0];
  Value update = op[1];
  ExpectSameType(x, update);
  ExpectRank(update, x.rank(), "the update");
  Exprs starts = IndexElements(RequireShape(op[2], {x.rank()}, "the list of starts"), "the starts");
  for (int k = 0; k < x.rank(); ++k) {
    update = Require(update, update.dim(k) <= x.dim(k), "the update is larger than the tensor");
    starts[k] = Max(Min(starts[k], x.dim(k) - update.dim(k)), 0);
  }
  return Update(x, update.shape(), [&](const Indices& i) {
    Indices at = i;
    for (size_t k = 0; k < at.size(); ++k) at[k] = at[k] + starts[k];
    return Write{at, update(i)};
  });
}

// Unlike in ONNX, a negative index marks nothing.
Outputs OneHot(const Builtin& op) {
  const Value indices = ExpectInteger(op[0]);
  const Shape depth = ShapeOperand(op.node, 1, "the depth");
  if (depth.size() != 1) Invalid("the depth must be one number");
  ExpectSameType(op[2], op[3]);
  const int64_t axis = NormalAxis(op.node.Int("axis", 0), indices.rank() + 1);
  return Compute(Inserted(indices.shape(), axis, depth[0]), [&](const Indices& i) {
    return Select(Eq(Cast(DType::kIndex, indices(Without(i, axis))), i[axis]), OnlyElement(op[2], "the mark"),
                  OnlyElement(op[3], "the background"));
  });
}

Outputs ReverseSequence(const Builtin& op) {
  const Value x = op[0];
  const int64_t time = NormalAxis(op.node.Int("time_axis", 0), x.rank());
  const int64_t batch = NormalAxis(op.node.Int("batch_axis", 0), x.rank());
  Ints order = NormalAxes({time, batch}, x.rank());
  std::ranges::copy_if(Iota(0, x.rank()), std::back_inserter(order),
                       [&](int64_t k) { return k != time && k != batch; });
  return Transpose(op.Onnx("ReverseSequence", {Transpose(x, order), op[1]}), Inverse(order));
}

Outputs TopK(const Builtin& op) {
  const Values best = op.OnnxOutputs("TopK", {op[0], op[1]}, {}, 2);
  return {best[0], op.Stored(best[1], 1)};
}

Outputs Unique(const Builtin& op) {
  const Values found = op.OnnxOutputs("Unique", {op[0]}, {{"sorted", int64_t{0}}}, 3);
  return {found[0], op.Stored(found[2], 1)};
}

Outputs WhereOperator(const Builtin& op) { return op.Stored(Transpose(op.Onnx("NonZero", {op[0]}), {1, 0})); }

}  // namespace

Operators IndexingOperators() {
  return {
      Entry("tflite.DYNAMIC_UPDATE_SLICE", DynamicUpdateSlice),
      Entry("tflite.EMBEDDING_LOOKUP", EmbeddingLookup),
      Entry("tflite.GATHER", GatherOperator),
      Entry("tflite.GATHER_ND",
            [](const Builtin& op) {
              return op.Onnx("GatherND", {op[0], op[1]});
            }),
      Entry("tflite.ONE_HOT", OneHot),
      Entry("tflite.REVERSE_SEQUENCE", ReverseSequence),
      Entry("tflite.SCATTER_ND", ScatterNd),
      Entry("tflite.TOPK_V2", TopK),
      Entry("tflite.UNIQUE", Unique),
      Entry("tflite.WHERE", WhereOperator),
  };
}

}  // namespace onnxcc::tflite
