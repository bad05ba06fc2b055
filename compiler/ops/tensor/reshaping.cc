// The same elements, rearranged or repeated.
#include <algorithm>

#include "ops/checks.h"
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/scope.h"
#include "ops/tensor/reshape_target.h"

namespace onnxcc {
namespace {

Outputs ReshapeOperator(const OnnxNode& node) { return Reshape(node[0], ReshapeTarget(node)); }

Outputs FlattenOperator(const OnnxNode& node) {
  const Value x = node[0];
  int64_t axis = node.Int("axis", 1);
  if (axis != x.rank()) axis = NormalAxis(axis, x.rank());
  return Reshape(x, {Product(Part(x.shape(), 0, axis)), Product(Part(x.shape(), axis))});
}

// Without axes it drops every dimension of 1, so a run-time size leaves the rank open; see Assumptions.
Outputs SqueezeOperator(const OnnxNode& node) {
  const Value x = node[0];
  Ints axes = AxesOperand(node, 1);
  if (!axes.empty()) return Squeeze(x, axes);
  Expr as_assumed = Bool(true);
  for (int k = 0; k < x.rank(); ++k) {
    const Expr is_one = Eq(x.dim(k), 1);
    const bool drops = is_one.AsInt() ? Proven(is_one) : node.scope->assumptions.Case(is_one).value();
    if (drops) axes.push_back(k);
    as_assumed = as_assumed && (Bool(drops) || !is_one);
  }
  return Squeeze(Require(x, as_assumed, "the axes to squeeze are not known"), axes);
}

Outputs UnsqueezeOperator(const OnnxNode& node) {
  if (!node.Has(1) && !node.HasAttribute("axes")) Invalid("the axes are missing");
  return Unsqueeze(node[0], AxesOperand(node, 1));
}

Outputs TransposeOperator(const OnnxNode& node) {
  Ints reversed = Iota(0, node[0].rank());
  std::ranges::reverse(reversed);
  return Transpose(node[0], node.IntList("perm", reversed));
}

Outputs Expand(const OnnxNode& node) {
  const Shape wanted = ShapeOperand(node, 1, "the shape");
  const Shape shape = BroadcastShapes({node[0].shape(), wanted});
  return BroadcastTo(RequireBroadcast(node[0], wanted, shape), shape);
}

Outputs Tile(const OnnxNode& node) {
  const Value x = node[0];
  Shape shape = ShapeOperand(node, 1, "the repeats");
  if (shape.size() != x.rank()) Invalid("there must be a repeat for each axis of ", ShapeText(x.shape()));
  for (int k = 0; k < x.rank(); ++k) shape[k] = shape[k] * x.dim(k);
  return Compute(shape, [&](Indices i) {
    for (int k = 0; k < x.rank(); ++k) {
      if (shape[k] != x.dim(k)) i[k] = i[k] % x.dim(k);
    }
    return x(i);
  });
}

Outputs ConcatOperator(const OnnxNode& node) {
  Values parts = node.All();
  // Exporters start a growing tensor from an empty vector, whatever its rank will be.
  const auto is_placeholder = [](Value part) { return part.shape() == Shape{0}; };
  if (!std::ranges::all_of(parts, is_placeholder)) std::erase_if(parts, is_placeholder);
  if (parts.empty()) Invalid("there is nothing to concatenate");
  return Concat(parts, NormalAxis(node.Int("axis"), parts[0].rank()));
}

int64_t BlockSize(const OnnxNode& node) {
  ExpectRank(node[0], 4, "the input");
  return CountAttribute(node, "blocksize");
}

Outputs DepthToSpace(const OnnxNode& node) {
  const int64_t block = BlockSize(node);
  const Value x = node[0];
  const Expr depth = x.dim(1) / (block * block);
  const bool depth_first = node.Choice("mode", {"DCR", "CRD"}) == "CRD";
  const Shape channels = depth_first ? Shape{depth, block, block} : Shape{block, block, depth};
  const Value split = Reshape(x, Joined(Inserted(channels, 0, x.dim(0)), {x.dim(2), x.dim(3)}));
  return Reshape(Transpose(split, depth_first ? Ints{0, 1, 4, 2, 5, 3} : Ints{0, 3, 4, 1, 5, 2}),
                 {x.dim(0), depth, x.dim(2) * block, x.dim(3) * block});
}

Outputs SpaceToDepth(const OnnxNode& node) {
  const int64_t block = BlockSize(node);
  const Value x = node[0];
  const Expr height = x.dim(2) / block;
  const Expr width = x.dim(3) / block;
  const Value split = Reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  const bool depth_first = node.Choice("mode", {"DCR", "CRD"}) == "CRD";
  const Ints order = depth_first ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4};
  return Reshape(Transpose(split, order), {x.dim(0), x.dim(1) * block * block, height, width});
}

Outputs IdentityOperator(const OnnxNode& node) { return {node.Required(0)}; }

}  // namespace

Operators ReshapingOperators() {
  return {
      {"Concat", 4, ConcatOperator},
      {"DepthToSpace", 1, DepthToSpace},
      {"Expand", 8, Expand},
      {"Flatten", 1, FlattenOperator},
      {"Identity", 1, IdentityOperator},
      {"Reshape", 5, ReshapeOperator},
      {"SpaceToDepth", 1, SpaceToDepth},
      {"Squeeze", 1, SqueezeOperator},
      {"Tile", 6, Tile},
      {"Transpose", 1, TransposeOperator},
      {"Unsqueeze", 1, UnsqueezeOperator},
  };
}

}  // namespace onnxcc
