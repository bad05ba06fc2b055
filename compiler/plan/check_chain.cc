// A wrong chain corrupts results in silence, so each is played through on a model of memory that knows which
// bytes of which tensor lie where. A band's writes are played before its reads, since a kernel may mix them.
#include <algorithm>
#include <map>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "plan/chain.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// In bands up to this tall an index is evaluated at each row, and in taller ones bounded.
constexpr int64_t kTallestEvaluated = 8;

class MemoryModel {
 public:
  // Bytes [position, position + bytes) of a tensor, or of none.
  struct Run {
    Value tensor;
    int64_t position;
    int64_t bytes;
  };

  explicit MemoryModel(int64_t bytes) : bytes_(bytes), runs_{{0, {{}, 0, bytes}}} {}

  bool Write(int64_t at, const Run& run) {
    if (run.bytes == 0) return true;
    if (!Read(at, run.bytes)) return false;
    runs_.erase(runs_.lower_bound(at), runs_.lower_bound(at + run.bytes));
    runs_[at] = run;
    return true;
  }

  // Nothing, if the bytes are outside the memory.
  std::optional<std::vector<Run>> Read(int64_t at, int64_t bytes) {
    if (at < 0 || at + bytes > bytes_) return std::nullopt;
    Cut(at);
    Cut(at + bytes);
    std::vector<Run> found;
    for (auto run = runs_.lower_bound(at); run != runs_.end() && run->first < at + bytes; ++run)
      found.push_back(run->second);
    return found;
  }

 private:
  void Cut(int64_t at) {
    auto& [start, run] = *std::prev(runs_.upper_bound(at));
    const int64_t front = at - start;
    if (front == 0 || front >= run.bytes) return;
    runs_[at] = {run.tensor, run.position + front, std::exchange(run.bytes, front) - front};
  }

  int64_t bytes_;
  std::map<int64_t, Run> runs_;
};

class ChainPlayer {
 public:
  ChainPlayer(const Chain& chain, int64_t bytes, const Chain::Overlaps& overlaps)
      : chain_(chain), overlaps_(overlaps), done_(chain.stages.size()), memory_(bytes) {}

  std::optional<std::string> Play(const std::vector<RowStep>& steps) {
    for (const RowStep& step : steps) {
      for (const RowStep::Move& move : step.moves) Move(move);
      const ChainStage& stage = *chain_.stages[step.stage];
      const int64_t first = done_[step.stage];
      const int64_t count = std::min(stage.height, stage.extent - first);
      Require(first == step.band * stage.height && count > 0, "is out of turn");
      Write(step, first, count);
      const ComputeOp& op = *stage.node->As<ComputeOp>();
      for (const Expr& load :
           stage.kind == ChainStage::kReduces ? Collect(op.term, Op::kLoad) : LoadsOf(op)) {
        if (!fault_ && !IsFixed(load.tensor())) Read(step, load, first, count);
      }
      if (fault_) return Cat("band ", step.band, " of stage ", step.stage, " ", *fault_);
    }
    for (int k = 0; k < std::ssize(done_); ++k) {
      if (!chain_.rows.IsInner(k) && done_[k] != chain_.stages[k]->axis.operand(0).range().max)
        return Cat("stage ", k, " does not finish");
    }
    return std::nullopt;
  }

 private:
  void Require(bool condition, const char* otherwise) {
    if (!condition && !fault_) fault_ = otherwise;
  }

  void Move(const RowStep::Move& move) {
    const auto runs = memory_.Read(move.from, move.bytes);
    Require(runs && move.bytes % chain_.rows.alignment == 0, "follows a move of the wrong bytes");
    if (!runs) return;
    for (int64_t at = move.to; const MemoryModel::Run& run : *runs)
      Require(memory_.Write(std::exchange(at, at + run.bytes), run), "follows a move out of the workspace");
  }

  void Write(const RowStep& step, int64_t first, int64_t count) {
    const Value result = chain_.tensors[step.stage];
    const int64_t bytes = RowBytes(result);
    if (chain_.rows.IsInner(step.stage)) {
      Require(step.output % (Bits(result.dtype()) / 8) == 0, "is misaligned");
      Require(memory_.Write(step.output, {result, first * bytes, count * bytes}), "leaves the workspace");
    }
    done_[step.stage] += count;
    Require(memory_.Write(step.scratch, {{}, 0, chain_.rows.stages[step.stage].scratch_bytes}),
            "has its scratch outside the workspace");
  }

  void Read(const RowStep& step, const Expr& load, int64_t first, int64_t count) {
    const ChainStage& stage = *chain_.stages[step.stage];
    const int64_t stride = count <= kTallestEvaluated ? 1 : count;
    const Expr within = Axis(static_cast<int>(stage.axis.payload()), stride);
    for (int64_t at = first; at < first + count; at += stride) {
      const Interval rows = Substitute(RowOf(load), {stage.axis}, {within + at}).range();
      const RowRange inside{std::max<int64_t>(rows.min, 0),
                            std::min(rows.max, RowCount(load.tensor()) - 1) + 1};
      if (inside.first < inside.end) ReadRows(step, load.tensor(), inside);
    }
  }

  void ReadRows(const RowStep& step, Value tensor, RowRange rows) {
    const int64_t bytes = RowBytes(tensor);
    for (const Chain::Overlap& overlap : overlaps_) {
      const int64_t covered = done_[overlap.output] * RowBytes(chain_.tensors[overlap.output]) - overlap.lead;
      Require(overlap.input != tensor || covered <= rows.first * bytes,
              "reads a row that a result has covered");
    }
    const int number = static_cast<int>(std::ranges::find(chain_.tensors, tensor) - chain_.tensors.begin());
    if (number >= std::ssize(done_)) return;
    Require(chain_.stages[number]->kind == ChainStage::kStreams && rows.end <= done_[number],
            "reads a row before it is written");
    if (!chain_.rows.IsInner(number)) return;
    const std::vector<Reach>& reaches = chain_.stages[step.stage]->reaches;
    const auto reach = std::ranges::find(reaches, tensor, &Reach::tensor);
    const int64_t at =
        step.inputs.at(reach - reaches.begin()) + (rows.first - reach->rows[step.band].first) * bytes;
    const auto runs = memory_.Read(at, (rows.end - rows.first) * bytes);
    Require(runs.has_value(), "reads outside the workspace");
    if (!runs) return;
    for (int64_t position = rows.first * bytes; const MemoryModel::Run& run : *runs) {
      Require(run.tensor == tensor && run.position == position, "does not find its row");
      position += run.bytes;
    }
  }

  const Chain& chain_;
  const Chain::Overlaps& overlaps_;
  std::vector<int64_t> done_;  // How far each stage has come along its axis.
  MemoryModel memory_;
  std::optional<std::string> fault_;
};

}  // namespace

std::optional<std::string> CheckChain(const Chain& chain, const std::vector<RowStep>& steps,
                                      int64_t workspace_bytes, const Chain::Overlaps& overlaps) {
  return ChainPlayer(chain, workspace_bytes, overlaps).Play(steps);
}

}  // namespace onnxcc
