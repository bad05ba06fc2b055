// Pad and CenterCropPad, one axis after another. A load outside a tensor gives zero, so padding with zeros is
// only a shifted load. The other modes fold the position back into the tensor. For a margin of two:
//
//   edge  a a | a b c      reflect  c b | a b c      wrap  b c | a b c
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

// The position in [0, extent) that padding repeats at `position`.
Expr Repeated(std::string_view mode, const Expr& position, const Expr& extent) {
  const Expr last = extent - 1;
  if (mode == "edge") return Clamp(position, 0, last);
  if (mode == "wrap") return position % extent;
  const bool reflects_once = Proven(position >= -last && position <= 2 * last);
  const Expr ahead = reflects_once ? Max(position, -position) : position % Max(2 * last, 1);
  return Min(ahead, 2 * last - ahead);
}

// Negative margins crop.
Value PadAxis(const OnnxNode& node, Value x, int64_t axis, const Expr& before, const Expr& after,
              std::string_view mode, const Expr& fill) {
  if (before.AsInt() == 0 && after.AsInt() == 0) return x;
  const Expr size = InTermsOfInputs(node, before + x.dim(axis) + after);
  if (Proven(size < 0)) Invalid("the pads remove more than there is");
  const Shape shape = With(x.shape(), axis, AsDimension(node, size, "the padded size"));
  if (mode == "constant") {
    return Compute(shape, [&](const Indices& i) {
      const Indices at = With(i, axis, i[axis] - before);
      const bool zero = fill.Is(Op::kConst) && fill.payload() == 0;
      return zero ? x(at) : Select(InBounds({at[axis]}, {x.dim(axis)}), x(at), fill);
    });
  }
  const Expr skipped = Max(-before, 0);
  const Expr kept = x.dim(axis) - skipped - Max(-after, 0);
  x = Require(x, kept > 0 || Eq(size, 0), "an empty axis has nothing to repeat");
  return Compute(shape, [&](const Indices& i) {
    const Expr position = i[axis] - Max(before, 0);
    const Expr repeated = Repeated(mode, position, kept);
    // Along the last axis, lowering gives the stretch between the margins a loop of its own.
    const Expr source =
        axis + 1 < x.rank() ? repeated : Select(InBounds({position}, {kept}), position, repeated);
    return x(With(i, axis, skipped + source));
  });
}

Expr PadFill(const OnnxNode& node) {
  const DType type = node[0].dtype();
  if (node.version < 11) return Const(type, node.Float("value", 0));
  if (!node.Has(2) || Product(node[2].shape()).AsInt() == 0) return ConstBits(type, 0);
  ExpectSameType(node[0], node[2]);
  return ScalarElement(node[2], "the constant value");
}

Outputs Pad(const OnnxNode& node) {
  Value x = node[0];
  const std::string mode = node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Exprs pads = node.version < 11 ? AttributeIndices(node, "pads") : IndexElements(node[1], "the pads");
  const Ints axes = NormalAxes(node.Has(3) ? KnownInts(node[3], "the axes") : Iota(0, x.rank()), x.rank());
  if (pads.size() != 2 * axes.size()) Invalid("there must be two pads for each of ", axes.size(), " axes");
  const Expr fill = PadFill(node);
  for (size_t k = 0; k < axes.size(); ++k)
    x = PadAxis(node, x, axes[k], pads[k], pads[axes.size() + k], mode, fill);
  return x;
}

Outputs CenterCropPad(const OnnxNode& node) {
  Value x = node[0];
  const Shape sizes = ShapeOperand(node, 1, "the shape");
  const Ints axes = NormalAxes(node.IntList("axes", Iota(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) Invalid("there must be a size for each of ", axes.size(), " axes");
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr excess = x.dim(axes[k]) - sizes[k];
    x = Slice(x, axes[k], Select(excess < 0, -(-excess / 2), excess / 2), sizes[k]);
  }
  return x;
}

}  // namespace

Operators PaddingOperators() { return {{"CenterCropPad", 18, CenterCropPad}, {"Pad", 2, Pad}}; }

}  // namespace onnxcc
