// Instruction scheduling for cores that run instructions in order. On a Cortex-M4 a load takes two cycles,
// but only one if it follows another, and C compilers do not know that. So each load of straight-line integer
// code moves up to join the run of loads before it, as long as the registers suffice:
//
//   acc0 += x[0] * w[0]        a = held(x[0]); b = held(w[0]); c = held(x[1])
//   acc1 += x[1] * w[0]   ->   acc0 = held(acc0 + a * b)
//                              acc1 = held(acc1 + c * b)
//
// `held` costs no instruction. It makes the C compiler have the value in a register at that point, which
// fixes the order under any optimisation flags.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

#include "lower/loops.h"

namespace onnxcc {
namespace {

// A longer run saves little more, and takes registers from the loops around it.
constexpr int kLongestRun = 6;
// How often a C compiler spills where every register is taken.
constexpr int kStatementsPerSpill = 12;
// On a core that issues two instructions at once, a load starts this many statements before its use.
constexpr int kLoadLead = 2;

Expr Held(const Expr& value) { return Runtime("i32_held", DType::kI32, 1, {Cast(DType::kI32, value)}); }

bool FitsRegister(DType type) {
  return IsInteger(type) && Bits(type) >= 8 && RangeOf(DType::kI32).Contains(RangeOf(type));
}

bool Accumulates(const Statement& statement) {
  const Expr& target = statement.operands[0];
  return statement.kind == Statement::kAssign && target.Is(Op::kLocal) && target.lanes() == 1;
}

bool SetsPointer(const Statement& statement) {
  return (statement.kind == Statement::kDeclare || statement.kind == Statement::kAssign) &&
         IsPointer(statement.operands[0]);
}

// The element or the address that `e` loads into an integer register, or undefined.
Expr LoadedPlace(const Expr& e) {
  if (e.Is(Op::kRuntime) && e.name().starts_with("load_") && e.operand(0).Is(Op::kAddress))
    return e.operand(0);
  return e.Is(Op::kElement) && FitsRegister(e.dtype()) ? e : Expr();
}

// When the integer values of a block occupy registers, with each load just before its first use. Time counts
// the statements and the runtime calls inside them. Other operations are taken to need no register of their
// own.
class Liveness {
 public:
  struct Load {
    Expr value;
    int statement;  // That first uses it.
    int time;
  };

  explicit Liveness(const Statements& block) {
    for (const Statement& statement : block) {
      starts_.push_back(now_);
      const Expr& first = statement.operands[0];
      const bool sets_local = statement.kind != Statement::kDo && first.Is(Op::kLocal);
      Exprs read;
      if (statement.kind == Statement::kAssign && first.Is(Op::kElement)) Visit(first.operand(0), read);
      if (statement.kind == Statement::kDo) Visit(first, read);
      if (statement.operands.size() > 1) VisitRoot(statement.operands[1], read);
      Step(read);
      // What is set here and not read again is for later code.
      if (sets_local && !IsFloatValue(first))
        spans_.try_emplace(first, Span{now_, now_}).first->second.last = INT_MAX;
    }
    pressure_.resize(now_);
    for (const auto& [value, span] : spans_) {
      for (int time = span.first; time < std::min(span.last, now_); ++time) ++pressure_[time];
    }
  }

  const std::vector<Load>& loads() const { return loads_; }

  // Moves a load to the start of a statement, unless more than `registers` would then be needed.
  bool Hoist(const Load& load, int statement, int registers) {
    const auto first = pressure_.begin() + starts_[statement];
    const auto end = pressure_.begin() + load.time;
    if (std::any_of(first, end, [&](int live) { return live >= registers; })) return false;
    std::for_each(first, end, [](int& live) { ++live; });
    return true;
  }

 private:
  struct Span {
    int first;
    int last;
  };

  static bool IsFloatValue(const Expr& e) { return IsFloat(e.dtype()) && !IsPointer(e); }

  void Step(const Exprs& read) {
    ++now_;
    for (const Expr& value : read) spans_.at(value).last = now_;
  }

  // The outermost operation of a statement writes to the statement's own target.
  void VisitRoot(const Expr& e, Exprs& read) {
    if (!e.Is(Op::kRuntime) || LoadedPlace(e).defined()) return Visit(e, read);
    for (const Expr& operand : e.operands()) Visit(operand, read);
  }

  // Adds to `read` the values from which `e` is computed in one step.
  void Visit(const Expr& e, Exprs& read) {
    if (e.dtype() == DType::kIndex || e.Is(Op::kGuarded) || (e.Is(Op::kLocal) && IsFloatValue(e))) return;
    const bool is_load = LoadedPlace(e).defined();
    if (!e.Is(Op::kLocal) && !e.Is(Op::kRuntime) && !is_load) {
      if (!visited_.insert({e, now_}).second) return;
      for (const Expr& operand : e.operands()) Visit(operand, read);
      return;
    }
    read.push_back(e);
    if (spans_.contains(e)) return;
    Exprs operands;
    for (const Expr& operand : e.operands()) Visit(operand, is_load ? read : operands);
    if (e.Is(Op::kRuntime) && !is_load) Step(operands);
    if (is_load) loads_.push_back({e, static_cast<int>(starts_.size()) - 1, now_});
    spans_[e] = {e.Is(Op::kLocal) ? 0 : now_, now_};
  }

  int now_ = 0;
  std::vector<int> starts_;    // Of each statement.
  std::vector<int> pressure_;  // The live values just after each time.
  absl::flat_hash_map<Expr, Span> spans_;
  absl::flat_hash_set<std::pair<Expr, int>> visited_;
  std::vector<Load> loads_;
};

class LoadScheduler {
 public:
  explicit LoadScheduler(KernelContext& context) : context_(context), style_(context.target().style) {}

  // A block ends where a pointer moves on, since the same expression then loads something else.
  void Run(Statements run, Statements& out) {
    Statements block;
    for (Statement& statement : run) {
      if (SetsPointer(statement)) bases_[statement.operands[0]] = BaseOf(statement.operands[1]);
      if (HasBody(statement) || statement.kind == Statement::kArray ||
          (statement.kind == Statement::kAssign && SetsPointer(statement))) {
        Schedule(std::exchange(block, {}), out);
        out.push_back(std::move(statement));
      } else {
        block.push_back(std::move(statement));
      }
    }
    Schedule(std::move(block), out);
  }

 private:
  // The parameter or the array into which an element, an address or a cursor points.
  Expr BaseOf(Expr place) const {
    while (!place.Is(Op::kLocal)) place = place.operand(0);
    const auto found = bases_.find(place);
    return found == bases_.end() ? place : found->second;
  }

  // The first statement before which a load could stand, or nothing if it has to stay where it is.
  std::optional<int> Earliest(const Statements& block, const Liveness::Load& load) const {
    const Expr place = LoadedPlace(load.value);
    if (place.operand(1).Contains(Op::kLocal)) return std::nullopt;
    int earliest = 0;
    for (int k = 0; k < std::ssize(block); ++k) {
      const Expr& target = block[k].operands[0];
      if (!target.Is(Op::kLocal) && BaseOf(target) == BaseOf(place)) return std::nullopt;
      if (target == place.operand(0)) earliest = k + 1;
    }
    return earliest;
  }

  // For each statement, the loads that go before it.
  std::vector<Exprs> PlaceLoads(const Statements& block, int registers) const {
    Liveness liveness(block);
    std::vector<Exprs> runs(block.size());
    int latest = 0;  // Where the load before went. Loads keep their order.
    for (const Liveness::Load& load : liveness.loads()) {
      const std::optional<int> earliest = Earliest(block, load);
      if (!earliest) continue;
      const auto suits = [&](int statement) {
        if (style_.load_order == LoadOrder::kEarly) return statement + kLoadLead >= load.statement;
        return style_.load_order == LoadOrder::kInRuns && !runs[statement].empty() &&
               std::ssize(runs[statement]) < kLongestRun;
      };
      latest = std::max(latest, *earliest);
      while (latest < load.statement && !(suits(latest) && liveness.Hoist(load, latest, registers))) ++latest;
      runs[latest].push_back(load.value);
    }
    return runs;
  }

  // C compilers spill now and then when they have no register to spare, so the last one must earn its place.
  std::vector<Exprs> PlaceLoads(const Statements& block) const {
    std::vector<Exprs> with_spare = PlaceLoads(block, style_.loop_registers - 1);
    std::vector<Exprs> tight = PlaceLoads(block, style_.loop_registers);
    const int64_t saved_runs = std::ranges::count(tight, Exprs{}) - std::ranges::count(with_spare, Exprs{});
    return saved_runs * kStatementsPerSpill > std::ssize(block) ? tight : with_spare;
  }

  void Schedule(Statements block, Statements& out) {
    const std::vector<Exprs> runs = PlaceLoads(block);
    const auto sums = [](const Statement& statement) {
      return Accumulates(statement) && FitsRegister(statement.operands[0].dtype());
    };
    const bool pays = style_.load_order != LoadOrder::kInRuns
                          ? std::ranges::any_of(block, sums)
                          : std::ranges::any_of(runs, [](const Exprs& run) { return run.size() > 1; });
    if (!pays) return Append(out, std::move(block));
    Exprs loads;
    Exprs names;
    for (size_t k = 0; k < block.size(); ++k) {
      for (const Expr& load : runs[k]) {
        const Expr name = Local(context_.NewName("t"), DType::kI32, 1, load.range());
        out.push_back({Statement::kDefine, {name, Held(load)}});
        loads.push_back(load);
        names.push_back(Cast(load.dtype(), name));
      }
      Statement& statement = block[k];
      Expr& value = statement.operands.back();
      value = Substitute(value, loads, names);
      // The runtime's own instructions keep their place by themselves.
      if (sums(statement) && !value.Is(Op::kRuntime)) value = Cast(value.dtype(), Held(value));
      out.push_back(std::move(statement));
    }
  }

  KernelContext& context_;
  const CodeStyle& style_;
  absl::flat_hash_map<Expr, Expr> bases_;  // Of the cursors.
};

// Each `sum += a * b` of floats becomes a product and an addition that the C compiler cannot fuse. A result
// is not ready for the very next instruction, so each addition waits for the following product.
void SplitMultiplyAdds(KernelContext& context, Statements run, Statements& out) {
  Statements waiting;
  for (Statement& statement : run) {
    const Expr& sum = statement.operands[0];
    const Expr& value = statement.operands.back();
    if (Accumulates(statement) && sum.dtype() == DType::kF32 && value.Is(Op::kAdd) &&
        value.operand(0) == sum && value.operand(1).Is(Op::kMul)) {
      const Expr product = Local(context.NewName("t"), DType::kF32);
      out.push_back({Statement::kDefine,
                     {product, Runtime("f32_unfused_mul", DType::kF32, 1, value.operand(1).operands())}});
      Append(out,
             std::exchange(waiting, {{Statement::kAssign,
                                      {sum, Runtime("f32_unfused_add", DType::kF32, 1, {sum, product})}}}));
    } else {
      if (!SetsPointer(statement)) Append(out, std::exchange(waiting, {}));
      out.push_back(std::move(statement));
    }
  }
  Append(out, std::move(waiting));
}

}  // namespace

Statements ScheduleInstructions(KernelContext& context, Statements statements) {
  const CodeStyle& style = context.target().style;
  if (style.load_order != LoadOrder::kAny) {
    LoadScheduler scheduler(context);
    statements = ForEachRun(std::move(statements),
                            [&](Statements run, Statements& out) { scheduler.Run(std::move(run), out); });
  }
  if (!style.splits_multiply_add) return statements;
  return ForEachRun(std::move(statements), [&](Statements run, Statements& out) {
    SplitMultiplyAdds(context, std::move(run), out);
  });
}

}  // namespace onnxcc
