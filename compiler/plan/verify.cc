// Plays the steps on a model of the arenas that knows, for each buffer, whether it still holds what was last
// written to it. Writing a buffer spoils every other that shares bytes with it. Loops are played twice, which
// shows what one trip spoils for the next. The rows inside a chain's workspace are left to CheckChain.
#include "plan/verify.h"

#include <algorithm>
#include <map>

#include "analysis/formula.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// Which buffers hold valid contents.
class ArenaModel {
 public:
  explicit ArenaModel(const Plan& plan) : plan_(&plan) {}

  bool Holds(int buffer) const {
    const auto found = valid_.find(KeyOf(buffer));
    return found != valid_.end() && found->second == buffer;
  }

  void Write(int buffer) {
    const auto [space, start] = KeyOf(buffer);
    const int64_t end = start + plan_->buffers[buffer].bytes;
    auto other = valid_.lower_bound({space, start});
    if (other != valid_.begin() && Reaches(std::prev(other), space, start)) --other;
    while (other != valid_.end() && other->first < Key{space, end}) other = valid_.erase(other);
    valid_[{space, start}] = buffer;
  }

  // Keeps what is valid in both.
  void Intersect(const ArenaModel& other) {
    std::erase_if(valid_, [&](const auto& entry) { return !other.Holds(entry.second); });
  }

 private:
  // An arena and an offset. A buffer outside the arenas, or an empty one, has a space of its own.
  using Key = std::pair<int64_t, int64_t>;

  Key KeyOf(int number) const {
    const Buffer& buffer = plan_->buffers[number];
    if (buffer.place == Buffer::kArena && buffer.bytes > 0) return {buffer.arena, buffer.offset};
    return {std::ssize(plan_->arenas) + number, 0};
  }

  bool Reaches(std::map<Key, int>::const_iterator entry, int64_t space, int64_t offset) const {
    return entry->first.first == space && entry->first.second + plan_->buffers[entry->second].bytes > offset;
  }

  const Plan* plan_;
  std::map<Key, int> valid_;
};

class PlanVerifier {
 public:
  explicit PlanVerifier(const Plan& plan) : plan_(plan), memory_(plan), read_only_(plan.buffers.size()) {
    for (const int input : plan.inputs) read_only_[input] = plan.buffers[input].place == Buffer::kCaller;
    for (const int output : plan.outputs) read_only_[output] = false;
  }

  std::optional<std::string> Run() {
    for (const int input : plan_.inputs) memory_.Write(input);
    Play(plan_.steps);
    subject_ = "the end";
    for (const int output : plan_.outputs) Read(output);
    return fault_;
  }

  void operator()(const KernelStep& step) {
    CheckKernel(step);
    ReadOperands(step);
    WriteOperands(step);
    // A kernel reads while it writes, so its writes must not have spoilt its inputs.
    ReadOperands(step);
  }

  void operator()(const CallStep& step) {
    subject_ = Join(step.summary.origins);
    for (const View& output : step.outputs) Write(output.buffer);
    if (step.scratch) Write(step.scratch->buffer);
    for (const View& input : step.inputs) Read(input.buffer);
  }

  void operator()(const SizeStep& step) { Read(step.value.buffer); }
  void operator()(const CheckStep& step) { Read(step.condition.buffer); }

  void operator()(const TileStep& step) {
    const int result = step.stages.back().output.buffer;
    std::ranges::for_each(step.stages, std::ref(*this));
    // The second trip must find what the first has written of the result.
    for (const KernelStep& stage : step.stages) {
      Read(result);
      (*this)(stage);
    }
  }

  void operator()(const ChainStep& step) {
    std::vector<int> written = {step.workspace};
    std::vector<int> covered;
    for (const ChainStep::Band& band : step.bands) {
      CheckKernel(band.kernel);
      written.push_back(band.kernel.output.buffer);
      if (const auto& overlap = plan_.buffers[written.back()].overlap) covered.push_back(overlap->buffer);
    }
    const auto read_all_but = [&](const std::vector<int>& exempt) {
      for (const ChainStep::Band& band : step.bands) {
        for (const View& input : band.kernel.inputs) {
          if (std::ranges::count(exempt, input.buffer) == 0) Read(input.buffer);
        }
      }
    };
    read_all_but(written);
    for (const int buffer : written) Write(buffer);
    for (const int buffer : written) Read(buffer);
    read_all_but(covered);
  }

  void operator()(const IfStep& step) {
    Read(step.condition.buffer);
    ArenaModel other = memory_;
    Play(step.then_steps);
    std::swap(other, memory_);
    Play(step.else_steps);
    memory_.Intersect(other);
  }

  void operator()(const LoopStep& step) {
    // An inner loop is played twice in the first trip of the loops around it only, or deep nests would take
    // for ever.
    const bool outer_repeats = repeating_;
    for (int trip = 0; trip < (outer_repeats ? 1 : 2); ++trip) {
      if (step.condition) Read(step.condition->buffer);
      repeating_ = outer_repeats || trip > 0;
      Play(step.body);
    }
    repeating_ = outer_repeats;
  }

 private:
  void Play(const PlanSteps& steps) {
    for (const PlanStep& step : steps) VisitStep(step, *this);
  }

  template <typename... Parts>
  void Require(bool condition, const Parts&... parts) {
    if (!condition && !fault_) fault_ = Cat(subject_, ": ", parts...);
  }

  void Read(int number) {
    const Buffer& buffer = plan_.buffers[number];
    Require(buffer.place == Buffer::kWeights || buffer.bytes == 0 || memory_.Holds(number), "$", number,
            " is not written, or is overwritten");
  }

  void Write(int number) {
    Require(plan_.buffers[number].place != Buffer::kWeights && !read_only_[number], "$", number,
            " is read-only");
    memory_.Write(number);
  }

  void ReadOperands(const KernelStep& step) {
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      // An Update finds its initial tensor in its output.
      const bool initial = k == 0 && step.node->As<UpdateOp>() && !ReadsInitial(*step.node);
      if (CapacityBytes(step.node->inputs[k]) > 0) Read(initial ? step.output.buffer : step.inputs[k].buffer);
    }
  }

  void WriteOperands(const KernelStep& step) {
    Write(step.output.buffer);
    if (step.scratch) Write(step.scratch->buffer);
    for (const StagedInput& staged : step.staged) Write(staged.copy.buffer);
    // None of them may have spoilt another.
    Read(step.output.buffer);
    if (step.scratch) Read(step.scratch->buffer);
    for (const StagedInput& staged : step.staged) Read(staged.copy.buffer);
  }

  // It judges only where nothing depends on the run, since ranges of related sizes are too loose to judge by.
  void CheckExtent(const View& view, const Indices& positions, Value tensor) {
    const DType type = tensor.dtype();
    const Expr position = view.offset + PositionIn(view, positions);
    const auto relates_sizes = [](const Expr& dim) { return Collect(dim, Op::kSymbol).size() > 1; };
    if (position.Contains(Op::kSymbol) || std::ranges::any_of(tensor.shape(), relates_sizes)) return;
    const bool inside = position.range().min >= 0 &&
                        ByteSize(type, position.range().max + 1) <= plan_.buffers[view.buffer].bytes;
    Require(inside, "it reaches outside $", view.buffer);
  }

  void CheckKernel(const KernelStep& step) {
    const Node& node = *step.node;
    subject_ = node.origins.empty() ? Cat("the kernel of $", step.output.buffer) : Join(node.origins);
    Require(step.inputs.size() == node.inputs.size(), "it has the wrong number of inputs");
    const auto* op = node.As<ComputeOp>();
    Require(op || (step.region.empty() && !step.tiling && !step.parallel), "ordered writes have a schedule");
    if (!op || fault_) return;

    const int rank = node.value().rank();
    const Indices axes = AllAxes(node);
    const auto is_axis = [&](int number, int64_t end) { return 0 <= number && number < end; };
    for (const AxisRange& range : step.region)
      Require(is_axis(range.axis, std::ssize(axes)), "its region has no such axis");
    Require(!step.parallel || is_axis(step.parallel->axis, rank), "threads would divide a sum");
    if (step.tiling) {
      Require(op->term.defined(), "a map has a register tile");
      Require(step.tiling->vector_axis == kNoAxis || is_axis(step.tiling->vector_axis, std::ssize(axes)),
              "its vectors have no axis");
      Require(step.tiling->row_axis == kNoAxis || is_axis(step.tiling->row_axis, rank),
              "its rows have no axis");
    }
    if (fault_) return;
    CheckExtent(step.output, Part(RegionAxes(axes, step.region).positions, 0, rank), node.value());
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      const Value input = node.inputs[k];
      const View& view = step.inputs[k];
      if (step.region.empty() && CapacityBytes(input) > 0) CheckExtent(view, Axes(input.shape()), input);
      const bool in_place =
          view.buffer == step.output.buffer && view.offset == step.output.offset && CapacityBytes(input) > 0;
      Require(!in_place || CanOverwrite(node, input), "it writes over an input that it still needs");
    }
  }

  const Plan& plan_;
  ArenaModel memory_;
  std::vector<bool> read_only_;
  bool repeating_ = false;
  std::string subject_ = "the start";
  std::optional<std::string> fault_;
};

}  // namespace

std::optional<std::string> FindPlanFault(const Plan& plan) { return PlanVerifier(plan).Run(); }

void VerifyPlan(const Plan& plan) {
  const std::optional<std::string> fault = FindPlanFault(plan);
  ONNXCC_CHECK(!fault, fault.value_or(""));
}

}  // namespace onnxcc
