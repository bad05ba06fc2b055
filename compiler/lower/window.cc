// The loops over a window. Where padding makes the term the identity of the reduction, the step is skipped:
// a condition that all rows share goes around the loops inside it, and a short axis along which the rows
// differ is unrolled, so that at the edges the skipped steps are never written.
//
//   for ky, kx: acc += (y + ky >= 1 ? x[y + ky - 1][kx] : 0) * w[ky][kx]
//
// becomes
//
//   for ky: if (y + ky >= 1) for kx: acc += x[y + ky - 1][kx] * w[ky][kx]
#include "lower/window.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "lower/prefetch.h"
#include "support/text.h"

namespace onnxcc {
namespace {

bool ReadsOnlyWeights(const Expr& e) {
  return std::ranges::all_of(Collect(e, Op::kElement),
                             [](const Expr& element) { return ReadableElements(element.operand(0)) > 0; });
}

// Which conditions may skip a step. Padding always may. A zero that masks a float factor makes a NaN of an
// infinity in the other, so a mask may only beside weights.
enum class Skips : uint8_t { kPadding, kPaddingAndMasks };

// Collects the conditions without which a term changes nothing.
class Preconditions {
 public:
  Preconditions(const Expr& term, Reducer reducer) : reducer_(reducer) {
    Visit(term, Skips::kPaddingAndMasks);
  }
  const Exprs& conditions() const { return conditions_; }

 private:
  void Visit(const Expr& term, Skips skips) {
    if (!visited_.insert({term, skips}).second) return;
    if (reducer_ == Reducer::kSum && term.Is(Op::kMul)) {
      for (int k = 0; k < 2; ++k) {
        const bool other_is_finite = !IsFloat(term.dtype()) || ReadsOnlyWeights(term.operand(1 - k));
        Visit(term.operand(k), other_is_finite ? skips : Skips::kPadding);
      }
      return;
    }
    if (reducer_ == Reducer::kSum && term.Is(Op::kCast)) return Visit(term.operand(0), skips);
    const bool selects = term.Is(Op::kGuarded) || (term.Is(Op::kSelect) && skips == Skips::kPaddingAndMasks);
    if (!selects || term.operand(2) != Identity(reducer_, term.dtype())) return;
    conditions_ = Joined(std::move(conditions_), Conjuncts(term.operand(0)));
    Visit(term.operand(1), skips);
  }

  Reducer reducer_;
  Exprs conditions_;
  absl::flat_hash_set<std::pair<Expr, Skips>> visited_;  // Forty rounds of `x = x * x` are a tree of 2^40.
};

// How many steps along `axis` take their weights from one word. Unrolled, they shift by constants.
int64_t FieldsInWord(const Expr& term, const Expr& axis) {
  constexpr int64_t kMostFields = 16;
  for (const Expr& shift : Joined(Collect(term, Op::kShiftLeft), Collect(term, Op::kShiftRight))) {
    const Expr& count = shift.operand(1);
    if (!Uses(count, axis) || count.Contains(Op::kElement)) continue;
    const Exprs remainders = Collect(count, Op::kMod);
    const int64_t fields =
        (remainders.empty() ? axis.operand(0) : remainders[0].operand(1)).AsInt().value_or(1);
    if (fields <= kMostFields) return fields;
  }
  return 1;
}

class WindowLowering {
 public:
  WindowLowering(KernelContext& context, const TiledNest& nest, const Tile& tile)
      : context_(context), nest_(nest), tile_(tile), shared_(SharedByRows(nest)) {}

  Statements Lower() {
    Exprs guards = Preconditions(nest_.term, nest_.reducer).conditions();
    std::erase_if(
        guards, [&](const Expr& guard) { return Uses(guard, nest_.column) || guard.Contains(Op::kElement); });
    const Expr term = Assuming(guards, nest_.term);
    Rows rows;
    for (int row = 0; row < tile_.rows(); ++row)
      rows.push_back({row, tile_.AtRow(AllOf(guards), row), tile_.AtRow(term, row)});
    return Level(0, rows);
  }

 private:
  // One row of the tile, which takes a step with `term` where `guard` holds.
  struct Row {
    int number;
    Expr guard;
    Expr term;
  };
  using Rows = std::vector<Row>;

  // The rows at one position of `axis`, without those that surely skip it.
  static Rows At(const Rows& rows, const Expr& axis, const Expr& position) {
    Rows moved;
    for (const Row& row : rows) {
      const Expr guard = Substitute(row.guard, {axis}, {position});
      if (!Proven(!guard)) moved.push_back({row.number, guard, Substitute(row.term, {axis}, {position})});
    }
    return moved;
  }

  // Removes from the guards, and returns, what they share and the axes from `level` on do not affect.
  Expr TakeSharedGuard(Rows& rows, int64_t level) const {
    Exprs shared = Conjuncts(rows[0].guard);
    std::erase_if(shared, [&](const Expr& part) {
      return !AxesUsed(part, Part(nest_.window, level)).empty() ||
             std::ranges::any_of(
                 rows, [&](const Row& row) { return !std::ranges::count(Conjuncts(row.guard), part); });
    });
    for (Row& row : rows) row.guard = Assuming(shared, row.guard);
    return AllOf(shared);
  }

  // The loops over the axes of the window from `level` inwards.
  Statements Level(int64_t level, Rows rows) {
    if (rows.empty()) return {};
    const Expr shared = TakeSharedGuard(rows, level);
    return When(shared, level == std::ssize(nest_.window) ? Steps(rows, tile_.columns()) : Loop(level, rows));
  }

  bool IsInnermost(int64_t level) const { return level + 1 == std::ssize(nest_.window); }

  Statements Loop(int64_t level, const Rows& rows) {
    const Expr& axis = nest_.window[level];
    const bool innermost = IsInnermost(level);
    const int lanes = nest_.tiling.lanes;
    if (innermost && nest_.across_window) {
      return ForTiles(context_, axis, nest_.tiling.width(), lanes, [&](const Expr& start, const Expr& count) {
        return Steps(rows, Columns(context_, start, count, lanes));
      });
    }
    return ForTiles(context_, axis, UnrollFactor(level, rows), 1, [&](const Expr& start, const Expr& count) {
      const StepRange steps{start, count.payload()};
      Statements out = innermost ? Prefetches(rows[0].term, steps) : Statements{};
      // The taps of a sliding tile share loads, so they are lowered as one step.
      Rows sliding;
      for (int64_t k = 0; k < steps.count; ++k) {
        Rows tap = At(rows, axis, start + k);
        if (innermost && nest_.tiling.slides) {
          sliding.insert(sliding.end(), tap.begin(), tap.end());
        } else {
          Append(out, Level(level + 1, std::move(tap)));
        }
      }
      Append(out, Level(level + 1, GroupedByData(std::move(sliding))));
      return out;
    });
  }

  // Whether some rows skip steps along `axis` that others take.
  static bool GuardsDifferAlong(const Expr& axis, const Rows& rows) {
    const auto is_shared = [&](const Expr& part) {
      return std::ranges::all_of(
          rows, [&](const Row& row) { return std::ranges::count(Conjuncts(row.guard), part) > 0; });
    };
    return std::ranges::any_of(rows, [&](const Row& row) {
      return std::ranges::any_of(Conjuncts(row.guard),
                                 [&](const Expr& part) { return Uses(part, axis) && !is_shared(part); });
    });
  }

  // The steps that one trip of the loop at `level` takes.
  int64_t UnrollFactor(int64_t level, const Rows& rows) const {
    const Expr& axis = nest_.window[level];
    const int64_t extent = axis.operand(0).AsInt().value_or(kIndexLimit);
    const CodeStyle& style = context_.target().style;
    const int sums = nest_.tiling.rows * nest_.tiling.vectors;
    const int instructions_per_term = IsFloat(nest_.term.dtype()) && style.splits_multiply_add ? 2 : 1;
    const Expr instructions = Product(ExtentsOf(nest_.window)) * sums * instructions_per_term;
    const bool window_is_small = !context_.compact() && Proven(instructions <= style.unrolled_terms);
    const bool guards_differ = GuardsDifferAlong(axis, rows);
    const bool slides = IsInnermost(level) && nest_.tiling.slides;
    if (extent <= kLongestUnrolled && (guards_differ || window_is_small || slides)) return extent;
    if (!IsInnermost(level)) return 1;

    // The remainders of a large tile run seldom, so they stay rolled with it.
    const bool unrolls = sums < style.rolled_accumulators && !guards_differ && !context_.compact();
    const int64_t steps = unrolls ? StepsPerTrip(extent, sums) : 1;
    return nest_.tiling.lanes > 1 ? std::max(steps, FieldsInWord(rows[0].term, axis)) : steps;
  }

  Statements Prefetches(const Expr& term, const StepRange& steps) const {
    return nest_.streams ? PrefetchStreams(nest_, WeightsOfSteps(term, steps))
                         : PrefetchSteps(context_, nest_, tile_, term, steps);
  }

  // The first element of each vector of weights that some steps of the innermost loop read.
  Exprs WeightsOfSteps(const Expr& term, const StepRange& steps) const {
    Exprs weights;
    for (const Expr& element : Collect(term, Op::kElement)) {
      if (!Uses(element, nest_.column)) continue;
      for (int64_t k = 0; k < steps.count; ++k) {
        for (const Column& column : tile_.columns())
          weights.push_back(
              Substitute(element, {nest_.window.back(), nest_.column}, {steps.first + k, column.first()}));
      }
    }
    return weights;
  }

  // The loop of a large tile is kept short enough for the instruction cache of a microcontroller.
  int64_t StepsPerTrip(int64_t extent, int sums) const {
    const CodeStyle& style = context_.target().style;
    return std::clamp<int64_t>(style.terms_per_trip / sums, 1,
                               std::min<int64_t>(style.steps_per_trip, extent));
  }

  // Each loaded element is used up at once, so that it needs only one register.
  static Rows GroupedByData(Rows rows) {
    const auto offset = [](const Row& row) {
      const Exprs elements = Collect(row.term, Op::kElement);
      return elements.empty() ? 0 : Polynomial(elements[0].operand(1)).constant;
    };
    std::ranges::stable_sort(rows, {}, offset);
    return rows;
  }

  // Tells the C compiler that a load which several rows use is to stay in its register.
  void HoldSharedLoads(const Expr& term, const Column& column, Vectorizer& vectorize) const {
    const int lanes = nest_.tiling.lanes;
    if (!context_.target().style.pins_shared_loads || lanes == 1 || nest_.tiling.slides) return;
    for (const Expr& load : Collect(term, Op::kElement)) {
      const bool shared =
          std::ranges::count(shared_, load.operand(0), [](const Expr& e) { return e.operand(0); }) > 0;
      if (shared && load.dtype() == DType::kF32 && Uses(load, column.lane))
        vectorize.Bind(load, Runtime(Cat("f32x", lanes, "_held"), DType::kF32, lanes, {vectorize(load)}));
    }
  }

  // Adds one vector of `term` to `accumulator`, or returns nothing if some part of it has no vector form.
  std::optional<Statement> VectorStep(Expr term, const Column& column, const Expr& accumulator,
                                      bool several_rows) {
    const DType type = term.dtype();
    Vectorizer vectorize = tile_.VectorizerFor(column);
    if (nest_.across_window && column.count != nest_.tiling.lanes) {
      const Expr live = Local("live", DType::kBool);
      const Expr lane = context_.NewAxis(nest_.tiling.lanes);
      vectorize.Bind(live, Vectorizer(context_, lane, nest_.tiling.lanes, 0)(lane < column.count));
      term = Select(live, term, Identity(nest_.reducer, type));
    }
    vectorize.Bind(Accumulator(type), accumulator);
    if (several_rows) HoldSharedLoads(term, column, vectorize);
    const Expr sum = vectorize(Combine(nest_.reducer, Accumulator(type), term));
    if (vectorize.failed()) {
      context_.Remark("some lanes are computed one by one: vectors lack " + vectorize.obstacle());
      return std::nullopt;
    }
    return Statement{Statement::kAssign, {accumulator, sum}};
  }

  // The same for any term: its lanes are computed one at a time, into an array on the stack. Whether an
  // index needs a division depends on where a tile lies, so only here is that known for certain.
  Statements StepLaneByLane(const Expr& term, const Column& column, const Expr& accumulator) {
    const int lanes = nest_.tiling.lanes;
    const Expr values = Pointer(context_.NewName("lanes"), term.dtype(), lanes);
    const Expr lane = context_.NewAxis(lanes);
    const Expr value = Element(values, lane);
    const Expr own = column.lane.Is(Op::kAxis) ? Substitute(term, {column.lane}, {lane}) : term;
    Statements out = {{Statement::kArray, {values}}};
    Append(out, For(lane, When(lane < column.count, {{Statement::kAssign, {value, own}}},
                               {{Statement::kAssign, {value, Identity(nest_.reducer, term.dtype())}}})));
    out.push_back(VectorStep(value, {.lane = lane, .count = lanes}, accumulator, false).value());
    return out;
  }

  // Updates each accumulator of `rows` with its term.
  Statements Steps(const Rows& rows, const std::vector<Column>& columns) {
    Statements out;
    for (const Row& row : rows) {
      Statements updates;
      for (size_t k = 0; k < columns.size(); ++k) {
        const Column& column = columns[k];
        const Expr term = Substitute(row.term, {nest_.column}, {column.position});
        const Expr& accumulator = tile_.accumulator(row.number, k);
        const std::optional<Statement> step = VectorStep(term, column, accumulator, rows.size() > 1);
        Append(updates, step ? Statements{*step} : StepLaneByLane(term, column, accumulator));
      }
      Append(out, When(row.guard, std::move(updates)));
    }
    return out;
  }

  KernelContext& context_;
  const TiledNest& nest_;
  const Tile& tile_;
  Exprs shared_;
};

}  // namespace

Statements ReduceWindow(KernelContext& context, const TiledNest& nest, const Tile& tile) {
  return WindowLowering(context, nest, tile).Lower();
}

}  // namespace onnxcc
