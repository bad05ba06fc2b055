// The order of the bands and the places of their rows are worked out here, once. What runs is a loop over
// a table: each line names a kernel, or a move of rows, and holds the arguments that change from call to
// call.
#include "lower/chain.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tiling.h"
#include "support/error.h"

namespace onnxcc {
namespace {

class ChainLowering {
 public:
  ChainLowering(Assembler& assembler, Chain chain, absl::flat_hash_map<Value, View> views)
      : assembler_(assembler),
        chain_(std::move(chain)),
        views_(std::move(views)),
        sums_(chain_.stages.size()) {}

  Statements Lower(bool roomy, const Chain::Overlaps& overlaps) {
    Statements out;
    for (int k = 0; k < std::ssize(chain_.stages); ++k) {
      const Stage& stage = *chain_.stages[k];
      if (stage.kind == Stage::kReduces) Append(out, StartSums(k));
      chain_.rows.stages[k].scratch_bytes = 0;
      const int64_t full = stage.extent / stage.height;
      AddKernel(k, 0, full);
      if (full < stage.bands) AddKernel(k, full, stage.bands);
    }
    chain_.order = OrderRows(chain_.rows);  // The same order, but only now is the scratch known exactly.
    const int64_t bytes = roomy ? chain_.order.roomy_bytes : chain_.order.tight_bytes;
    steps_ = PlaceRows(chain_.rows, chain_.order, roomy);
    const auto violation = assembler_.sketches() ? std::nullopt : CheckChain(chain_, steps_, bytes, overlaps);
    ONNXCC_CHECK(!violation, violation.value_or(""));
    for (const Chain::Overlap& overlap : overlaps) {
      Buffer& buffer = assembler_.program().buffers[views_.at(chain_.tensors[overlap.output]).buffer];
      buffer.over = views_.at(overlap.input).buffer;
      buffer.lead = overlap.lead;
    }
    workspace_ = assembler_.Workspace(*chain_.stages.front()->node, *chain_.stages.back()->node, bytes);
    out.push_back(Loop());
    for (int k = 0; k < std::ssize(sums_); ++k) {
      if (sums_[k].defined()) Append(out, FinishSums(k));
    }
    return out;
  }

 private:
  // Serves the bands [first, end) of a stage, which have one height.
  struct BandKernel {
    int stage;
    int64_t first;
    int64_t end;
    const Node* node;
    LoweredKernel lowered;
    Expr first_period;
    Exprs origins;              // The first row of each reach, which is where its pointer points.
    std::vector<Ints> columns;  // Of its lines in the table.

    bool Serves(const RowStep& step) const {
      return step.stage == stage && first <= step.band && step.band < end;
    }
  };

  Statements StartSums(int k) {
    const Node& reduction = *chain_.stages[k]->node;
    const ComputeOp& op = *reduction.As<ComputeOp>();
    const OriginScope origins(reduction.origins);
    sums_[k] = Compute(reduction.value().shape(), ComputeOp{Identity(op.reducer, op.term.dtype())});
    views_[sums_[k]] = assembler_.Allocate(sums_[k]);
    return Run(sums_[k], views_.at(sums_[k]));
  }

  Statements FinishSums(int k) {
    const Node& reduction = *chain_.stages[k]->node;
    const OriginScope origins(reduction.origins);
    const Value result = Compute(sums_[k].shape(), [&](const Indices& i) {
      return Substitute(reduction.As<ComputeOp>()->result, {Accumulator(sums_[k].dtype())}, {sums_[k](i)});
    });
    return Run(result, views_.at(reduction.value()));
  }

  Statements Run(Value value, const View& out) {
    std::vector<View> inputs;
    for (Value input : value.node->inputs) inputs.push_back(views_.at(input));
    return assembler_.Run(*value.node, inputs, out);
  }

  View ViewOf(Value value) const {
    return views_.contains(value) ? views_.at(value) : View{.strides = Strides(value.shape())};
  }
  View OutputOf(int k) const { return ViewOf(sums_[k].defined() ? sums_[k] : chain_.tensors[k]); }
  static Expr RowStride(Value value, const View& view) {
    return RowAxis(value) < 0 ? 0 : view.strides[RowAxis(value)];
  }
  static size_t ReachNumber(const Stage& stage, Value input) {
    return std::ranges::find(stage.reaches, input, &Reach::tensor) - stage.reaches.begin();
  }

  void AddKernel(int k, int64_t first, int64_t end) {
    const Stage& stage = *chain_.stages[k];
    BandKernel kernel{k, first, end};
    const int64_t row = first * stage.height;
    kernel.first_period = end - first == 1 ? row / stage.period
                                           : assembler_.RowSymbol(0, (end - 1) * stage.height / stage.period);
    const Expr first_row = kernel.first_period * stage.period;
    kernel.node = &BandOf(stage, first_row, std::min(stage.height, stage.extent - row), sums_[k],
                          assembler_.target(), assembler_.economy());
    for (const Reach& reach : stage.reaches) {
      kernel.origins.push_back(
          reach.slope ? Max(first_row * *reach.slope + reach.offset, 0)
                      : assembler_.RowSymbol(std::ssize(kernel.origins) + 1, RowCount(reach.tensor)));
    }
    std::vector<View> inputs;
    for (Value input : kernel.node->inputs) {
      View& view = inputs.emplace_back(ViewOf(input));
      if (const size_t r = ReachNumber(stage, input); r < kernel.origins.size())
        view.skipped = kernel.origins[r] * RowStride(input, view);
    }
    kernel.lowered = assembler_.Prepare(*kernel.node, inputs, OutputOf(k), end - first);
    int64_t& scratch = chain_.rows.stages[k].scratch_bytes;
    for (size_t p = 0; p < kernel.lowered.pointers.size(); ++p) {
      const Expr& pointer = kernel.lowered.kernel.parameters[p];
      if (kernel.lowered.pointers[p] == LoweredKernel::kScratch)
        scratch = std::max(scratch, ByteSize(pointer.dtype(), pointer.payload()));
    }
    kernels_.push_back(std::move(kernel));
  }

  // Gives the lines of a kernel a further column, unless they all agree or one holds these values already.
  Expr Column(BandKernel& kernel, const std::function<int64_t(const RowStep&)>& source) {
    Ints values;
    for (const RowStep& step : steps_) {
      if (kernel.Serves(step)) values.push_back(source(step));
    }
    if (values.empty()) return 0;
    if (std::ranges::count(values, values[0]) == std::ssize(values)) return values[0];
    const int64_t column = std::ranges::find(kernel.columns, values) - kernel.columns.begin();
    if (column == std::ssize(kernel.columns)) kernel.columns.push_back(std::move(values));
    return Cell(column + 1);
  }

  // Stands for an element of the current line.
  Expr Cell(int64_t column) {
    while (std::ssize(cells_) <= column) cells_.push_back(Symbol("cell", {0, kIndexLimit}));
    return cells_[column];
  }

  Expr InWorkspace(DType type, const Expr& offset) const {
    return Runtime("bytes_at", type, 0, {assembler_.AddressOf(workspace_), offset});
  }

  Expr Advanced(View view, const Expr& elements) const {
    view.offset = view.offset + elements;
    return assembler_.AddressOf(view);
  }

  Expr FirstPeriod(BandKernel& kernel) {
    const Stage& stage = *chain_.stages[kernel.stage];
    return Column(kernel, [&](const RowStep& step) { return step.band * stage.height / stage.period; });
  }
  Expr OriginRow(BandKernel& kernel, size_t r) {
    return Column(kernel, [&](const RowStep& step) {
      return chain_.stages[step.stage]->reaches[r].rows[step.band].first;
    });
  }

  Expr PointerArgument(BandKernel& kernel, int role, DType type) {
    const Stage& stage = *chain_.stages[kernel.stage];
    if (role == LoweredKernel::kScratch) return InWorkspace(type, Column(kernel, &RowStep::scratch));
    if (role == LoweredKernel::kOutput) {
      if (chain_.rows.IsInner(kernel.stage)) return InWorkspace(type, Column(kernel, &RowStep::output));
      const View out = OutputOf(kernel.stage);
      return Advanced(out, stage.kind == Stage::kReduces
                               ? 0
                               : FirstPeriod(kernel) * stage.period * out.strides[stage.axis.payload()]);
    }
    const Value input = kernel.node->inputs[role];
    const size_t r = ReachNumber(stage, input);
    if (!views_.contains(input))
      return InWorkspace(type, Column(kernel, [&](const RowStep& step) { return step.inputs[r]; }));
    const View& view = views_.at(input);
    return Advanced(view, r == stage.reaches.size() ? 0 : OriginRow(kernel, r) * RowStride(input, view));
  }

  Exprs Arguments(BandKernel& kernel) {
    Exprs arguments = kernel.lowered.kernel.parameters;
    for (size_t p = 0; p < arguments.size(); ++p) {
      const size_t r = std::ranges::find(kernel.origins, arguments[p]) - kernel.origins.begin();
      if (p < kernel.lowered.pointers.size()) {
        arguments[p] = PointerArgument(kernel, kernel.lowered.pointers[p], arguments[p].dtype());
      } else if (arguments[p] == kernel.first_period) {
        arguments[p] = FirstPeriod(kernel);
      } else if (r < kernel.origins.size()) {
        arguments[p] = OriginRow(kernel, r);
      }
    }
    return arguments;
  }

  Tensor Table() const {
    Ints cells;
    const auto add = [&](Ints line) {
      line.resize(cells_.size());
      cells.insert(cells.end(), line.begin(), line.end());
    };
    for (const RowStep& step : steps_) {
      for (const RowStep::Move& move : step.moves)
        add({std::ssize(kernels_), move.to, move.from, move.bytes});
      const auto kernel = std::ranges::find_if(kernels_, [&](const BandKernel& k) { return k.Serves(step); });
      Ints line = {kernel - kernels_.begin()};
      for (const Ints& column : kernel->columns) line.push_back(column[step.band - kernel->first]);
      add(std::move(line));
    }
    const int64_t largest = std::ranges::max(cells);
    const DType type = largest <= UINT8_MAX    ? DType::kU8
                       : largest <= UINT16_MAX ? DType::kU16
                       : largest <= INT32_MAX  ? DType::kI32
                                               : DType::kI64;
    return Tensor::FromInts(type, {std::ssize(cells) / std::ssize(cells_), std::ssize(cells_)}, cells);
  }

  Statements Call(BandKernel& kernel, const Exprs& arguments) {
    Statements call =
        assembler_.Call(*chain_.stages[kernel.stage]->node, std::move(kernel.lowered), arguments);
    Step& step = assembler_.program().steps.back();
    const auto& tiling = kernel.node->As<ComputeOp>()->tiling;
    const Stage& stage = *chain_.stages[kernel.stage];
    step.bands = kernel.end - kernel.first;
    step.macs = step.macs / stage.extent *
                (std::min(kernel.end * stage.height, stage.extent) - kernel.first * stage.height);
    step.schedule = Cat(tiling ? Describe(*tiling) + ", " : "",
                        kernel.first > 0 ? "the last band" : Cat("in ", stage.bands, " bands"));
    return call;
  }

  Statement Loop() {
    Cell(0);
    std::vector<Exprs> arguments;
    for (BandKernel& kernel : kernels_) arguments.push_back(Arguments(kernel));
    const bool moves = std::ranges::any_of(steps_, [](const RowStep& step) { return !step.moves.empty(); });
    if (moves) Cell(3);

    const OriginScope origins(Origins{{"", "depth-first order"}});
    const Tensor table = Table();
    const Expr line = Counter("line", table.dims()[0]);
    const View start = assembler_.Weights(Constant(table));
    Exprs cells;
    for (int64_t k = 0; k < std::ssize(cells_); ++k)
      cells.push_back(Cast(DType::kIndex, assembler_.ScalarAt({start.buffer, line * table.dims()[1] + k})));

    std::vector<Statements> cases;
    for (size_t k = 0; k < kernels_.size(); ++k) {
      for (Expr& argument : arguments[k]) argument = Substitute(argument, cells_, cells);
      cases.push_back(Call(kernels_[k], arguments[k]));
    }
    if (moves) {
      const Exprs move = {InWorkspace(DType::kU8, cells[1]), InWorkspace(DType::kU8, cells[2]), cells[3]};
      const char* function = assembler_.target().microcontroller ? "move_blocks" : "move_bytes";
      cases.push_back({{Statement::kDo, {Runtime(function, DType::kBool, 1, move)}}});
    }
    return {.kind = Statement::kFor,
            .operands = {line, table.dims()[0]},
            .body = Dispatch(cells[0], cases, 0, std::ssize(cases)),
            .number = kChainLoop};
  }

  static Statements Dispatch(const Expr& choice, std::vector<Statements>& cases, int64_t first, int64_t end) {
    if (end - first == 1) return std::move(cases[first]);
    const int64_t middle = (first + end) / 2;
    return When(choice < middle, Dispatch(choice, cases, first, middle),
                Dispatch(choice, cases, middle, end));
  }

  Assembler& assembler_;
  Chain chain_;
  absl::flat_hash_map<Value, View> views_;
  GraphBuilder builder_;
  Values sums_;  // Of each stage that reduces.
  View workspace_;
  std::vector<BandKernel> kernels_;
  std::vector<RowStep> steps_;
  Exprs cells_;
};

}  // namespace

Chain::Chain(std::vector<const Stage*> all, const std::function<bool(Value)>& escapes, const Target& target)
    : stages(std::move(all)) {
  Exprs late;  // What epilogues read after the loop.
  for (const Stage* stage : stages) {
    tensors.push_back(stage->node->value());
    if (stage->kind == Stage::kReduces)
      late = Joined(late, Collect(stage->node->As<ComputeOp>()->result, Op::kLoad));
  }
  for (const Stage* stage : stages) {
    const Value result = stage->node->value();
    const bool streams = stage->kind == Stage::kStreams;
    const bool inner = streams && stage != stages.back() && !escapes(result) &&
                       !std::ranges::count(late, result, &Expr::tensor);
    rows.stages.push_back(
        {stage->bands, stage->height, streams ? stage->extent : 0, inner, PanelBytes(*stage->node)});
    for (const Reach& reach : stage->reaches) {
      const int number = static_cast<int>(std::ranges::find(tensors, reach.tensor) - tensors.begin());
      if (number == std::ssize(tensors)) tensors.push_back(reach.tensor);
      rows.stages.back().reads.push_back({number, reach.rows});
    }
  }
  for (Value tensor : tensors) rows.row_bytes.push_back(RowBytes(tensor));
  rows.alignment = std::max<int64_t>(rows.alignment, target.alignment);
  order = OrderRows(rows);
}

Chain::Overlaps Chain::FindOverlaps(const std::function<bool(Value)>& eligible) const {
  Overlaps overlaps;
  for (int output = static_cast<int>(stages.size()); output-- > 0;) {
    if (rows.stages[output].inner || stages[output]->kind != Stage::kStreams || !eligible(tensors[output]))
      continue;
    Overlap best{};
    for (int input = static_cast<int>(stages.size()); input < std::ssize(tensors); ++input) {
      if (!eligible(tensors[input]) || std::ranges::count(overlaps, tensors[input], &Overlap::input))
        continue;
      const int64_t lead = LeadOver(rows, order, output, input);
      const int64_t saved = std::min(CapacityBytes(tensors[input]), CapacityBytes(tensors[output]) - lead);
      if (saved > best.saved) best = {output, tensors[input], lead, saved};
    }
    if (best.saved > 0) overlaps.push_back(best);
  }
  return overlaps;
}

Statements LowerChain(Assembler& assembler, Chain chain, bool roomy, absl::flat_hash_map<Value, View> views,
                      const Chain::Overlaps& overlaps) {
  return ChainLowering(assembler, std::move(chain), std::move(views)).Lower(roomy, overlaps);
}

}  // namespace onnxcc
