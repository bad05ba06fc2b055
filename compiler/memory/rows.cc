// The order is driven by demand: a band is computed when a later stage asks for it, or sooner if that frees
// memory. The live rows of a tensor stay side by side, so that kernels address them as they would the whole
// tensor. When they reach the end of their room they are moved back, where a ring buffer would wrap around.
// Neighbouring stages give way too, so a tight workspace is no larger than what is live at the fullest
// moment.
#include "memory/rows.h"

#include <algorithm>
#include <numeric>

#include "support/math.h"

namespace onnxcc {
namespace {

struct ByteSpan {
  int64_t begin = 0;
  int64_t end = 0;
};

// How far each stage has come, and which rows are live.
class Progress {
 public:
  explicit Progress(const RowChain& chain)
      : chain_(chain), next_(chain.stages.size()), readers_(chain.row_bytes.size()) {
    for (int k = 0; k < std::ssize(chain.stages); ++k) {
      for (const RowChain::Read& read : chain.stages[k].reads) {
        std::vector<int64_t> needs(read.rows.size() + 1, kNoRow);
        for (size_t band = read.rows.size(); band-- > 0;)
          needs[band] = std::min(needs[band + 1], read.rows[band].first);
        readers_[read.tensor].push_back({k, std::move(needs)});
      }
    }
  }

  int64_t next(int stage) const { return next_[stage]; }
  bool Finished(int stage) const { return next_[stage] == chain_.stages[stage].bands; }
  void Advance(int stage, int bands = 1) { next_[stage] += bands; }
  // The rows that the stage has written, or will have after `more_bands`.
  int64_t Written(int stage, int more_bands = 0) const {
    return std::min((next_[stage] + more_bands) * chain_.stages[stage].height, chain_.stages[stage].rows);
  }

  // The first row that some reader has yet to read. It lies past every tensor if there is none.
  int64_t FirstNeeded(int tensor) const {
    int64_t first = kNoRow;
    for (const Reader& reader : readers_[tensor]) first = std::min(first, reader.needs[next_[reader.stage]]);
    return first;
  }

  // The live bytes of a stage's tensor after `more` bands, counted from the tensor's start and aligned.
  ByteSpan Live(int stage, int more = 0) const {
    if (!chain_.stages[stage].inner) return {};
    const int64_t first = std::min(FirstNeeded(stage), Written(stage));
    const int64_t end = Written(stage, more);
    const int64_t begin = first * chain_.row_bytes[stage] / chain_.alignment * chain_.alignment;
    return {begin, first == end ? begin : RoundUp(end * chain_.row_bytes[stage], chain_.alignment)};
  }
  int64_t LiveBytes(int stage, int more = 0) const {
    const ByteSpan live = Live(stage, more);
    return live.end - live.begin;
  }
  // What a stage needs while it computes its next band.
  int64_t WorkingBytes(int stage) const {
    return LiveBytes(stage, 1) + RoundUp(chain_.stages[stage].scratch_bytes, chain_.alignment);
  }

  // The latest stage whose rows the next band of `stage` still waits for.
  std::optional<int> Awaited(int stage) const {
    std::optional<int> latest;
    for (const RowChain::Read& read : chain_.stages[stage].reads) {
      const bool waits = read.tensor < stage && read.rows[next_[stage]].end > Written(read.tensor);
      if (waits) latest = std::max(latest.value_or(read.tensor), read.tensor);
    }
    return latest;
  }

 private:
  static constexpr int64_t kNoRow = INT32_MAX;
  struct Reader {
    int stage;
    std::vector<int64_t> needs;  // The first row that it reads from each band on.
  };

  const RowChain& chain_;
  std::vector<int64_t> next_;
  std::vector<std::vector<Reader>> readers_;
};

// Chooses the turns by simulating them, and measures the workspace on the way.
class Sequencer {
 public:
  explicit Sequencer(const RowChain& chain)
      : chain_(chain), count_(static_cast<int>(chain.stages.size())), progress_(chain), live_(count_) {
    order_.regions.resize(count_);
  }

  RowOrder Run() {
    while (const std::optional<int> output = OutputFurthestBehind()) {
      int stage = *output;
      while (const std::optional<int> awaited = progress_.Awaited(stage)) stage = *awaited;
      Compute(stage);
      for (int k = 1; k < count_; ++k) {
        while (FreesMemory(k)) Compute(k);
      }
    }
    for (int k = 0; k < count_; ++k) {
      while (chain_.stages[k].runs_to_end && !progress_.Finished(k)) Compute(k);
    }
    order_.separate_bytes = std::accumulate(order_.regions.begin(), order_.regions.end(), int64_t{0});
    return order_;
  }

 private:
  // Of the unfinished stages whose results leave the chain, the one with the least share of its bands done.
  std::optional<int> OutputFurthestBehind() const {
    const auto is_not_ahead = [&](int a, int b) {
      return progress_.next(a) * chain_.stages[b].bands <= progress_.next(b) * chain_.stages[a].bands;
    };
    std::optional<int> found;
    for (int k = 0; k < count_; ++k) {
      if (chain_.stages[k].inner || progress_.Finished(k)) continue;
      if (!found || is_not_ahead(k, *found)) found = k;
    }
    return found;
  }

  // Whether a stage can go on now, and would let go of more than it makes.
  bool FreesMemory(int stage) {
    if (progress_.Finished(stage) || progress_.Awaited(stage)) return false;
    progress_.Advance(stage);
    int64_t growth = progress_.LiveBytes(stage) - live_[stage];
    for (const RowChain::Read& read : chain_.stages[stage].reads) {
      if (read.tensor < stage) growth += progress_.LiveBytes(read.tensor) - live_[read.tensor];
    }
    progress_.Advance(stage, -1);
    return growth < 0;
  }

  void Compute(int stage) {
    const int64_t working = progress_.WorkingBytes(stage);
    order_.stages.push_back(stage);
    order_.tight_bytes = std::max(order_.tight_bytes, total_ - live_[stage] + working);
    order_.regions[stage] = std::max(order_.regions[stage], working);
    order_.kept_bytes += live_[stage];
    progress_.Advance(stage);
    Recount(stage);
    for (const RowChain::Read& read : chain_.stages[stage].reads) {
      if (read.tensor < stage) Recount(read.tensor);
    }
  }

  void Recount(int stage) {
    const int64_t bytes = progress_.LiveBytes(stage);
    total_ += bytes - live_[stage];
    live_[stage] = bytes;
  }

  const RowChain& chain_;
  int count_;
  Progress progress_;
  std::vector<int64_t> live_;  // The live bytes of each stage.
  int64_t total_ = 0;          // Their sum.
  RowOrder order_;
};

// Replays the turns and gives out addresses. The live rows of the stages always lie in the order of the
// stages.
class Workspace {
 public:
  Workspace(const RowChain& chain, const RowOrder& order, RowPacking packing)
      : chain_(chain),
        count_(static_cast<int>(chain.stages.size())),
        packing_(packing),
        bytes_(order.WorkspaceBytes(packing)),
        homes_(count_ + 1),
        progress_(chain),
        bases_(count_) {
    std::partial_sum(order.regions.begin(), order.regions.end(), homes_.begin() + 1);
  }

  RowStep Step(int stage) {
    RowStep step{stage, progress_.next(stage)};
    MakeRoom(stage, step.moves);
    step.scratch = Begin(stage) + progress_.LiveBytes(stage, 1);
    step.output = Address(stage, progress_.Written(stage));
    for (const RowChain::Read& read : chain_.stages[stage].reads) {
      const RowRange rows = read.rows[step.band];
      step.inputs.push_back(rows.first < rows.end ? Address(read.tensor, rows.first) : 0);
    }
    progress_.Advance(stage);
    return step;
  }

 private:
  int64_t Address(int tensor, int64_t row) const {
    return chain_.IsInner(tensor) ? bases_[tensor] + row * chain_.row_bytes[tensor] : 0;
  }
  int64_t Begin(int stage) const { return bases_[stage] + progress_.Live(stage).begin; }
  int64_t Size(int stage) const { return progress_.LiveBytes(stage); }

  // The addresses that a stage has to itself.
  struct Room {
    int64_t floor;
    int64_t ceiling;
    int64_t lowest = 0;  // How far the floor can sink if the earlier stages are pushed together.
  };

  Room RoomOf(int stage) const {
    if (packing_ == RowPacking::kSeparate) return {homes_[stage], homes_[stage + 1]};
    Room room{0, bytes_};
    for (int k = 0; k < count_; ++k) {
      if (k == stage || Size(k) == 0) continue;
      if (k < stage) {
        room.floor = Begin(k) + Size(k);
        room.lowest += Size(k);
      } else {
        room.ceiling = std::min(room.ceiling, Begin(k));
      }
    }
    return room;
  }

  // Moves the stage's rows down if its next band does not fit behind them, and its neighbours if that is not
  // enough.
  void MakeRoom(int stage, std::vector<RowStep::Move>& moves) {
    const int64_t wanted = progress_.WorkingBytes(stage);
    const Room room = RoomOf(stage);
    if (Size(stage) > 0 && Begin(stage) + wanted <= room.ceiling) return;
    const int64_t begin = std::clamp(room.ceiling - wanted, room.lowest, room.floor);
    PushDown(stage - 1, begin, moves);
    Move(stage, begin, moves);
    PushUp(stage + 1, begin + wanted, moves);
  }

  void PushDown(int stage, int64_t ceiling, std::vector<RowStep::Move>& moves) {
    while (stage >= 0 && Size(stage) == 0) --stage;
    if (stage < 0 || Begin(stage) + Size(stage) <= ceiling) return;
    PushDown(stage - 1, ceiling - Size(stage), moves);
    Move(stage, ceiling - Size(stage), moves);
  }

  void PushUp(int stage, int64_t floor, std::vector<RowStep::Move>& moves) {
    while (stage < count_ && Size(stage) == 0) ++stage;
    if (stage == count_ || Begin(stage) >= floor) return;
    PushUp(stage + 1, floor + Size(stage), moves);
    Move(stage, floor, moves);
  }

  // Adjacent rows that move by the same distance share one move.
  void Move(int stage, int64_t to, std::vector<RowStep::Move>& moves) {
    RowStep::Move move{to, Begin(stage), Size(stage)};
    bases_[stage] += move.to - move.from;
    if (move.bytes == 0 || move.to == move.from) return;
    if (!moves.empty()) {
      const RowStep::Move last = moves.back();
      const bool adjacent = last.from + last.bytes == move.from || move.from + move.bytes == last.from;
      if (adjacent && last.to - last.from == move.to - move.from) {
        move = {std::min(last.to, move.to), std::min(last.from, move.from), last.bytes + move.bytes};
        moves.pop_back();
      }
    }
    moves.push_back(move);
  }

  const RowChain& chain_;
  int count_;
  RowPacking packing_;
  int64_t bytes_;
  std::vector<int64_t> homes_;  // Where each stage's region starts under RowPacking::kSeparate.
  Progress progress_;
  std::vector<int64_t> bases_;  // Where each tensor's row 0 would be.
};

}  // namespace

RowOrder OrderRows(const RowChain& chain) { return Sequencer(chain).Run(); }

int64_t LeadOver(const RowChain& chain, const RowOrder& order, int output, int input) {
  Progress progress(chain);
  int64_t lead = 0;
  for (const int stage : order.stages) {
    const int64_t consumed = progress.FirstNeeded(input) * chain.row_bytes[input];
    progress.Advance(stage);
    if (stage == output) lead = std::max(lead, progress.Written(stage) * chain.row_bytes[stage] - consumed);
  }
  return lead;
}

std::vector<RowStep> PlaceRows(const RowChain& chain, const RowOrder& order, RowPacking packing) {
  Workspace workspace(chain, order, packing);
  std::vector<RowStep> steps;
  for (const int stage : order.stages) steps.push_back(workspace.Step(stage));
  return steps;
}

}  // namespace onnxcc
