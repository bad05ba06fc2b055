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

#include <algorithm>
#include <utility>

#include "lower/cleanups.h"
#include "lower/liveness.h"

namespace onnxcc {
namespace {

// A longer run saves little more, and takes registers from the loops around it.
constexpr int kLongestRun = 6;
// How often a C compiler spills where every register is taken.
constexpr int kStatementsPerSpill = 12;
// On a core that issues two instructions at once, a load starts this many statements before its use.
constexpr int kLoadLead = 2;

Expr Held(const Expr& value) { return Runtime("i32_held", DType::kI32, 1, {Cast(DType::kI32, value)}); }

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

  // For each statement, the run of loads that goes before it, when `registers` may be used.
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
    const auto is_integer_update = [](const Statement& statement) {
      return UpdatesScalar(statement) && FitsRegister(statement.operands[0].dtype());
    };
    const bool pays = style_.load_order != LoadOrder::kInRuns
                          ? std::ranges::any_of(block, is_integer_update)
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
      if (is_integer_update(statement) && !value.Is(Op::kRuntime)) value = Cast(value.dtype(), Held(value));
      out.push_back(std::move(statement));
    }
  }

  KernelContext& context_;
  const CodeStyle& style_;
  absl::flat_hash_map<Expr, Expr> bases_;  // What each cursor points into.
};

}  // namespace

Statements OrderLoads(KernelContext& context, Statements statements) {
  if (context.target().style.load_order == LoadOrder::kAny) return statements;
  LoadScheduler scheduler(context);
  return RewriteBasicBlocks(std::move(statements),
                            [&](Statements block, Statements& out) { scheduler.Run(std::move(block), out); });
}

}  // namespace onnxcc
