// The operators that take parts of a tensor.
#include <algorithm>

#include "ops/checks.h"
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/size_samples.h"

namespace onnxcc {
namespace {

// `count` as a dimension that is at most `extent`.
Expr PartSize(const OnnxNode& node, const Expr& count, const Expr& extent) {
  if (count.Contains(Op::kLoad))
    return RunTimeSize(count, {0, std::clamp<int64_t>(count.range().max, 0, extent.range().max)});
  return HasFloats(count) ? AsDimension(node, Max(count, 0), "the length of a part") : Max(count, 0);
}

// x[start:end:step] along an axis.
Value SliceRange(const OnnxNode& node, Value x, int64_t axis, const Expr& start, const Expr& end,
                 const Expr& step) {
  x = Require(x, Ne(step, 0), "a step is zero");
  const Expr extent = x.dim(axis);
  const auto absolute = [&](const Expr& position) {
    return Select(position < 0, position + extent, position);
  };
  const Expr from = absolute(start);
  const Expr to = absolute(end);
  // This is min(to, extent) - max(from, 0), in a form in which the sizes in `from` and `to` can cancel.
  const Expr ahead = Min(Min(to - from, extent - from), Min(to, extent));
  const Expr top = Clamp(from, 0, extent - 1);
  const Expr behind = top - Clamp(to, -1, extent - 1);
  const Expr backward = step < 0;
  const Expr count = CeilDiv(Max(Select(backward, behind, ahead), 0), Max(Max(step, -step), 1));
  return Slice(x, axis, Select(backward, top, Max(from, 0)), PartSize(node, count, extent), step);
}

Outputs SliceOperator(const OnnxNode& node) {
  Value x = node[0];
  const Exprs starts =
      node.version < 10 ? AttributeIndices(node, "starts") : IndexElements(node[1], "the starts");
  const Exprs ends = node.version < 10 ? AttributeIndices(node, "ends") : IndexElements(node[2], "the ends");
  const Exprs steps = node.Has(4) ? IndexElements(node[4], "the steps") : Exprs(starts.size(), 1);
  const Ints axes = NormalAxes(AxesOperand(node, 3, Iota(0, std::ssize(starts))), x.rank());
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    Invalid("the starts, ends, axes and steps differ in length");
  }
  for (size_t k = 0; k < axes.size(); ++k) x = SliceRange(node, x, axes[k], starts[k], ends[k], steps[k]);
  return x;
}

Exprs SplitSizes(const OnnxNode& node, const Expr& extent) {
  Exprs sizes = node.Has(1) ? IndexElements(node[1], "the sizes") : AttributeIndices(node, "split");
  if (!sizes.empty()) return sizes;
  const int64_t parts = std::ssize(node.wanted);
  if (parts == 0 || node.Int("num_outputs", parts) != parts)
    Invalid("'num_outputs' differs from the outputs");
  if (node.version < 18) return Exprs(parts, extent / parts);
  const Expr most = CeilDiv(extent, parts);
  for (int64_t k = 0; k < parts; ++k) sizes.push_back(Clamp(extent - most * k, 0, most));
  return sizes;
}

Outputs Split(const OnnxNode& node) {
  const int64_t axis = NormalAxis(node.Int("axis", 0), node[0].rank());
  const Expr extent = node[0].dim(axis);
  const Exprs sizes = SplitSizes(node, extent);
  if (sizes.size() != node.wanted.size()) Invalid("there must be a size for each output");
  Exprs starts = {0};
  Expr valid = Bool(true);
  for (const Expr& size : sizes) {
    valid = valid && size >= 0;
    starts.push_back(starts.back() + size);
  }
  const Value x = Require(node[0], valid && Eq(starts.back(), extent), "the sizes ", ShapeText(sizes),
                          " do not divide a dimension of ", extent);
  Values parts;
  for (size_t k = 0; k < sizes.size(); ++k)
    parts.push_back(Slice(x, axis, starts[k], PartSize(node, sizes[k], extent)));
  return parts;
}

Outputs Trilu(const OnnxNode& node) {
  const Value x = node[0];
  ExpectMinRank(x, 2, "the input");
  const Expr diagonal = node.Has(1) ? Cast(DType::kIndex, OnlyElement(ExpectInteger(node[1]), "k")) : 0;
  const bool upper = node.Flag("upper", true);
  return Compute(x.shape(), [&](const Indices& i) {
    const Expr above = i.back() - i[i.size() - 2];
    return Select(upper ? above >= diagonal : above <= diagonal, x(i), ConstBits(x.dtype(), 0));
  });
}

Outputs ReverseSequence(const OnnxNode& node) {
  const Value x = node[0];
  ExpectMinRank(x, 2, "the input");
  const int64_t batch = NormalAxis(node.Int("batch_axis", 1), 2);
  const int64_t time = NormalAxis(node.Int("time_axis", 0), 2);
  if (batch == time) Invalid("the batch axis and the time axis are the same");
  const Value lengths =
      IndicesBelow(RequireShape(node[1], {x.dim(batch)}, "the list of lengths"), x.dim(time) + 1);
  return Compute(x.shape(), [&](const Indices& i) {
    const Expr end = Cast(DType::kIndex, lengths(i[batch]));
    return x(With(i, time, Select(i[time] < end, end - 1 - i[time], i[time])));
  });
}

}  // namespace

Operators SlicingOperators() {
  return {
      {"ReverseSequence", 10, ReverseSequence},
      {"Slice", 1, SliceOperator},
      {"Split", 2, Split},
      {"Trilu", 14, Trilu},
  };
}

}  // namespace onnxcc
