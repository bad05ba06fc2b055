#include "plan/tiling.h"

#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {

int64_t Im2colBytes(const Dot& dot, int64_t rows, int64_t taps) {
  return ByteSize(dot.activation, rows * RoundUp(taps, dot.depth));
}

bool HasPanelsAlong(const Node& reduction, const Tiling& tiling, const Expr& axis) {
  const auto in_panels = [&](const Expr& load) {
    return Uses(load, axis) && (IsFixed(load.tensor()) || !Coefficient(PositionOf(load), axis));
  };
  return tiling.vector_axis == axis.payload() &&
         std::ranges::any_of(Collect(reduction.As<ComputeOp>()->term, Op::kLoad), in_panels);
}

const Tiling* Tilings::Of(const Node& node) const {
  const auto* op = node.As<ComputeOp>();
  const auto found = op && op->term.defined() ? by_lineage_.find(node.lineage) : by_lineage_.end();
  return found == by_lineage_.end() ? nullptr : &found->second;
}

std::string Describe(const Tiling& tiling) {
  if (tiling.rare) return "exceptional tiles computed directly";
  std::string text = Cat(tiling.rows, "x", tiling.width(), " tile");
  if (tiling.dot) {
    text += Cat(", ", tiling.dot->name, tiling.weight_word == WeightWord::kFoldedColumns ? ", folded" : "");
  } else if (tiling.lanes > 1) {
    text += Cat(", ", tiling.lanes, " lanes");
  }
  if (tiling.slides) text += ", sliding";
  if (tiling.columns_outer) text += ", columns outermost";
  if (tiling.decodes_once) text += ", weights decoded once";
  if (tiling.streaming_vectors > 0) text += Cat(", one row in ", tiling.streaming_vectors, " vectors");
  return text;
}

std::optional<std::string> WhyScalar(const Node& reduction, const Tiling* tiling, const Target& target) {
  const ComputeOp& op = *reduction.As<ComputeOp>();
  if (!op.term.defined() || !target.HasVectors()) return std::nullopt;
  if (!tiling) return "the pass 'schedule' did not run";
  if (tiling->lanes > 1 || tiling->dot || tiling->rare) return std::nullopt;
  Indices axes = AllAxes(reduction);
  std::erase(axes, 0);
  if (const Expr obstacle = VectorObstacle(op.term, axes.back(), target); obstacle.defined())
    return "vectors lack " + DescribeOperation(obstacle);
  return "along every axis, vectors would be mostly empty or gathered lane by lane";
}

}  // namespace onnxcc
