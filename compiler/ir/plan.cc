#include "ir/plan.h"

#include "ir/shape.h"

namespace onnxcc {

void ForEachKernel(const PlanStep& step, const std::function<void(const KernelStep&)>& visit) {
  if (const auto* kernel = std::get_if<KernelStep>(&step)) {
    visit(*kernel);
  } else if (const auto* group = std::get_if<TileStep>(&step)) {
    for (const KernelStep& stage : group->stages) visit(stage);
  } else if (const auto* chain = std::get_if<ChainStep>(&step)) {
    for (const ChainStep::Band& band : chain->bands) visit(band.kernel);
  } else if (const auto* branches = std::get_if<IfStep>(&step)) {
    ForEachKernel(branches->then_steps, visit);
    ForEachKernel(branches->else_steps, visit);
  } else if (const auto* loop = std::get_if<LoopStep>(&step)) {
    ForEachKernel(loop->body, visit);
  }
}

void ForEachKernel(const PlanSteps& steps, const std::function<void(const KernelStep&)>& visit) {
  for (const PlanStep& step : steps) ForEachKernel(step, visit);
}

bool IsDense(const View& view, const Shape& shape) {
  const Exprs dense = Strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

Expr PositionIn(const View& view, const Indices& indices) {
  Expr position = -view.skipped;
  for (size_t axis = 0; axis < indices.size(); ++axis)
    position = position + indices[axis] * view.strides[axis];
  return position;
}

RegionAxes::RegionAxes(const Indices& whole, const Region& region) : axes(whole), positions(whole) {
  for (const AxisRange& range : region) {
    axes[range.axis] = Axis(range.axis, range.count);
    positions[range.axis] = range.start + axes[range.axis];
  }
}

}  // namespace onnxcc
