#include "plan/print.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>

#include "analysis/formula.h"
#include "support/text.h"

namespace onnxcc {
namespace {

std::string InQuotes(const std::string& text) { return Cat("\"", absl::Utf8SafeCEscape(text), "\""); }

std::string ViewText(const View& view) {
  return Cat("$", view.buffer, view.offset == 0 ? "" : Cat(" + ", view.offset));
}

std::string_view KindOf(const Node& node) {
  constexpr std::array<std::string_view, 4> kReducers = {"sum", "product", "max", "min"};
  const auto* op = node.As<ComputeOp>();
  if (!op) return node.As<SortOp>() ? "sort" : "update";
  if (op->term.defined()) return kReducers[static_cast<size_t>(op->reducer)];
  return OnlyCopies(node.value().shape(), *op) ? "copy" : "map";
}

std::string SummaryText(const KernelSummary& summary) {
  const auto origin = [](const Origin& o) {
    return Cat(o.type, o.type.empty() ? "" : " ", InQuotes(o.name));
  };
  std::string text = summary.schedule.empty() ? "" : "; " + summary.schedule;
  for (const std::string& remark : summary.remarks) text += "; " + remark;
  return summary.origins.empty() ? text : Cat(text, "; from ", Join(summary.origins, ", ", origin));
}

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan) {}

  std::string Print() {
    for (int k = 0; k < std::ssize(plan_.buffers); ++k) PrintBuffer(k);
    Block(plan_.steps);
    return out_;
  }

  void operator()(const KernelStep& step) {
    const auto range = [](const AxisRange& r) {
      return Cat("i", r.axis, " = ", r.start, " + [", r.count, "]");
    };
    std::string text =
        Cat(ViewText(step.output), " = ", KindOf(*step.node), "(", Join(step.inputs, ", ", ViewText), ")");
    if (!step.region.empty()) text += " over " + Join(step.region, ", ", range);
    if (step.scratch) text += " with scratch " + ViewText(*step.scratch);
    for (const StagedInput& staged : step.staged)
      text += Cat(" staging ", ViewText(step.inputs[staged.input]), " in ", ViewText(staged.copy));
    if (step.parallel) text += Cat(" parallel along i", step.parallel->axis);
    if (step.compact) text += " compact";
    if (!step.prefetched.empty()) text += " prefetching $" + Join(step.prefetched, ", $");
    Line(text, SummaryText(step.summary));
  }

  void operator()(const CallStep& step) {
    Line(Join(step.outputs, ", ", ViewText), " = call(", Join(step.inputs, ", ", ViewText), ")",
         step.scratch ? " with scratch " + ViewText(*step.scratch) : "", SummaryText(step.summary));
  }

  void operator()(const SizeStep& step) { Line("size ", step.symbol, " = ", ViewText(step.value)); }
  void operator()(const CheckStep& step) { Line("check ", ViewText(step.condition)); }

  void operator()(const TileStep& step) {
    Line("for ",
         Join(step.loops, ", ",
              [](const TileStep::Loop& loop) { return Cat(loop.counter, " < ", loop.tiles); }),
         " {");
    Indented([&] { std::ranges::for_each(step.stages, std::ref(*this)); });
    Line("}");
  }

  void operator()(const ChainStep& step) {
    size_t moves = 0;
    for (const ChainStep::Turn& turn : step.turns) moves += turn.moves.size();
    Line("chain in $", step.workspace, " of ", step.turns.size(), " turns and ", moves, " moves {");
    Indented([&] { std::ranges::for_each(step.bands, std::ref(*this), &ChainStep::Band::kernel); });
    Line("}");
  }

  void operator()(const IfStep& step) {
    Line("if ", ViewText(step.condition), " {");
    Indented([&] { Block(step.then_steps); });
    Line("} else {");
    Indented([&] { Block(step.else_steps); });
    Line("}");
  }

  void operator()(const LoopStep& step) {
    Line("loop ", step.counter, " < ", step.trips,
         step.condition ? " while " + ViewText(*step.condition) : "", " {");
    Indented([&] { Block(step.body); });
    Line("}");
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    out_ += Cat(indent_, parts..., "\n");
  }

  void Indented(const std::function<void()>& print) {
    indent_ += "  ";
    print();
    indent_.resize(indent_.size() - 2);
  }

  void Block(const PlanSteps& steps) {
    for (const PlanStep& step : steps) VisitStep(step, *this);
  }

  void PrintBuffer(int number) {
    const Buffer& buffer = plan_.buffers[number];
    const bool input = std::ranges::count(plan_.inputs, number) > 0;
    const bool output = std::ranges::count(plan_.outputs, number) > 0;
    std::string role = buffer.place == Buffer::kWeights ? "weights" : "arena";
    if (input) role = "input";
    if (output) role = input ? "state" : "output";
    std::string text =
        Cat("$", number, " = ", role, " ", buffer.pointer.dtype(), " ", buffer.bytes, " bytes");
    if (buffer.place == Buffer::kArena) {
      text += Cat(" at ", buffer.offset);
      if (plan_.arenas.size() > 1) text += " in " + plan_.arenas[buffer.arena].name;
    }
    if (buffer.overlap) text += Cat(" over $", buffer.overlap->buffer);
    if (buffer.name != "tensor") text += " " + InQuotes(buffer.name);
    Line(text);
  }

  const Plan& plan_;
  std::string indent_;
  std::string out_;
};

void AppendGroups(const PlanSteps& steps, std::string& out) {
  const auto line = [&](const KernelStep& kernel, std::string_view unit) {
    out +=
        Cat("  ", Join(kernel.node->origins, "+", [](const Origin& origin) { return origin.type; }), " ",
            ShapeText(kernel.node->value().shape()), ": ", kernel.summary.calls, " ", unit, " of ",
            Join(kernel.region, " x ", [](const AxisRange& range) { return range.count.range().max; }), "\n");
  };
  for (const PlanStep& step : steps) {
    if (const auto* chain = std::get_if<ChainStep>(&step)) {
      out += "chain\n";
      for (const ChainStep::Band& band : chain->bands) line(band.kernel, "bands");
    } else if (const auto* group = std::get_if<TileStep>(&step)) {
      out += "independent rows\n";
      for (const KernelStep& stage : group->stages) line(stage, "tiles");
    } else if (const auto* branches = std::get_if<IfStep>(&step)) {
      AppendGroups(branches->then_steps, out);
      AppendGroups(branches->else_steps, out);
    } else if (const auto* loop = std::get_if<LoopStep>(&step)) {
      AppendGroups(loop->body, out);
    }
  }
}

}  // namespace

std::string PrintPlan(const Plan& plan) { return PlanPrinter(plan).Print(); }

std::string PrintGroups(const Plan& plan) {
  std::string out;
  AppendGroups(plan.steps, out);
  return out;
}

}  // namespace onnxcc
