// Reductions over a sliding window, or over a whole image.
#include <algorithm>

#include "ops/checks.h"
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/nn/window.h"
#include "ops/tensor/indexing.h"

namespace onnxcc {
namespace {

Ints SpatialAxes(Value x) {
  ExpectMinRank(ExpectNumber(x), 2, "the input");
  return Iota(2, x.rank());
}

Shape ReadKernel(const OnnxNode& node, Value x) {
  if (node.IntList("kernel_shape").empty()) Invalid("the attribute 'kernel_shape' is missing");
  return ToShape(SpatialList(node, "kernel_shape", SpatialAxes(x).size(), 1));
}

Window ReadPoolWindow(const OnnxNode& node, Value x) {
  const Shape kernel = ReadKernel(node, x);
  return ReadWindow(node, Spatial(x.shape()), kernel,
                    node.Flag("ceil_mode") ? Overhang::kKept : Overhang::kDropped);
}

// Reduces term(position in the output, position in `x`) over each window.
Value Pool(Reducer reducer, Value x, const Window& window, const Term& term) {
  return Reduce(reducer, Joined(Part(x.shape(), 0, 2), window.output), window.kernel,
                [&](const Indices& i, const Indices& r) {
                  return term(i, Joined(Part(i, 0, 2), window.Source(Spatial(i), r)));
                });
}

Value WindowSums(Value x, const Window& window) {
  return Pool(Reducer::kSum, x, window, [&](const Indices&, const Indices& at) { return x(at); });
}

// The flat position in `x` of the first element of each window that equals its maximum.
Value MaxPositions(const OnnxNode& node, Value x, Value maxima) {
  const Window window = ReadPoolWindow(node, x);
  const Expr area = Product(window.input);
  const Value first = Pool(Reducer::kMin, x, window, [&](const Indices& i, const Indices& at) {
    const Expr found = InBounds(Spatial(at), window.input) && (Eq(x(at), maxima(i)) || IsNan(x(at)));
    return Cast(DType::kI32, Select(found, Flatten(Spatial(at), window.input), area - 1));
  });
  Ints order = Iota(0, std::ssize(window.input));
  if (node.Flag("storage_order")) std::ranges::reverse(order);
  return Compute(first.shape(), [&](const Indices& i) {
    const Indices at = Unflatten(Cast(DType::kIndex, first(i)), window.input);
    return (i[0] * x.dim(1) + i[1]) * area + Flatten(Permuted(at, order), Permuted(window.input, order));
  });
}

Outputs MaxPoolOperator(const OnnxNode& node) {
  const Value y = MaxPool(node, node[0]);
  return {y, MaxPositions(node, node[0], y)};
}

// The p-norm, given how to sum.
Value Norm(const OnnxNode& node, const std::function<Value(Value)>& sum) {
  const Value x = ExpectFloat(node[0]);
  const int64_t p = node.Int("p", 2);
  if (p < 1) Invalid("the attribute 'p' must be positive");
  if (p == 1) return sum(Map(x, Abs));
  if (p == 2) return Map(sum(x * x), Sqrt);
  return Map(sum(Map(x, [&](const Expr& e) { return Pow(Abs(e), p); })),
             [&](const Expr& e) { return Pow(e, 1 / static_cast<double>(p)); });
}

Outputs LpPool(const OnnxNode& node) {
  return Norm(node, [&](Value x) { return WindowSums(x, ReadPoolWindow(node, x)); });
}

Outputs GlobalLpPool(const OnnxNode& node) {
  return Norm(node, [](Value x) { return Reduce(Reducer::kSum, x, SpatialAxes(x), kKeepDims); });
}

Outputs GlobalMaxPool(const OnnxNode& node) {
  return Reduce(Reducer::kMax, node[0], SpatialAxes(node[0]), kKeepDims);
}

// The indices are flat positions in the output, whose shape is given or else implied by the attributes.
Outputs MaxUnpool(const OnnxNode& node) {
  const Value x = node[0];
  const Shape kernel = ReadKernel(node, x);
  const size_t rank = kernel.size();
  const Ints strides = SpatialList(node, "strides", rank, 1);
  const Ints pads = SpatialList(node, "pads", 2 * rank, 0);
  Shape shape = x.shape();
  for (size_t k = 0; k < rank; ++k) {
    shape[2 + k] = Max((shape[2 + k] - 1) * strides[k] + kernel[k] - pads[k] - pads[rank + k], 0);
  }
  if (node.Has(2)) shape = ShapeOperand(node, 2, "the output shape");
  if (std::ssize(shape) != x.rank()) Invalid("the output shape must have ", x.rank(), " dimensions");
  const Value indices =
      CheckedIndices(RequireShape(node[1], x.shape(), "the tensor of indices"), Product(shape));
  const Value flat =
      Update(Full({Product(shape)}, Const(x.dtype(), 0)), x.shape(), [&](const Indices& i) -> Write {
        return {{Cast(DType::kIndex, indices(i))}, x(i)};
      });
  return Reshape(flat, shape);
}

}  // namespace

Value MaxPool(const OnnxNode& node, Value x) {
  const Window window = ReadPoolWindow(node, x);
  return Pool(Reducer::kMax, x, window, [&](const Indices&, const Indices& at) {
    return Select(InBounds(Spatial(at), window.input), x(at), Lowest(x.dtype()));
  });
}

Value AveragePool(const OnnxNode& node, Value x) {
  const Window window = ReadPoolWindow(node, x);
  // What counts is the input, or the input with its pads, but never the overhang of `ceil_mode`.
  Window counted = window;
  if (node.Flag("count_include_pad")) {
    for (size_t k = 0; k < window.input.size(); ++k) {
      counted.input[k] = window.pads_before[k] + window.input[k] + window.pads_after[k];
      counted.pads_before[k] = 0;
    }
  }
  const auto counts = [&](const Indices& i, const Indices& r) {
    return InBounds(counted.Source(i, r), counted.input);
  };
  const Value sums = WindowSums(x, window);
  if (Proven(counts(Axes(window.output), Axes(window.kernel, x.rank() - 2))))
    return sums / Product(window.kernel);
  return sums / Sum(window.output, window.kernel,
                    [&](const Indices& i, const Indices& r) { return Cast(x.dtype(), counts(i, r)); });
}

Value WholeWindowMeans(const OnnxNode& node, Value x) {
  ExpectMinRank(x, 3, "the input");
  const Window window = ReadPoolWindow(node, x);
  return WindowSums(x, window) / Product(window.kernel);
}

Value GlobalAveragePool(Value x) { return Mean(x, SpatialAxes(x), kKeepDims); }

Operators PoolingOperators() {
  return {
      {"AveragePool", 1, [](const OnnxNode& n) { return AveragePool(n, ExpectFloat(n[0])); },
       Operator::kWidened},
      {"GlobalAveragePool", 1, [](const OnnxNode& n) { return GlobalAveragePool(ExpectFloat(n[0])); },
       Operator::kWidened},
      {"GlobalLpPool", 2, GlobalLpPool, Operator::kWidened},
      {"GlobalMaxPool", 1, GlobalMaxPool, Operator::kWidened},
      {"LpPool", 2, LpPool, Operator::kWidened},
      {"MaxPool", 1, MaxPoolOperator, Operator::kWidened},
      {"MaxUnpool", 9, MaxUnpool},
  };
}

}  // namespace onnxcc
