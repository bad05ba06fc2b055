// Convolutions. Each is one sum of products with affine loads, and no kernel of its own. In one dimension:
//
//   y[n, m, p] = sum over c and k of x[n, c, p * stride + k * dilation - pad] * w[m, c, k]
//
// A load outside `x` gives zero, which is the padding. Layout, tiles and im2col are left to the later stages.
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/nn/window.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

// A point of a grouped sum.
struct GroupedPoint {
  Expr batch;
  Expr group;
  Expr output;  // Within the group, as is `input`.
  Expr input;
  Indices position;
  Indices tap;
};

// Sums `term` over the inputs of a group and the taps, into [batch, groups * outputs, positions...].
Value GroupedSum(const Expr& batch, int64_t groups, const Expr& outputs, const Expr& inputs,
                 const Shape& positions, const Shape& taps,
                 const std::function<Expr(const GroupedPoint&)>& term) {
  const Shape shape = Joined({batch, outputs * groups}, positions);
  // The groups get an axis of their own, unless there is one group or each has one output.
  const bool two_axes = groups > 1 && outputs.AsInt() != 1;
  const Value sum = Sum(two_axes ? Joined({batch, groups, outputs}, positions) : shape,
                        Inserted(taps, 0, inputs), [&](Indices i, const Indices& r) {
                          if (!two_axes) i = Inserted(i, groups > 1 ? 2 : 1, 0);
                          return term({i[0], i[1], i[2], r[0], Part(i, 3), Part(r, 1)});
                        });
  return two_axes ? Reshape(sum, shape) : sum;
}

// Checks what both kinds of convolution demand, and returns the number of groups.
int64_t ReadGroups(const OnnxNode& node, Value x, Value w) {
  ExpectMinRank(ExpectNumber(x), 3, "the input");
  ExpectRank(w, x.rank(), "the weights");
  ExpectSameType(x, w);
  const Ints kernel = node.IntList("kernel_shape");
  const std::optional<Ints> actual = StaticDims(Spatial(w.shape()));
  if (!kernel.empty() && actual && kernel != actual) {
    Invalid("'kernel_shape' differs from the weights ", ShapeText(w.shape()));
  }
  return CountAttribute(node, "group", 1);
}

Value RequireChannels(Value x, Value w, int64_t groups, const Expr& channels) {
  return Require(x, Eq(x.dim(1), channels) && Eq(w.dim(0) % groups, 0), "the weights ", ShapeText(w.shape()),
                 " in ", groups, " group(s) do not fit the input ", ShapeText(x.shape()));
}

// One axis of a transposed convolution, which adds x[i] * w[k] at i * stride + k * dilation. Writing that
// place as position * stride + phase, each phase is an ordinary convolution with every stride-th weight.
struct TransposedAxis {
  Expr size;
  Expr cropped;  // The places before the first output.
  int64_t stride;
  int64_t dilation;
  Expr span;

  Expr Taps() const { return stride == 1 ? (span - 1) / dilation + 1 : CeilDiv(span, stride); }
  Expr Positions() const { return CeilDiv(cropped % stride + size, stride); }
  // Taps count towards later inputs, as in a convolution.
  Expr Lag(const Expr& tap) const { return (Taps() - 1 - tap) * (stride == 1 ? dilation : 1); }
  Expr Input(const Expr& position, const Expr& tap) const { return cropped / stride + position - Lag(tap); }
  // The position in the kernel. Where the dilation leaves a gap it is outside, and so loads a zero.
  Expr Weight(const Expr& phase, const Expr& tap) const {
    const Expr offset = Lag(tap) * stride + phase;
    return Select(Eq(offset % dilation, 0), offset / dilation, -1);
  }
};

std::vector<TransposedAxis> ReadTransposedAxes(const OnnxNode& node, const Shape& input,
                                               const Shape& kernel) {
  const size_t rank = input.size();
  const Ints strides = SpatialList(node, "strides", rank, 1);
  const Ints dilations = SpatialList(node, "dilations", rank, 1);
  const Ints pads = SpatialList(node, "pads", 2 * rank, 0);
  const Ints extra = SpatialList(node, "output_padding", rank, 0);
  const std::string mode = node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const size_t given = node.IntList("output_shape").size();  // Some files include the batch and the channels.
  const Ints sizes = SpatialList(node, "output_shape", given == rank + 2 ? given : rank, 1);
  NoteOverriddenPads(node);
  std::vector<TransposedAxis> axes;
  for (size_t k = 0; k < rank; ++k) {
    const Expr span = (kernel[k] - 1) * dilations[k] + 1;
    const Expr full = (input[k] - 1) * strides[k] + span + extra[k];
    Expr before = mode == "NOTSET" ? pads[k] : 0;
    Expr size = full - before - (mode == "NOTSET" ? pads[rank + k] : 0);
    if (given > 0 || mode.starts_with("SAME")) {
      size = given > 0 ? sizes[sizes.size() - rank + k] : input[k] * strides[k];
      const Expr total = Max(full - size, 0);
      before = mode == "SAME_UPPER" ? total / 2 : CeilDiv(total, 2);
    }
    if (Proven(size < 0) || Proven(kernel[k] < 1)) Invalid("the kernel and the pads leave no output");
    axes.push_back({Max(size, 0), before, strides[k], dilations[k], span});
  }
  return axes;
}

Outputs ConvTranspose(const OnnxNode& node) {
  const Value w = node[1];
  const int64_t groups = ReadGroups(node, node[0], w);
  const Value x = RequireChannels(node[0], w, groups, w.dim(0));
  const std::vector<TransposedAxis> axes = ReadTransposedAxes(node, Spatial(x.shape()), Spatial(w.shape()));
  Shape split;
  Shape taps;
  Shape merged = {x.dim(0), w.dim(1) * groups};
  for (const TransposedAxis& axis : axes) {
    split.push_back(axis.Positions());
    if (axis.stride > 1) split.push_back(axis.stride);
    taps.push_back(axis.Taps());
    merged.push_back(axis.Positions() * axis.stride);
  }
  const Expr inputs = w.dim(0) / groups;
  Value y = GroupedSum(x.dim(0), groups, w.dim(1), inputs, split, taps, [&](const GroupedPoint& p) {
    Indices in_x = {p.batch, p.group * inputs + p.input};
    Indices in_w = {in_x[1], p.output};
    auto next = p.position.begin();
    for (size_t k = 0; k < axes.size(); ++k) {
      in_x.push_back(axes[k].Input(*next++, p.tap[k]));
      in_w.push_back(axes[k].Weight(axes[k].stride > 1 ? *next++ : 0, p.tap[k]));
    }
    return x(in_x) * w(in_w);
  });
  y = Reshape(AddBias(y, node.Optional(2)), merged);
  for (int k = 0; k < axes.size(); ++k) y = Slice(y, 2 + k, axes[k].cropped % axes[k].stride, axes[k].size);
  return y;
}

Outputs Col2Im(const OnnxNode& node) {
  ExpectRank(node[0], 3, "the input");
  const Window window =
      ReadWindow(node, ShapeOperand(node, 1, "the image shape"), ShapeOperand(node, 2, "the block shape"));
  const Expr block = Product(window.kernel);
  const Expr channels = node[0].dim(1) / block;
  const DType type = node[0].dtype();
  const Value x = RequireShape(Cast(type == DType::kBool ? DType::kI32 : type, node[0]),
                               {node[0].dim(0), channels * block, Product(window.output)}, "the input");
  const Value sums =
      Sum(Joined({x.dim(0), channels}, window.input), window.kernel, [&](const Indices& i, const Indices& r) {
        Indices column;
        Expr covered = Bool(true);
        for (size_t k = 0; k < r.size(); ++k) {
          const Expr start = i[2 + k] + window.pads_before[k] - r[k] * window.dilations[k];
          column.push_back(start / window.strides[k]);
          covered = covered && Eq(start % window.strides[k], 0);
        }
        return Select(covered && InBounds(column, window.output),
                      x(i[0], i[1] * block + Flatten(r, window.kernel), Flatten(column, window.output)), 0);
      });
  return Cast(type, sums);
}

}  // namespace

Value PerChannel(Value vector, Value image) {
  ExpectMinRank(image, 2, "the input");
  return Reshape(RequireShape(vector, {image.dim(1)}, "the vector for the channels"),
                 With(Shape(image.rank() - 1, 1), 0, image.dim(1)));
}

Value AddBias(Value image, Value bias) {
  if (!bias.defined()) return image;
  ExpectMinRank(image, 2, "the input");
  ExpectSameType(image, bias);
  bias = RequireShape(bias, {image.dim(1)}, "the bias");
  return Compute(image.shape(), [&](const Indices& i) { return image(i) + bias(i[1]); });
}

Value Conv(const OnnxNode& node, Value x, Value w) {
  const int64_t groups = ReadGroups(node, x, w);
  x = RequireChannels(x, w, groups, w.dim(1) * groups);
  const Window window = ReadWindow(node, Spatial(x.shape()), Spatial(w.shape()));
  const Expr outputs = w.dim(0) / groups;
  return GroupedSum(
      x.dim(0), groups, outputs, w.dim(1), window.output, window.kernel, [&](const GroupedPoint& p) {
        return x(Joined({p.batch, p.group * w.dim(1) + p.input}, window.Source(p.position, p.tap))) *
               w(Joined({p.group * outputs + p.output, p.input}, p.tap));
      });
}

Operators ConvolutionOperators() {
  return {
      {"Col2Im", 18, Col2Im},
      {"Conv", 1, [](const OnnxNode& n) { return AddBias(Conv(n, n[0], n[1]), n.Optional(2)); },
       Operator::kWidened},
      {"ConvTranspose", 1, ConvTranspose, Operator::kWidened},
  };
}

}  // namespace onnxcc
