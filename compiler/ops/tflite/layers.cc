// TFLite's convolutions, pools, products and resizing. Its images have their channels last, so they are
// transposed for ONNX's formulas and back. The layout pass then stores them channels last, and the transposes
// cancel.
#include "ops/nn/layers.h"

#include <algorithm>

#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

Value ChannelsFirst(Value x) { return Transpose(x, MovingAxis(x.rank(), x.rank() - 1, 1)); }
Value ChannelsLast(Value x) { return Transpose(x, MovingAxis(x.rank(), 1, x.rank() - 1)); }

Value Image(Value x, int rank = 4) {
  ExpectRank(ExpectFloat(x), rank, "each operand");
  return x;
}

// The attributes `name`_d, `name`_h and `name`_w, for an image of this rank.
Ints PerSpatialAxis(const Builtin& op, std::string_view name, int rank, int64_t fallback) {
  Ints values;
  for (const char axis : std::string_view("dhw").substr(5 - rank))
    values.push_back(op.node.Int(Cat(name, "_", axis), fallback));
  return values;
}

bool PadsSame(const Builtin& op) { return op.node.Choice("padding", {"SAME", "VALID"}) == "SAME"; }

Builtin::Attributes WindowAttributes(const Builtin& op, int rank = 4) {
  return {{"auto_pad", PadsSame(op) ? "SAME_UPPER" : "VALID"},
          {"strides", PerSpatialAxis(op, "stride", rank, 0)},
          {"dilations", PerSpatialAxis(op, "dilation", rank, 1)}};
}

// `order` takes the weights to ONNX's [output, input, taps...].
Outputs Convolve(const Builtin& op, const Ints& order, Builtin::Range hybrid_range) {
  const int rank = static_cast<int>(order.size());
  const Value w = Transpose(Image(op.Real(1), rank), order);
  const Value x = op.Factor(ChannelsFirst(Image(op.Real(0), rank)), 1, rank - 1, hybrid_range);
  const std::optional<int64_t> groups = (x.dim(1) / Max(w.dim(1), 1)).AsInt();
  if (!groups) Unsupported("the number of channels must be known when compiling");
  Builtin::Attributes attributes = WindowAttributes(op, rank);
  attributes["group"] = *groups;
  return ChannelsLast(op.Result(op.Onnx("Conv", {x, w, op.Bias(2, 0, 1)}, attributes)));
}

Outputs Conv2d(const Builtin& op) {
  const std::vector<double>& scales = op.Input(1).scales;
  const bool per_channel = std::ranges::adjacent_find(scales, std::not_equal_to()) != scales.end();
  return Convolve(op, {0, 3, 1, 2}, per_channel ? Builtin::Range::kAsymmetric : Builtin::Range::kSymmetric);
}

Outputs DepthwiseConv2d(const Builtin& op) { return Convolve(op, {3, 0, 1, 2}, Builtin::Range::kAsymmetric); }
Outputs Conv3d(const Builtin& op) { return Convolve(op, {4, 3, 0, 1, 2}, Builtin::Range::kAsymmetric); }

// Replaces `auto_pad` by the `pads` and `output_padding` that give a transposed convolution these `output`
// sizes. TFLite's padding is that of the convolution that would lead back from the output.
void SetTransposedPads(const Builtin& op, const Ints& input, const Ints& kernel, const Ints& output,
                       Builtin::Attributes& attributes) {
  const size_t rank = output.size();
  Ints pads(2 * rank);
  Ints extra;
  for (size_t k = 0; k < rank; ++k) {
    const int64_t stride = std::max<int64_t>(std::get<Ints>(attributes["strides"])[k], 1);
    const int64_t span = (kernel[k] - 1) * std::get<Ints>(attributes["dilations"])[k] + 1;
    const int64_t back = (output[k] - (PadsSame(op) ? 1 : span) + stride) / stride;
    pads[k] = std::max<int64_t>((back - 1) * stride + span - output[k], 0) / 2;
    const int64_t excess = (input[k] - 1) * stride + span - pads[k] - output[k];
    pads[rank + k] = std::max<int64_t>(excess, 0);
    extra.push_back(std::max<int64_t>(-excess, 0));
  }
  attributes.erase("auto_pad");
  attributes.insert({{"pads", pads}, {"output_padding", extra}});
}

// The inputs are the shape of the output, the weights, the data and the bias.
Outputs ConvolveTransposed(const Builtin& op, const Ints& order) {
  const int rank = static_cast<int>(order.size());
  const Value w = Transpose(Image(op.Real(1), rank), order);
  const Value x = op.Factor(ChannelsFirst(Image(op.Real(2), rank)), 1, rank - 1, Builtin::Range::kAsymmetric);
  const Exprs shape = IndexElements(RequireShape(op[0], {rank}, "the output shape"), "the output shape");
  Builtin::Attributes attributes = WindowAttributes(op, rank);
  const std::optional<Ints> sizes = StaticDims(Part(shape, 1, rank - 1));
  const std::optional<Ints> given = StaticDims(Part(x.shape(), 2));
  const std::optional<Ints> kernel = StaticDims(Part(w.shape(), 2));
  if (sizes && given && kernel) SetTransposedPads(op, *given, *kernel, *sizes, attributes);
  const Value y = ChannelsLast(op.Result(op.Onnx("ConvTranspose", {x, w, op.Bias(3, 2, 1)}, attributes)));
  Expr as_asked = Bool(true);
  for (int axis = 1; axis < rank - 1; ++axis) as_asked = as_asked && Eq(y.dim(axis), shape[axis]);
  return Require(y, as_asked, "the output cannot have the shape ", ShapeText(shape));
}

Value Pool(const Builtin& op, std::string_view type, Value x) {
  Builtin::Attributes attributes = WindowAttributes(op);
  attributes["kernel_shape"] = PerSpatialAxis(op, "window", 4, 0);
  return op.Onnx(type, {ChannelsFirst(Image(x))}, attributes);
}

Operator Pooling(std::string_view name, std::string_view type) {
  return Entry(name, [=](const Builtin& op) { return ChannelsLast(op.Result(Pool(op, type, op.Real(0)))); });
}

Outputs L2Pool(const Builtin& op) {
  const Value x = Image(op.Real(0));
  return ChannelsLast(op.Result(Map(Pool(op, "AveragePool", x * x), Sqrt)));
}

// The first hybrid models stored their signed weights as u8.
Value MatrixOf(const Builtin& op) {
  Annotation weights = op.Input(1);
  if (op.Input(0).IsQuantized() || weights.dtype != DType::kU8 || !weights.IsQuantized()) return op.Real(1);
  weights.dtype = DType::kI8;
  std::ranges::fill(weights.zero_points, 0);
  return Dequantized(Cast(DType::kI8, op[1]), weights);
}

Outputs FullyConnected(const Builtin& op) {
  if (op.node.Int("weights_format", 0) != 0) Unsupported("shuffled weights are not supported");
  ExpectRank(op[1], 2, "the matrix of weights");
  const Expr inputs = op[1].dim(1);
  const Value rows =
      op.node.Flag("keep_dims") ? op[0] : Reshape(op[0], {Product(op[0].shape()) / Max(inputs, 1), inputs});
  const Value x = op.Factor(Dequantized(rows, op.Input(0)), 1, 1, op.HybridRange());
  return op.Result(op.Onnx("Gemm", {x, MatrixOf(op), op.Bias(2, 0, 1)}, {{"transB", int64_t{1}}}));
}

Outputs BatchMatMul(const Builtin& op) {
  const auto matrix = [&](size_t k, std::string_view transposed) {
    ExpectMinRank(op[k], 2, "each operand");
    const Value x = op.Real(k);
    return op.node.Flag(transposed) ? Transpose(x, MovingAxis(x.rank(), x.rank() - 1, x.rank() - 2)) : x;
  };
  const Value a = op.Factor(matrix(0, "transpose_a"), 1, 1, op.HybridRange());
  const Value b = matrix(1, "transpose_b");
  if (op.Input(0).IsQuantized() && op.Input(1).IsQuantized() && !op.Output().IsQuantized() &&
      IsInteger(op.Output().dtype))
    Unsupported("an output without a scale is not supported for quantised inputs");
  return op.Result(op.Onnx("MatMul", {a, b}));
}

// An axis of `to` positions that samples one of `from`. TFLite computes the positions in f32.
struct Sampling {
  Sampling(const Builtin& op, const Expr& from, const Expr& to)
      : aligned(op.node.Flag("align_corners")), centred(op.node.Flag("half_pixel")), from(from), to(to) {}

  Expr Nearest(const Expr& position) const {
    if (!aligned && Proven(Eq(to % from, 0))) return position / (to / from);
    const auto real = [](const Expr& e) { return Cast(DType::kF32, e); };
    const Expr shift = aligned ? Select(to > 1, 1, 0) : 0;
    const Expr source = (real(position) + (centred ? 0.5 : 0.0)) * (real(from - shift) / real(to - shift));
    return Clamp(Cast(DType::kIndex, Floor(aligned ? source + 0.5 : source)), 0, from - 1);
  }

  bool aligned;
  bool centred;
  Expr from;
  Expr to;
};

Shape ResizedShape(const Builtin& op) {
  ExpectRank(op[0], 4, "the image");
  const Shape size = ShapeOperand(op.node, 1, "the size");
  if (size.size() != 2) Invalid("the size must be a height and a width");
  return {op[0].dim(0), size[0], size[1], op[0].dim(3)};
}

Outputs ResizeNearest(const Builtin& op) {
  const Shape shape = ResizedShape(op);
  const Value x = Require(op.Rescaled(0), op[0].dim(1) > 0 && op[0].dim(2) > 0, "the image is empty");
  const Sampling rows(op, x.dim(1), shape[1]);
  const Sampling columns(op, x.dim(2), shape[2]);
  return Compute(shape,
                 [&](const Indices& i) { return x(i[0], rows.Nearest(i[1]), columns.Nearest(i[2]), i[3]); });
}

Outputs ResizeBilinear(const Builtin& op) {
  const Value sizes = VectorOf(Permuted(ResizedShape(op), {0, 3, 1, 2}));
  std::string positions = op.node.Flag("half_pixel") ? "half_pixel" : "asymmetric";
  if (op.node.Flag("align_corners")) positions = "align_corners";
  const Value y = op.Onnx("Resize", {ChannelsFirst(Image(op.Real(0))), {}, {}, sizes},
                          {{"mode", "linear"}, {"coordinate_transformation_mode", positions}});
  return ChannelsLast(op.Result(y));
}

}  // namespace

Operators LayerOperators() {
  return {
      Pooling("tflite.AVERAGE_POOL_2D", "AveragePool"),
      Entry("tflite.BATCH_MATMUL", BatchMatMul),
      Entry("tflite.CONV_2D", Conv2d),
      Entry("tflite.CONV_3D", Conv3d),
      Entry("tflite.CONV_3D_TRANSPOSE",
            [](const Builtin& op) {
              return ConvolveTransposed(op, {4, 3, 0, 1, 2});
            }),
      Entry("tflite.DEPTHWISE_CONV_2D", DepthwiseConv2d),
      Entry("tflite.FULLY_CONNECTED", FullyConnected),
      Entry("tflite.L2_POOL_2D", L2Pool),
      Pooling("tflite.MAX_POOL_2D", "MaxPool"),
      Entry("tflite.RESIZE_BILINEAR", ResizeBilinear),
      Entry("tflite.RESIZE_NEAREST_NEIGHBOR", ResizeNearest),
      Entry("tflite.TRANSPOSE_CONV",
            [](const Builtin& op) {
              return ConvolveTransposed(op, {3, 0, 1, 2});
            }),
  };
}

}  // namespace onnxcc::tflite
