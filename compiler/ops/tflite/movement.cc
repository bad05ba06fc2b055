// TFLite's operators that reshape, cut, join and pad. They move the stored elements, whatever those stand
// for.
#include <algorithm>

#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

Value Dimensions(const Builtin& op, const Shape& shape) { return Cast(op.Output().dtype, VectorOf(shape)); }

// The shape is the second input, or in old files an option, in which [0] stands for a scalar.
Outputs ReshapeOperator(const Builtin& op) {
  Ints option = op.node.IntList("shape");
  if (option == Ints{0}) option.clear();
  const bool has_input = op.node.Has(1) && op[1].rank() == 1;
  const std::optional<Ints>& declared = op.Output().dims;
  if (declared && (has_input ? !TryKnownElements(op[1]) : option.empty()))
    return Reshape(op[0], ToShape(*declared));
  return op.Onnx("Reshape", {op[0], has_input ? Cast(DType::kI64, op[1]) : VectorOf(ToShape(option))},
                 {{"allowzero", int64_t{1}}});
}

Outputs Concatenation(const Builtin& op) {
  Values parts;
  for (size_t k = 0; k < op.node.inputs.size(); ++k) parts.push_back(op.Rescaled(k));
  const Value y = op.Onnx("Concat", parts, {{"axis", op.node.Int("axis", 0)}});
  return op.node.String("activation", "NONE") == "NONE" ? y : op.Result(Dequantized(y, op.Output()));
}

Outputs PackOperator(const Builtin& op) {
  const int64_t axis = NormalAxis(op.node.Int("axis", 0), op[0].rank() + 1);
  Values parts;
  for (size_t k = 0; k < op.node.inputs.size(); ++k) {
    ExpectRank(op[k], op[0].rank(), "each input");
    parts.push_back(Unsqueeze(op.Rescaled(k), {axis}));
  }
  return Concat(parts, axis);
}

Outputs UnpackOperator(const Builtin& op) {
  const int64_t axis = NormalAxis(op.node.Int("axis", 0), op[0].rank());
  const int64_t count = std::ssize(op.node.wanted);
  const Value x = Require(op[0], Eq(op[0].dim(axis), count), "there must be an output for each position");
  Values parts;
  for (int64_t k = 0; k < count; ++k) parts.push_back(Pick(x, axis, k));
  return parts;
}

Outputs SplitInto(const Builtin& op, Value x, int64_t axis, const Exprs& sizes) {
  if (sizes.empty()) Invalid("it has no outputs");
  return op.OnnxOutputs("Split", {x, VectorOf(sizes)}, {{"axis", axis}}, op.node.wanted.size());
}

Outputs Split(const Builtin& op) {
  const int64_t axis = op.AxisIn(0, op[1].rank());
  const size_t count = op.node.wanted.size();
  return SplitInto(op, op[1], axis, Exprs(count, op[1].dim(axis) / std::max<size_t>(count, 1)));
}

// One size may be -1, for the rest.
Outputs SplitV(const Builtin& op) {
  const int64_t axis = op.AxisIn(2, op[0].rank());
  Exprs sizes = IndexElements(op[1], "the sizes");
  Expr rest = op[0].dim(axis);
  for (const Expr& size : sizes) rest = rest - Max(size, 0);
  for (Expr& size : sizes) size = Select(size < 0, rest, size);
  return SplitInto(op, op[0], axis, sizes);
}

Outputs SliceOperator(const Builtin& op) {
  Value x = op[0];
  const Exprs starts = IndexElements(RequireShape(op[1], {x.rank()}, "the list of starts"), "the starts");
  const Exprs sizes = IndexElements(RequireShape(op[2], {x.rank()}, "the list of sizes"), "the sizes");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr extent = x.dim(axis);
    Expr count = Select(sizes[axis] < 0, extent - starts[axis], sizes[axis]);
    if (count.Contains(Op::kLoad)) count = RunTimeSize(count, {0, extent.range().max});
    x = Require(x, starts[axis] >= 0 && count >= 0 && starts[axis] <= extent - count,
                "the slice exceeds axis ", axis);
    x = Slice(x, axis, starts[axis], Max(count, 0));
  }
  return x;
}

// NumPy's x[start:end:step, index, None, ...], with a bit of a mask for each entry that is not a plain range.
Outputs StridedSlice(const Builtin& op) {
  ExpectRank(op[1], 1, "the list of starts");
  const auto list = [&](size_t k) {
    return IndexElements(RequireShape(op[k], op[1].shape(), "each list"), "a list");
  };
  const Exprs starts = list(1);
  const Exprs ends = list(2);
  const Exprs steps = list(3);
  const int count = static_cast<int>(starts.size());
  if (count > 31) Invalid("it has more entries than its masks have bits");
  const auto mask = [&](std::string_view name) {
    return [bits = op.node.Int(name, 0)](int k) { return (bits >> k & 1) != 0; };
  };
  const auto from_start = mask("begin_mask");
  const auto to_end = mask("end_mask");
  const auto is_ellipsis = mask("ellipsis_mask");
  const auto is_new = mask("new_axis_mask");
  const auto is_index = mask("shrink_mask");
  const bool end_is_offset = op.node.Flag("end_is_offset");

  Value x = op[0];
  int64_t axis = 0;
  for (int k = 0; k < count; ++k) {
    if (is_ellipsis(k)) {
      const int64_t later = std::ranges::count_if(Iota(k + 1, count), std::not_fn(is_new));
      axis = std::max(axis, x.rank() - later);
    } else if (is_new(k)) {
      x = Unsqueeze(x, {axis++});
    } else if (is_index(k)) {
      x = op.Onnx("Gather", {x, ScalarOf(from_start(k) ? Expr(0) : starts[k])}, {{"axis", axis}});
    } else {
      const Expr backward = steps[k] < 0;
      const Expr start = from_start(k) ? Select(backward, -1, 0) : starts[k];
      Expr end = end_is_offset ? starts[k] + ends[k] : ends[k];
      if (to_end(k)) end = Select(backward, -kIndexLimit, kIndexLimit);
      x = op.Onnx("Slice", {x, VectorOf({start}), VectorOf({end}), VectorOf({axis++}), VectorOf({steps[k]})});
    }
  }
  return x;
}

// TFLite lists the two margins of each axis together. ONNX lists all the leading margins first.
Value PadWith(const Builtin& op, Value x, Value margins, Value fill) {
  margins = Transpose(RequireShape(margins, {x.rank(), 2}, "the table of margins"), {1, 0});
  return op.Onnx("Pad", {x, Reshape(margins, {2 * x.rank()}), fill});
}

Outputs Pad(const Builtin& op) {
  return PadWith(op, op[0], op[1], op.node.Has(2) ? op.Rescaled(2) : ScalarOf(ZeroOf(op.Input(0))));
}

Outputs MirrorPad(const Builtin& op) {
  const int repeats_edge = op.node.Choice("mode", {"REFLECT", "SYMMETRIC"}) == "SYMMETRIC" ? 1 : 0;
  const Value x = op[0];
  const Ints margins =
      KnownInts(RequireShape(ExpectInteger(op[1]), {x.rank(), 2}, "the table of margins"), "the margins");
  if (!std::ranges::all_of(margins, [](int64_t margin) { return margin >= 0 && margin <= kIndexLimit; }))
    Invalid("a margin is negative or too large");
  Shape shape = x.shape();
  Expr fits = Bool(true);
  for (int k = 0; k < x.rank(); ++k) {
    shape[k] = margins[2 * k] + x.dim(k) + margins[2 * k + 1];
    fits = fits && std::max(margins[2 * k], margins[2 * k + 1]) < x.dim(k) + repeats_edge;
  }
  const Value checked = Require(x, fits, "a margin is wider than what it mirrors");
  return Compute(shape, [&](Indices i) {
    for (int k = 0; k < x.rank(); ++k) {
      const Expr position = i[k] - margins[2 * k];
      const Expr ahead = Max(position, -position - repeats_edge);
      i[k] = Min(ahead, 2 * (x.dim(k) - 1) + repeats_edge - ahead);
    }
    return checked(i);
  });
}

Outputs ReverseOperator(const Builtin& op) {
  Value x = op[0];
  for (const int64_t axis : NormalAxes(KnownInts(ExpectInteger(op[1]), "the axes"), x.rank()))
    x = Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
  return x;
}

Operator InBlocks(std::string_view name, std::string_view type) {
  return Entry(name, [=](const Builtin& op) {
    ExpectRank(op[0], 4, "the input");
    const Value y = op.Onnx(type, {Transpose(op[0], {0, 3, 1, 2})}, {{"blocksize", op.node.Int("block", 0)}});
    return Transpose(y, {0, 2, 3, 1});
  });
}

// The operands of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. Each position within a block has a batch of its
// own.
struct BatchBlocks {
  explicit BatchBlocks(const Builtin& op) {
    const Ints sizes = KnownInts(ExpectInteger(op[1]), "the block shape");
    if (std::ssize(sizes) >= op[0].rank() || ElementCount(sizes) < 1 || ElementCount(sizes) > kIndexLimit)
      Invalid("the block shape [", Join(sizes), "] does not fit ", ShapeText(op[0].shape()));
    block = ToShape(sizes);
    margins = KnownElements(RequireShape(ExpectInteger(op[2]), {block.size(), 2}, "the table of margins"),
                            "the margins");
    for (const Expr& margin : margins) {
      if (Proven(margin < 0)) Invalid("a margin is negative");
    }
  }

  Expr Before(size_t k) const { return margins[2 * k]; }
  Expr Both(size_t k) const { return margins[2 * k] + margins[2 * k + 1]; }

  Shape block;
  Exprs margins;
};

Outputs SpaceToBatch(const Builtin& op) {
  const BatchBlocks blocks(op);
  Value x = op[0];
  Shape shape = With(x.shape(), 0, x.dim(0) * Product(blocks.block));
  for (size_t k = 0; k < blocks.block.size(); ++k) {
    const Expr padded = shape[k + 1] + blocks.Both(k);
    x = Require(x, Eq(padded % blocks.block[k], 0), "the blocks do not divide the padded input");
    shape[k + 1] = padded / blocks.block[k];
  }
  const Expr batch = Max(x.dim(0), 1);
  return Compute(shape, [&](Indices i) {
    const Indices phase = Unflatten(i[0] / batch, blocks.block);
    i[0] = i[0] % batch;
    for (size_t k = 0; k < phase.size(); ++k)
      i[k + 1] = i[k + 1] * blocks.block[k] + phase[k] - blocks.Before(k);
    return Select(InBounds(i, x.shape()), x(i), ZeroOf(op.Output()));
  });
}

Outputs BatchToSpace(const Builtin& op) {
  const BatchBlocks blocks(op);
  Value x = Require(op[0], Eq(op[0].dim(0) % Product(blocks.block), 0), "the blocks do not divide the batch");
  Shape shape = With(x.shape(), 0, x.dim(0) / Product(blocks.block));
  for (size_t k = 0; k < blocks.block.size(); ++k) {
    const Expr size = shape[k + 1] * blocks.block[k] - blocks.Both(k);
    x = Require(x, size >= 0, "it crops more than there is");
    shape[k + 1] = Max(size, 0);
  }
  return Compute(shape, [&](Indices i) {
    Indices phase;
    for (size_t k = 0; k < blocks.block.size(); ++k) {
      const Expr position = i[k + 1] + blocks.Before(k);
      phase.push_back(position % blocks.block[k]);
      i[k + 1] = position / blocks.block[k];
    }
    return x(With(i, 0, Flatten(phase, blocks.block) * shape[0] + i[0]));
  });
}

Outputs BroadcastArgs(const Builtin& op) {
  return Dimensions(
      op, BroadcastShapes({ShapeOperand(op.node, 0, "a shape"), ShapeOperand(op.node, 1, "a shape")}));
}

Outputs Fill(const Builtin& op) {
  return Full(ShapeOperand(op.node, 0, "the shape"), OnlyElement(op.Rescaled(1), "the value"));
}

}  // namespace

Operators MovementOperators() {
  using B = const Builtin&;
  return {
      Entry("tflite.BATCH_TO_SPACE_ND", BatchToSpace),
      Entry("tflite.BROADCAST_ARGS", BroadcastArgs),
      Entry("tflite.BROADCAST_TO",
            [](B op) {
              return op.Onnx("Expand", {op[0], op[1]});
            }),
      Entry("tflite.CONCATENATION", Concatenation),
      InBlocks("tflite.DEPTH_TO_SPACE", "DepthToSpace"),
      Entry("tflite.EXPAND_DIMS", [](B op) { return Unsqueeze(op[0], {op.AxisIn(1, op[0].rank() + 1)}); }),
      Entry("tflite.FILL", Fill),
      Entry("tflite.MIRROR_PAD", MirrorPad),
      Entry("tflite.PACK", PackOperator),
      Entry("tflite.PAD", Pad),
      Entry("tflite.PADV2", Pad),
      Entry("tflite.RANGE",
            [](B op) {
              return op.Onnx("Range", {op[0], op[1], op[2]});
            }),
      Entry("tflite.RANK", [](B op) { return op.Stored(ScalarOf(op[0].rank())); }),
      Entry("tflite.RESHAPE", ReshapeOperator),
      Entry("tflite.REVERSE_V2", ReverseOperator),
      Entry("tflite.SHAPE", [](B op) { return Dimensions(op, op[0].shape()); }),
      Entry("tflite.SLICE", SliceOperator),
      Entry("tflite.SPACE_TO_BATCH_ND", SpaceToBatch),
      InBlocks("tflite.SPACE_TO_DEPTH", "SpaceToDepth"),
      Entry("tflite.SPLIT", Split),
      Entry("tflite.SPLIT_V", SplitV),
      Entry("tflite.SQUEEZE",
            [](B op) {
              return op.Onnx("Squeeze", {op[0]}, {{"axes", op.node.IntList("axes")}});
            }),
      Entry("tflite.STRIDED_SLICE", StridedSlice),
      Entry("tflite.TILE",
            [](B op) {
              return op.Onnx("Tile", {op[0], op[1]});
            }),
      Entry("tflite.TRANSPOSE",
            [](B op) {
              return Transpose(op[0], NormalAxes(KnownInts(ExpectInteger(op[1]), "the order"), op[0].rank()));
            }),
      Entry("tflite.UNPACK", UnpackOperator),
      Entry("tflite.ZEROS_LIKE", [](B op) { return Full(op[0].shape(), ConstBits(op[0].dtype(), 0)); }),
  };
}

}  // namespace onnxcc::tflite
