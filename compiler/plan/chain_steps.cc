// Each stage gets one kernel for its bands, and a second if the last band is lower. Where a band starts, and
// where its rows lie in the workspace, are variables of the kernel's step; memory/rows.h works out their
// values for every turn.
//
// A bounded chain is planned at its bounds. Its rows keep the room that they have there, so the same
// addresses serve every size, and a band that lies past the end is skipped.
#include "plan/chain_steps.h"

#include <algorithm>

#include "analysis/formula.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

class ChainStepBuilder {
 public:
  ChainStepBuilder(Chain chain, const ChainPlacement& placement, PlanBuilder& builder)
      : chain_(std::move(chain)), placement_(placement), builder_(builder), sums_(chain_.stages.size()) {}

  PlanSteps Build() {
    const std::string name =
        Cat("rows from ", NameOf(chain_.tensors[0]), " to ", NameOf(chain_.stages.back()->node->value()));
    // The workspace has the type that is most aligned. AddTurns() gives it its size.
    step_.workspace = builder_.AddBuffer(Buffer::kArena, DType::kI64, 0, name);
    PlanSteps steps;
    for (int k = 0; k < std::ssize(chain_.stages); ++k) {
      const ChainStage& stage = *chain_.stages[k];
      if (stage.kind == ChainStage::kReduces) steps.emplace_back(StartSums(k));
      chain_.rows.stages[k].scratch_bytes = 0;
      // The bands of the full height share a kernel. With a bounded extent, that kernel serves any height.
      const int64_t alike = stage.axis.operand(0).AsInt() ? stage.extent / stage.height : stage.bands;
      AddBand(k, 0, alike);
      if (alike < stage.bands) AddBand(k, alike, stage.bands);
    }
    AddTurns();
    for (const Chain::Overlap& overlap : placement_.overlaps) {
      const int input = placement_.view_of(overlap.input).buffer;
      const int output = placement_.view_of(chain_.tensors[overlap.output]).buffer;
      builder_.plan().buffers[output].overlap = {input, overlap.lead};
    }
    steps.emplace_back(std::move(step_));
    for (int k = 0; k < std::ssize(sums_); ++k) {
      if (sums_[k].tensor.defined()) steps.emplace_back(FinishSums(k));
    }
    return steps;
  }

 private:
  // The running sums of a stage that reduces.
  struct Sums {
    Value tensor;
    View view;
  };
  // Gives the value of a variable in one turn.
  using Source = std::function<int64_t(const RowStep&)>;
  // What goes with each of step_.bands: it serves the bands [first, end) of a stage.
  struct Served {
    int stage;
    int64_t first;
    int64_t end;
    std::vector<Source> sources;  // There is one for each of its variables.
  };

  bool IsInner(Value value) const {
    return chain_.rows.IsInner(
        static_cast<int>(std::ranges::find(chain_.tensors, value) - chain_.tensors.begin()));
  }

  View WholeView(int k, Value value) const {
    return value == sums_[k].tensor ? sums_[k].view : placement_.view_of(value);
  }

  KernelStep WholeKernel(int k, Value result, const View& output) {
    Views inputs;
    for (const Value input : result.node->inputs) inputs.push_back(WholeView(k, input));
    return builder_.Kernel(*result.node, nullptr, std::move(inputs), output);
  }

  KernelStep StartSums(int k) {
    const Node& reduction = *chain_.stages[k]->node;
    const ComputeOp& op = *reduction.As<ComputeOp>();
    const OriginScope origins(reduction.origins);
    const Value sums = Compute(reduction.value().shape(), ComputeOp{Identity(op.reducer, op.term.dtype())});
    sums_[k] = {sums, builder_.Allocate(sums)};
    return WholeKernel(k, sums, sums_[k].view);
  }

  KernelStep FinishSums(int k) {
    const Node& reduction = *chain_.stages[k]->node;
    const Value sums = sums_[k].tensor;
    const OriginScope origins(reduction.origins);
    const Value result = Compute(sums.shape(), [&](const Indices& i) {
      return Substitute(reduction.As<ComputeOp>()->result, {Accumulator(sums.dtype())}, {sums(i)});
    });
    return WholeKernel(k, result, placement_.view_of(reduction.value()));
  }

  // What a band computes: the stage's node, or for a running sum, that node adding to the sums so far.
  const Node& NodeOf(int k) const {
    const Node& node = *chain_.stages[k]->node;
    const Value sums = sums_[k].tensor;
    if (!sums.defined()) return node;
    const OriginScope origins(node.origins);
    ComputeOp op = *node.As<ComputeOp>();
    op.result = Combine(op.reducer, sums(Axes(sums.shape())), Accumulator(sums.dtype()));
    return *Compute(sums.shape(), op).node;
  }

  // A variable of the band that is being added.
  Expr Variable(const std::string& name, int64_t most, Source source) {
    const Expr symbol = builder_.SharedSymbol(name, most);
    if (symbol.Is(Op::kSymbol)) {
      step_.bands.back().variables.push_back(symbol);
      served_.back().sources.push_back(std::move(source));
    }
    return symbol;
  }

  // A view of a tensor in the workspace, whose row `first_row` is at the byte that `address` gives.
  View InWorkspace(Value tensor, const Expr& first_row, const std::string& name, const Source& address) {
    const int64_t size = ByteSize(tensor.dtype(), 1);
    View view{step_.workspace,
              Variable(name, kIndexLimit, [=](const RowStep& row) { return address(row) / size; }),
              Strides(tensor.shape())};
    if (const std::optional<int> axis = RowAxis(tensor)) {
      view.strides[*axis] = RowBytes(tensor) / size;
      view.skipped = first_row * view.strides[*axis];
    }
    return view;
  }

  // The same view with its pointer moved on to a position along `axis`, so that the kernel counts from there.
  // The step and the kernel may know that position by different expressions.
  static View Advanced(View view, int axis, const Expr& for_step, const Expr& for_kernel) {
    view.offset = view.offset + for_step * view.strides[axis];
    view.skipped = for_kernel * view.strides[axis];
    return view;
  }

  View InputView(int k, Value input, const Expr& first_row) {
    const ChainStage& stage = *chain_.stages[k];
    const auto reach = std::ranges::find(stage.reaches, input, &Reach::tensor);
    if (reach == stage.reaches.end()) return WholeView(k, input);
    const size_t r = reach - stage.reaches.begin();
    const Expr first_read = Variable(Cat("row", r), RowCount(input),
                                     [reach](const RowStep& row) { return reach->rows[row.band].first; });
    const Expr origin = reach->slope ? Max(first_row * *reach->slope + reach->offset, 0) : first_read;
    if (IsInner(input))
      return InWorkspace(input, origin, Cat("input", r), [r](const RowStep& row) { return row.inputs[r]; });
    const std::optional<int> axis = RowAxis(input);
    return axis ? Advanced(placement_.view_of(input), *axis, first_read, origin) : placement_.view_of(input);
  }

  View OutputView(int k, const Expr& first_row) {
    const ChainStage& stage = *chain_.stages[k];
    const Value result = chain_.tensors[k];
    if (stage.kind == ChainStage::kReduces) return sums_[k].view;
    if (IsInner(result)) return InWorkspace(result, first_row, "output", &RowStep::output);
    return Advanced(placement_.view_of(result), static_cast<int>(stage.axis.payload()), first_row, first_row);
  }

  // Adds the kernel for the bands [first, end) of the stage `k`.
  void AddBand(int k, int64_t first, int64_t end) {
    const ChainStage& stage = *chain_.stages[k];
    ChainStep::Band& band = step_.bands.emplace_back();
    served_.push_back({k, first, end});
    const auto period_of = [&stage](const RowStep& row) { return row.band * stage.height / stage.period; };
    const Expr period = end - first == 1
                            ? first * stage.height / stage.period
                            : Variable("period", (end - 1) * stage.height / stage.period, period_of);
    const Expr first_row = period * stage.period;
    const Expr& extent = stage.axis.operand(0);
    const int64_t height = std::min(stage.height, stage.extent - first * stage.height);
    const Expr count = extent.AsInt() || height == 1 ? Expr(height) : Min(extent - first_row, height);
    band.guard = first_row < extent;
    if (!chain_.rows.IsInner(k) || chain_.rows.stages[k].runs_to_end)
      band.turns_needed = extent.AsInt() ? Expr(end - first) : CeilDiv(extent, stage.height);

    const Node& node = NodeOf(k);
    Views inputs;
    for (const Value input : node.inputs) inputs.push_back(InputView(k, input, first_row));
    const int64_t positions = std::min(end * stage.height, stage.extent) - first * stage.height;
    const KernelPart part{.region = {{static_cast<int>(stage.axis.payload()), first_row, count}},
                          .calls = end - first,
                          .share = Real(positions) / Real(stage.extent)};
    band.kernel = builder_.Kernel(node, stage.tiling ? &*stage.tiling : nullptr, std::move(inputs),
                                  OutputView(k, first_row), part);
    band.kernel.summary.shapes = SummaryOf(*stage.node).shapes;
    Mention(band.kernel.summary, first > 0 ? "the last band" : Cat("in ", stage.bands, " bands"));
    if (const int64_t bytes = builder_.ScratchBytes(band.kernel); bytes > 0) {
      band.kernel.scratch = View{step_.workspace, Variable("scratch", kIndexLimit, &RowStep::scratch)};
      chain_.rows.stages[k].scratch_bytes = std::max(chain_.rows.stages[k].scratch_bytes, bytes);
    }
  }

  void AddTurns() {
    chain_.order = OrderRows(chain_.rows);  // The same order, but only now is the scratch known exactly.
    const int64_t bytes = chain_.order.WorkspaceBytes(placement_.packing);
    builder_.plan().buffers[step_.workspace].bytes = bytes;
    const std::vector<RowStep> rows = PlaceRows(chain_.rows, chain_.order, placement_.packing);
    const auto violation =
        placement_.check ? CheckChain(chain_, rows, bytes, placement_.overlaps) : std::nullopt;
    ONNXCC_CHECK(!violation, violation.value_or(""));
    for (const RowStep& row : rows) {
      const auto served = std::ranges::find_if(served_, [&](const Served& own) {
        return own.stage == row.stage && own.first <= row.band && row.band < own.end;
      });
      ChainStep::Turn& turn =
          step_.turns.emplace_back(ChainStep::Turn{.band = static_cast<int>(served - served_.begin())});
      for (const RowStep::Move& move : row.moves) turn.moves.push_back({move.to, move.from, move.bytes});
      for (const Source& source : served->sources) turn.values.push_back(source(row));
    }
  }

  Chain chain_;
  const ChainPlacement& placement_;
  PlanBuilder& builder_;
  std::vector<Sums> sums_;  // By stage. Only those that reduce have a tensor here.
  ChainStep step_;
  std::vector<Served> served_;
};

}  // namespace

PlanSteps ChainStepsOf(Chain chain, const ChainPlacement& placement, PlanBuilder& builder) {
  return ChainStepBuilder(std::move(chain), placement, builder).Build();
}

}  // namespace onnxcc
