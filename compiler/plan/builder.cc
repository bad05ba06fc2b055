#include "plan/builder.h"

#include <algorithm>
#include <cmath>

#include "analysis/blocks.h"
#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "plan/cycles.h"
#include "plan/parallel.h"
#include "plan/retile.h"
#include "plan/streaming.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// A buffer smaller than this part of the second cache is likely to be in it.
constexpr int64_t kCachedShare = 4;

std::vector<int> UncachedBuffers(const KernelStep& step, const Plan& plan, const Target& target) {
  if (!target.HasL2Cache()) return {};
  Views views = step.inputs;
  views.push_back(step.output);
  std::vector<int> buffers;
  for (const View& view : views) {
    const bool large = plan.buffers[view.buffer].bytes >= target.l2_bytes / kCachedShare;
    if (large && !std::ranges::count(buffers, view.buffer)) buffers.push_back(view.buffer);
  }
  return buffers;
}

// Whether a dot instruction finds the taps of each row side by side, in its own type and with no padding.
bool DotReadsInPlace(const KernelStep& step, const Dot& dot) {
  const Node& node = *step.node;
  const ComputeOp& op = *node.As<ComputeOp>();
  const Indices window = WindowAxes(node);
  const Expr data = Cast(dot.activation, IntegerProductOf(op.term, window).operand(0));
  if (dot.ReordersData() || !data.Is(Op::kLoad) || !Proven(InBounds(data.operands(), data.tensor().shape())))
    return false;
  const View& view = step.inputs[std::ranges::find(node.inputs, data.tensor()) - node.inputs.begin()];
  const Expr row_start = PositionIn(view, data.operands()) - Flatten(window, op.window);
  return Product(op.window) % dot.depth == 0 && AxesUsed(row_start, window).empty();
}

// What one thread needs.
int64_t ScratchBytesOf(const KernelStep& step, const Tiling& tiling) {
  if (tiling.decodes_once) return tiling.scratch_bytes;
  if (!tiling.dot || DotReadsInPlace(step, *tiling.dot)) return 0;
  const int64_t taps = Product(step.node->As<ComputeOp>()->window).payload();
  return Im2colBytes(*tiling.dot, tiling.rows, taps);
}

}  // namespace

std::string NameOf(Value value) {
  const Origins& origins = value.node->origins;
  if (origins.empty()) return "tensor";
  return origins.back().name.empty() ? origins.back().type : origins.back().name;
}

KernelSummary SummaryOf(const Node& node) {
  const auto show = [](Value value) { return Cat(TypeOf(value)); };
  Values data = node.inputs;
  std::erase_if(data, IsFixed);
  return {node.origins,
          Cat(Join(data, ", ", show), data.empty() ? "" : " -> ", Join(node.values(), ", ", show))};
}

void Mention(KernelSummary& summary, const std::string& phrase) {
  summary.schedule += (summary.schedule.empty() ? "" : ", ") + phrase;
}

int PlanBuilder::AddBuffer(Buffer::Place place, DType type, int64_t bytes, std::string name) {
  const int number = static_cast<int>(plan_.buffers.size());
  plan_.buffers.push_back({place, Pointer(Cat("buffer", number), type), std::move(name), bytes});
  return number;
}

View PlanBuilder::Allocate(Value value, Buffer::Place place) {
  return {AddBuffer(place, value.dtype(), CapacityBytes(value), NameOf(value)), 0, Strides(value.shape())};
}

int PlanBuilder::Weights(Value constant) {
  const Tensor& tensor = *ConstantOf(constant);
  const auto [found, added] = weights_.try_emplace({tensor.dtype(), tensor.bytes()});
  if (added) {
    found->second = Allocate(constant, Buffer::kWeights).buffer;
    plan_.buffers.back().contents = tensor;
  }
  return found->second;
}

Expr PlanBuilder::SharedSymbol(const std::string& name, int64_t most) {
  if (most <= 0) return 0;
  return symbols_.try_emplace({name, most}, Symbol(name, {0, most})).first->second;
}

// Fits the tiling of the whole node to the step's region, for each variant of the target.
void PlanBuilder::SetTilings(KernelStep& step, const Tiling& whole) const {
  const Node& node = *step.node;
  const auto finished = [&](Tiling tiling, const Target& target) {
    if (policy_.limits.streams_weights && !step.compact) AllowStreaming(node, tiling, target);
    // Only the views tell for certain whether a dot instruction can read its data in place.
    tiling.scratch_bytes = ScratchBytesOf(step, tiling);
    return tiling;
  };
  step.tiling = finished(TilingOfRegion(node, whole, step.region, target_, policy_.limits), target_);
  Mention(step.summary, Describe(*step.tiling));
  for (size_t k = 1; k < target_.variants.size(); ++k) {
    const Target& variant = target_.variants[k];
    const Tiling own = TilingOfVariant(node, *step.tiling, step.region, variant, policy_.limits);
    step.variant_tilings.push_back(finished(own, variant));
  }
}

KernelStep PlanBuilder::Kernel(const Node& node, const Tiling* tiling, Views inputs, View output,
                               const KernelPart& part) const {
  KernelStep step{&node, std::move(inputs), std::move(output), part.region};
  step.summary = SummaryOf(node);
  step.summary.calls = part.calls;
  const bool rare = tiling && tiling->rare;
  step.summary.macs = rare ? 0 : std::llround(Real(MacsOf(node)) * part.share);
  step.compact = policy_.limits.compact || step.summary.macs < policy_.compact_below_macs;
  if (tiling) SetTilings(step, *tiling);
  step.summary.cycles = EstimateCycles(step, part.share, target_);
  if (!node.As<ComputeOp>() || RowsPerRead(node) > 0) return step;

  if (tiling && !step.compact) step.prefetched = UncachedBuffers(step, plan_, target_);
  if (const auto reason = WhyScalar(node, step.tiling ? &*step.tiling : nullptr, target_))
    step.summary.remarks.push_back("scalar: " + *reason);
  const double cycles = PlanningCost(node, tiling, target_) * part.share / Real(part.calls);
  step.parallel = ChooseParallel(step, cycles, policy_.threads, target_);
  if (step.parallel) Mention(step.summary, Cat(step.parallel->parts, " threads"));
  return step;
}

int64_t PlanBuilder::ScratchBytes(const KernelStep& step) const {
  int64_t bytes = step.tiling ? step.tiling->scratch_bytes : 0;
  for (const Tiling& tiling : step.variant_tilings) bytes = std::max(bytes, tiling.scratch_bytes);
  return step.parallel && bytes > 0 ? step.parallel->parts * ScratchStrideBytes(bytes) : bytes;
}

KernelStep PlanBuilder::KernelWithScratch(const Node& node, Views inputs, View output,
                                          const KernelPart& part) {
  KernelStep step = Kernel(node, tilings_.Of(node), std::move(inputs), std::move(output), part);
  if (const int64_t bytes = ScratchBytes(step); bytes > 0) {
    const DType type = step.tiling->dot ? step.tiling->dot->activation : DType::kF32;
    step.scratch = View{AddBuffer(Buffer::kArena, type, bytes, "scratch")};
  }
  return step;
}

void PlanBuilder::Copy(Value value, const View& from, const View& to, PlanSteps& steps) {
  const bool both_dense = IsDense(from, value.shape()) && IsDense(to, value.shape());
  const bool same_place =
      from.buffer == to.buffer && from.offset == to.offset && (both_dense || from.strides == to.strides);
  if (same_place || CapacityBytes(value) == 0) return;
  const OriginScope origins({{"Copy", NameOf(value)}});
  const Node& copy = *Compute(value.shape(), [&](const Indices& i) { return value(i); }).node;
  steps.emplace_back(Kernel(copy, nullptr, Views(copy.inputs.size(), from), to));
}

Plan PlanBuilder::Finish(PlanSteps steps, const Graph& graph) {
  plan_.steps = std::move(steps);
  plan_.graphs = {graph, new_nodes_.everything()};
  return std::move(plan_);
}

}  // namespace onnxcc
