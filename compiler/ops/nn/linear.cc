// Matrix products. Each is one sum of products, which the planner tiles just as it does a convolution.
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

// Multiplies each row of the input by the matrices that its row of indices selects, as a mixture of experts
// does.
Outputs GroupedMatMul(const OnnxNode& node) {
  const Value x = Operand(node, 0, 2, "the input");
  const Value stored = Operand(node, 1, 3, "the stack of weights");
  const Ints order = node.Flag("transB") ? Ints{0, 2, 1} : Ints{0, 1, 2};
  const Shape stack = Permuted(stored.shape(), order);
  const Value w = Require(stored, Eq(stack[1], x.dim(1)), "the shapes ", ShapeText(x.shape()), " and ",
                          ShapeText(stack), " cannot be multiplied");
  ExpectRank(node[2], 2, "the tensor of group indices");
  const Shape selections = {x.dim(0), node[2].dim(1)};
  const Value groups =
      IndicesBelow(RequireShape(node[2], selections, "the tensor of group indices"), stack[0]);
  const auto group = [&](const Indices& i) { return Cast(DType::kIndex, groups(i[0], i[1])); };
  const Value y = Sum(Joined(selections, {stack[2]}), {x.dim(1)}, [&](const Indices& i, const Indices& r) {
    return x(i[0], r[0]) * w(Permuted({group(i), r[0], i[2]}, order));
  });
  if (!node.Has(3)) return y;
  const Value bias = ShapedOperand(node, 3, {stack[0], stack[2]}, "the bias");
  return Compute(y.shape(), [&](const Indices& i) { return y(i) + bias(group(i), i[2]); });
}

// Integers may be scaled by a fraction too.
Value Scaled(Value x, double factor) {
  if (IsFloat(x.dtype()) || factor == 1) return x * factor;
  return Cast(x.dtype(), Cast(DType::kF64, x) * factor);
}

}  // namespace

Value Gemm(const OnnxNode& node, Value a, Value b, Value c) {
  if (node.version < 29) ExpectRank(a, 2, "A");
  ExpectMinRank(a, 1, "A");
  ExpectRank(b, 2, "B");
  ExpectSameType(ExpectNumber(a), b);
  const int64_t last = a.rank() - 1;
  const bool transposes_a = node.Flag("transA") && a.rank() > 1;
  const Ints a_order = transposes_a ? MovingAxis(a.rank(), last, last - 1) : Iota(0, a.rank());
  const Ints b_order = node.Flag("transB") ? Ints{1, 0} : Ints{0, 1};
  const Shape left = Permuted(a.shape(), a_order);
  const Shape right = Permuted(b.shape(), b_order);
  a = Require(a, Eq(left[last], right[0]), "the shapes ", ShapeText(left), " and ", ShapeText(right),
              " cannot be multiplied");
  const Value product =
      Sum(With(left, last, right[1]), {left[last]}, [&](const Indices& i, const Indices& r) {
        return a(Permuted(With(i, last, r[0]), a_order)) * b(Permuted({r[0], i[last]}, b_order));
      });
  const Value y = Scaled(product, node.Float("alpha", 1));
  const double beta = node.Float("beta", 1);
  if (node.version < 7) node.MarkRead("broadcast");  // It only permits what later opsets always do.
  if (!c.defined() || beta == 0) return y;
  return y + Scaled(RequireBroadcast(c, c.shape(), y.shape()), beta);
}

Operators LinearOperators() {
  return {
      {"Gemm", 1, [](const OnnxNode& n) { return Gemm(n, n[0], n[1], n.Optional(2)); }, Operator::kWidened},
      {"GroupedMatMul", 29, GroupedMatMul, Operator::kWidened},
      {"MatMul", 1, [](const OnnxNode& n) { return MatMul(n[0], n[1]); }, Operator::kWidened},
  };
}

}  // namespace onnxcc
