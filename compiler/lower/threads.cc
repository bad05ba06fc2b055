// Lay the work of a kernel out along a line, in the order in which one thread does it, and give each part an
// equal stretch. Every part walks the same outer loops, and runs the pieces that lie in its stretch. A piece
// is whole statements that share no variable with the others, so no sum is ever divided or reordered.
//
// What the statements do not show is taken from the kernels of Compute nodes: one that never reads its
// output writes each element once; an input in the same place is read only for the element that replaces it;
// and statements that start by filling the scratch need nothing that it held before.
#include "lower/threads.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <span>

#include "support/text.h"

namespace onnxcc {
namespace {

// Work is counted in operations, on vectors or scalars. With less than this, starting a part costs more.
constexpr int64_t kLeastWorkPerPart = 8'000;
// Pieces smaller than this share of a part are not divided further.
constexpr int64_t kPiecesPerPart = 16;
// Both parts repeat what leads up to a piece that they share, so it must be small beside the piece.
constexpr int64_t kLeastWorkPerRepeated = 4;

using Run = std::span<const Statement>;
using Variables = absl::flat_hash_set<Expr>;

Statements Copy(Run run) { return {run.begin(), run.end()}; }

bool Intersect(const Variables& a, const Variables& b) {
  return std::ranges::any_of(a, [&](const Expr& variable) { return b.contains(variable); });
}

Expr Work(Run run);

// It may depend on run-time sizes, but on nothing that changes inside the kernel.
Expr Work(const Statement& statement) {
  if (statement.kind == Statement::kIf) return Max(Work(statement.body), Work(statement.otherwise)) + 1;
  if (statement.kind == Statement::kFor) {
    const Expr& end = statement.operands[1];
    const bool varies = end.Contains(Op::kAxis) || end.Contains(Op::kLocal);
    return Max(varies ? end.range().max : end, 0) * (Work(statement.body) + 1) + 1;
  }
  if (statement.operands.empty()) return 1;
  const Expr& last = statement.operands.back();
  const bool moves_block = last.Is(Op::kRuntime) && last.name().ends_with("_bytes");
  const int64_t operations = std::ranges::count_if(Subexpressions(statement.operands), [](const Expr& e) {
    return !e.operands().empty() && e.dtype() != DType::kIndex && !e.Is(Op::kAddress);
  });
  return 1 + (moves_block ? last.operands().back().range().max / 16 : operations / 2);
}

Expr Work(Run run) {
  Expr sum = 0;
  for (const Statement& statement : run) sum = sum + Work(statement);
  return sum;
}

struct Effects {
  bool writes_output = false;
  bool reads_output = false;
  bool needs_scratch = false;  // As it was before.
  Exprs scratch_stores;
  Variables declared;
  Variables used;
  Variables assigned;

  bool writes_scratch() const { return !scratch_stores.empty(); }
};

class EffectFinder {
 public:
  explicit EffectFinder(const Kernel& kernel) : kernel_(kernel) {
    ForEachStatement(kernel.body, [&](const Statement& statement) {
      if (!Declares(statement) || statement.kind == Statement::kArray || !IsPointer(statement.operands[0]))
        return;
      const Expr root = RootOf(statement.operands[1]);
      roots_[statement.operands[0]] = root;
    });
  }

  Effects operator()(Run run) const {
    Effects effects;
    for (const Statement& statement : run) Add(statement, effects);
    return effects;
  }

 private:
  static bool Declares(const Statement& statement) {
    return statement.kind == Statement::kDeclare || statement.kind == Statement::kDefine ||
           statement.kind == Statement::kArray;
  }

  // The parameter or array that an address points into.
  Expr RootOf(Expr place) const {
    while (!place.operands().empty()) place = place.operand(0);
    const auto found = roots_.find(place);
    return found == roots_.end() ? place : found->second;
  }

  void Add(const Statement& statement, Effects& effects) const {
    Exprs reads = statement.kind == Statement::kDo ? statement.operands[0].operands() : statement.operands;
    for (const Expr& e : Subexpressions(reads)) {
      if (e.Is(Op::kLocal)) effects.used.insert(e);
    }
    Expr target;
    if (!reads.empty() && statement.kind != Statement::kFor && statement.kind != Statement::kIf) {
      target = reads[0];
      // Pointing at memory does not read it.
      reads.erase(reads.begin(),
                  target.Is(Op::kLocal) && IsPointer(target) && statement.kind != Statement::kDo
                      ? reads.end()
                      : reads.begin() + 1);
    }
    for (const Expr& e : Subexpressions(reads)) {
      if (!IsPointer(e) || !std::ranges::count(kernel_.written, RootOf(e))) continue;
      effects.reads_output |= !IsScratch(kernel_, RootOf(e));
      effects.needs_scratch |= IsScratch(kernel_, RootOf(e)) && !effects.writes_scratch();
    }
    if (Declares(statement)) {
      effects.declared.insert(target);
    } else if (target.defined()) {
      AddStore(target.Is(Op::kLocal) && statement.kind == Statement::kAssign ? target : RootOf(target),
               target, effects);
    }
    for (const Statement& inner : statement.body) Add(inner, effects);
    for (const Statement& inner : statement.otherwise) Add(inner, effects);
  }

  void AddStore(const Expr& root, const Expr& place, Effects& effects) const {
    if (IsScratch(kernel_, root)) {
      effects.scratch_stores.push_back(place);
    } else if (std::ranges::count(kernel_.written, root)) {
      effects.writes_output = true;
    } else if (!std::ranges::count(kernel_.parameters, root)) {  // An input is at most prefetched.
      effects.assigned.insert(root);
    }
  }

  const Kernel& kernel_;
  absl::flat_hash_map<Expr, Expr> roots_;
};

class KernelSplitter {
 public:
  KernelSplitter(const Kernel& kernel, int threads)
      : kernel_(kernel),
        effects_(kernel),
        total_(Work(kernel.body)),
        parts_(static_cast<int>(std::min<int64_t>(threads, total_.range().max / kLeastWorkPerPart))),
        begin_(Local("begin", DType::kIndex, 1, {0, total_.range().max + parts_})),
        end_(Local("end", DType::kIndex, 1, {0, total_.range().max + parts_})) {}

  std::optional<Kernel> Split() {
    const auto shares_bytes = [](const Expr& pointer) { return Bits(pointer.dtype()) < 8; };
    if (parts_ < 2 || std::ranges::any_of(kernel_.written, shares_bytes) ||
        effects_(kernel_.body).reads_output)
      return std::nullopt;
    Kernel split = kernel_;
    split.parts = parts_;
    const Expr part = Local("part", DType::kIndex, 1, {0, parts_ - 1});
    const Expr stretch = CeilDiv(total_, parts_);
    split.body = {{Statement::kDefine, {begin_, part * stretch}},
                  {Statement::kDefine, {end_, begin_ + stretch}}};
    Append(split.body, Share(kernel_.body, 0));
    if (largest_piece_ > total_.range().max / 4 * 3) return std::nullopt;
    return split;
  }

 private:
  bool IsSmall(const Expr& work) const {
    return work.range().max * parts_ * kPiecesPerPart <= total_.range().max;
  }

  // The shortest runs that each write some output and leave nothing behind for the next.
  std::vector<Run> Pieces(Run run) const {
    std::vector<Effects> each;
    absl::flat_hash_map<Expr, size_t> last_use;
    for (size_t k = 0; k < run.size(); ++k) {
      for (const Expr& variable : each.emplace_back(effects_(run.subspan(k, 1))).used) last_use[variable] = k;
    }
    std::vector<bool> scratch_live(run.size() + 1);
    for (size_t k = run.size(); k-- > 0;)
      scratch_live[k] = each[k].needs_scratch || (scratch_live[k + 1] && !each[k].writes_scratch());

    std::vector<Run> pieces;
    size_t first = 0;
    size_t reach = 0;
    bool filled = false;
    for (size_t k = 0; k < run.size(); ++k) {
      const bool nested = run[k].kind == Statement::kFor || run[k].kind == Statement::kIf;
      for (const Expr& variable : nested ? Variables{} : each[k].declared)
        reach = std::max(reach, last_use.at(variable));
      filled |= each[k].writes_scratch();
      if (k + 1 < run.size() && (!each[k].writes_output || reach > k || (filled && scratch_live[k + 1])))
        continue;
      pieces.push_back(run.subspan(first, k + 1 - first));
      first = k + 1;
      filled = false;
    }
    return pieces;
  }

  // `at` is where the run starts on the line.
  Statements Share(Run run, Expr at) {
    Statements out;
    for (const Run piece : Pieces(run)) {
      const Expr work = Work(piece);
      std::optional<Statements> divided;
      if (!IsSmall(work)) divided = piece.size() == 1 ? Divide(piece[0], at) : DivideAfterSetUp(piece, at);
      if (!divided) {
        largest_piece_ = std::max(largest_piece_, work.range().max);
        const Expr middle = at + work / 2;
        divided = When(begin_ <= middle && middle < end_, Copy(piece));
      }
      Append(out, *std::move(divided));
      at = at + work;
    }
    return out;
  }

  std::optional<Statements> Divide(const Statement& statement, const Expr& at) {
    const Exprs& in = statement.operands;
    if (statement.kind == Statement::kIf)
      return When(in[0], Share(statement.body, at), Share(statement.otherwise, at));
    if (statement.kind != Statement::kFor || !HasIndependentTrips(statement)) return std::nullopt;
    const Expr trip = Work(statement.body) + 1;
    if (!IsSmall(trip)) return Statements{{Statement::kFor, in, Share(statement.body, at + in[0] * trip)}};
    const auto trips_before = [&](const Expr& position) { return CeilDiv(Max(position - at, 0), trip); };
    return Statements{
        {Statement::kSpan, {in[0], trips_before(begin_), Min(trips_before(end_), in[1])}, statement.body}};
  }

  bool HasIndependentTrips(const Statement& loop) const {
    const Effects effects = effects_(loop.body);
    const auto is_private = [&](const Expr& variable) { return effects.declared.contains(variable); };
    const auto moves_on = [&](const Expr& store) { return Uses(store, loop.operands[0]); };
    return loop.operands.size() == 2 && std::ranges::all_of(effects.assigned, is_private) &&
           !(effects.writes_scratch() && effects.needs_scratch) &&
           std::ranges::none_of(effects.scratch_stores, moves_on);
  }

  // Such as a panel that is filled, and then read by each tile of a row.
  std::optional<Statements> DivideAfterSetUp(Run piece, const Expr& at) {
    size_t count = 0;
    while (count < piece.size() && !effects_(piece.subspan(count, 1)).writes_output) ++count;
    const Run set_up = piece.first(count);
    const Run rest = piece.subspan(count);
    const Effects later = effects_(rest);
    if (count == 0 || Work(set_up).range().max * kLeastWorkPerRepeated > Work(rest).range().max ||
        later.writes_scratch() || Intersect(later.assigned, effects_(set_up).declared)) {
      return std::nullopt;
    }
    Statements out = Copy(set_up);
    const Expr start = at + Work(set_up);
    Append(out, Share(rest, start));
    return When(begin_ < start + Work(rest) && start < end_, std::move(out));
  }

  const Kernel& kernel_;
  EffectFinder effects_;
  Expr total_;
  int parts_;
  Expr begin_;  // The stretch of this part.
  Expr end_;
  int64_t largest_piece_ = 0;
};

// Calls `visit` on each call of a kernel, with the buffers that it is given.
void ForEachCall(Program& program,
                 const std::function<void(const Step&, const std::vector<Buffer*>&)>& visit) {
  absl::flat_hash_map<Expr, Buffer*> buffers;
  for (Buffer& buffer : program.buffers) buffers[buffer.pointer] = &buffer;
  ForEachStatement(program.body, [&](const Statement& statement) {
    if (statement.kind != Statement::kRun) return;
    std::vector<Buffer*> given;
    for (const Expr& argument : statement.operands)
      given.push_back(argument.Is(Op::kAddress) ? buffers.at(argument.operand(0)) : nullptr);
    visit(program.steps[statement.number], given);
  });
}

// The kernels whose writes must keep their order: updates, the stages of chains, and those that write over
// what they have just read.
std::vector<bool> OrderedKernels(Program& program) {
  std::vector<bool> ordered(program.kernels.size());
  ForEachCall(program, [&](const Step& step, const std::vector<Buffer*>& given) {
    const auto overlaps = [](const Buffer* buffer) { return buffer && buffer->over >= 0; };
    if (step.ordered || (!given.empty() && overlaps(given[0]))) ordered[step.kernel] = true;
  });
  ForEachStatement(program.body, [&](const Statement& loop) {
    if (loop.kind != Statement::kFor || loop.number != kChainLoop) return;
    ForEachStatement(loop.body, [&](const Statement& statement) {
      if (statement.kind == Statement::kRun) ordered[program.steps[statement.number].kernel] = true;
    });
  });
  return ordered;
}

}  // namespace

void SplitForThreads(Program& program, int threads) {
  if (threads < 2) return;
  const std::vector<bool> ordered = OrderedKernels(program);
  for (size_t k = 0; k < program.kernels.size(); ++k) {
    if (ordered[k]) continue;
    if (auto split = KernelSplitter(program.kernels[k], threads).Split())
      program.kernels[k] = *std::move(split);
  }
  // Split or not, so that a sketch of the program, whose kernels have no bodies, needs the same arena.
  ForEachCall(program, [&](const Step& step, const std::vector<Buffer*>& given) {
    const Kernel& kernel = program.kernels[step.kernel];
    for (size_t k = 0; k < given.size(); ++k) {
      const Expr& pointer = kernel.parameters[k];
      if (given[k] && IsScratch(kernel, pointer))
        given[k]->bytes = ByteSize(pointer.dtype(), threads * ScratchStride(pointer));
    }
  });
  for (Step& step : program.steps) {
    if (const int parts = program.kernels[step.kernel].parts; parts > 1)
      step.schedule += Cat(step.schedule.empty() ? "" : ", ", parts, " threads");
  }
}

}  // namespace onnxcc
