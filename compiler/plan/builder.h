// Collects the buffers of a Plan, and makes its kernel steps.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>

#include "ir/builder.h"
#include "ir/plan.h"
#include "plan/tiling.h"

namespace onnxcc {

// What holds for every kernel of a plan.
struct KernelPolicy {
  TilingLimits limits;
  int64_t compact_below_macs = 0;  // Kernels with less work are compact in any case.
  int threads = 1;
};

// Which part of a node one kernel step computes, and how often it is called for that.
struct KernelPart {
  Region region;
  int64_t calls = 1;
  double share = 1;  // The part of the node's work that all those calls do.
};

class PlanBuilder {
 public:
  PlanBuilder(const Target& target, const Tilings& tilings, const KernelPolicy& policy)
      : target_(target), tilings_(tilings), policy_(policy) {}

  const Target& target() const { return target_; }
  const Tilings& tilings() const { return tilings_; }
  Plan& plan() { return plan_; }

  int AddBuffer(Buffer::Place place, DType type, int64_t bytes, std::string name);
  // A dense view of a new buffer for `value`.
  View Allocate(Value value, Buffer::Place place = Buffer::kArena);
  // The buffer of a constant. Equal weights share one.
  int Weights(Value constant);
  // A symbol in [0, most] that a kernel takes as a parameter. Asking again for the same gives the same
  // symbol, so that equal layers get equal kernels.
  Expr SharedSymbol(const std::string& name, int64_t most);

  // The step lacks its scratch, which the caller adds if ScratchBytes() says so. `tiling` may be null.
  KernelStep Kernel(const Node& node, const Tiling* tiling, Views inputs, View output,
                    const KernelPart& part = {}) const;
  // What the step needs of scratch, for all its threads together.
  int64_t ScratchBytes(const KernelStep& step) const;
  // The same as Kernel(), with the node's own tiling, and with a scratch buffer of its own where it needs
  // one.
  KernelStep KernelWithScratch(const Node& node, Views inputs, View output, const KernelPart& part = {});
  // Appends a copy to `steps`, unless the two views are the same place.
  void Copy(Value value, const View& from, const View& to, PlanSteps& steps);

  // `graph` is the one whose nodes the steps compute.
  Plan Finish(PlanSteps steps, const Graph& graph);

 private:
  void SetTilings(KernelStep& step, const Tiling& whole) const;

  const Target& target_;
  const Tilings& tilings_;
  KernelPolicy policy_;
  GraphBuilder new_nodes_;  // Takes the copies and partial sums that the graph does not have.
  Plan plan_;
  absl::flat_hash_map<std::pair<DType, std::string_view>, int> weights_;
  absl::flat_hash_map<std::pair<std::string, int64_t>, Expr> symbols_;
};

// What to call a tensor in the generated code and in reports.
std::string NameOf(Value value);
KernelSummary SummaryOf(const Node& node);
// Adds a phrase to the description of a kernel's schedule.
void Mention(KernelSummary& summary, const std::string& phrase);

}  // namespace onnxcc
