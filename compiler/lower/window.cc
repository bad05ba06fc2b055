// The loops over a window. Where padding makes the term the identity of the reduction, the step is skipped:
// a condition that all rows share goes around the loops inside it, and a short axis along which the rows
// differ is unrolled, so that at the edges the skipped steps are never written.
#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "lower/tile.h"
#include "support/text.h"

namespace onnxcc {
namespace {

bool ReadsOnlyWeights(const Expr& e) {
  return std::ranges::all_of(Collect(e, Op::kElement),
                             [](const Expr& element) { return element.operand(0).payload() > 0; });
}

// The conditions without which the term changes nothing. A zero that masks a float factor makes a NaN of an
// infinity in the other, so `masks` count only beside weights. Padding always does.
Exprs Preconditions(const Expr& term, Reducer reducer, bool masks = true) {
  if (reducer == Reducer::kSum && term.Is(Op::kMul)) {
    const auto of = [&](int k) {
      return Preconditions(term.operand(k), reducer,
                           masks && (!IsFloat(term.dtype()) || ReadsOnlyWeights(term.operand(1 - k))));
    };
    return Joined(of(0), of(1));
  }
  if (reducer == Reducer::kSum && term.Is(Op::kCast)) return Preconditions(term.operand(0), reducer, masks);
  const bool selects = (masks && term.Is(Op::kSelect)) || term.Is(Op::kGuarded);
  if (!selects || term.operand(2) != Identity(reducer, term.dtype())) return {};
  return Joined(Conjuncts(term.operand(0)), Preconditions(term.operand(1), reducer, masks));
}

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
    Exprs guards = Preconditions(nest_.term, nest_.reducer);
    std::erase_if(
        guards, [&](const Expr& guard) { return Uses(guard, nest_.column) || guard.Contains(Op::kElement); });
    const Expr term = Assuming(guards, nest_.term);
    Rows rows;
    for (int row = 0; row < tile_.rows(); ++row)
      rows.push_back({row, tile_.AtRow(AllOf(guards), row), tile_.AtRow(term, row)});
    return Level(0, rows);
  }

 private:
  struct Row {
    int number;
    Expr guard;
    Expr term;
  };
  using Rows = std::vector<Row>;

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

  Statements Level(int64_t level, Rows rows) {
    if (rows.empty()) return {};
    const Expr shared = TakeSharedGuard(rows, level);
    return When(shared, level == std::ssize(nest_.window) ? Steps(rows, tile_.columns()) : Loop(level, rows));
  }

  Statements Loop(int64_t level, const Rows& rows) {
    const Expr& axis = nest_.window[level];
    const bool innermost = level + 1 == std::ssize(nest_.window);
    const int lanes = nest_.tiling.lanes;
    if (innermost && nest_.across_window) {
      return ForTiles(context_, axis, nest_.tiling.width(), lanes, [&](const Expr& start, const Expr& count) {
        return Steps(rows, Columns(context_, start, count, lanes));
      });
    }
    const int64_t extent = axis.operand(0).AsInt().value_or(kIndexLimit);
    const bool rows_differ = std::ranges::any_of(rows, [&](const Row& row) {
      return std::ranges::any_of(Conjuncts(row.guard), [&](const Expr& part) {
        return Uses(part, axis) && std::ranges::any_of(rows, [&](const Row& other) {
                 return !std::ranges::count(Conjuncts(other.guard), part);
               });
      });
    });
    const CodeStyle& style = context_.target().style;
    const int sums = nest_.tiling.rows * nest_.tiling.vectors;
    const int term_length = IsFloat(nest_.term.dtype()) && style.splits_multiply_add ? 2 : 1;
    const bool light = !context_.compact() &&
                       Proven(Product(ExtentsOf(nest_.window)) * sums * term_length <= style.unrolled_terms);
    const bool unrolled =
        extent <= kLongestUnrolled && (rows_differ || light || (innermost && nest_.tiling.slides));
    // The remainders of a large tile run seldom, so they stay rolled with it.
    const bool small = sums < style.rolled_accumulators;
    int64_t steps = unrolled ? extent : 1;
    if (!unrolled && innermost && small && !rows_differ && !context_.compact())
      steps = StepsPerTrip(extent, sums);
    if (innermost && !unrolled && nest_.tiling.lanes > 1)
      steps = std::max(steps, FieldsInWord(rows[0].term, axis));
    return ForTiles(context_, axis, steps, 1, [&](const Expr& start, const Expr& count) {
      Statements out;
      if (innermost) out = PrefetchSteps(context_, nest_, tile_, rows[0].term, start, count.payload());
      if (innermost && nest_.streams)
        out = PrefetchStreams(nest_, WeightsOfSteps(rows[0].term, axis, start, count));
      Rows together;
      for (int64_t k = 0; k < count.payload(); ++k) {
        Rows tap = At(rows, axis, start + k);
        if (innermost && nest_.tiling.slides) {
          together.insert(together.end(), tap.begin(), tap.end());
        } else {
          Append(out, Level(level + 1, std::move(tap)));
        }
      }
      Append(out, Level(level + 1, GroupedByData(std::move(together))));
      return out;
    });
  }

  // The first element of each vector of weights that some steps along `axis` read.
  Exprs WeightsOfSteps(const Expr& term, const Expr& axis, const Expr& start, const Expr& count) const {
    Exprs weights;
    for (const Expr& element : Collect(term, Op::kElement)) {
      for (int64_t k = 0; k < count.payload() && Uses(element, nest_.column); ++k) {
        for (const Column& column : tile_.columns())
          weights.push_back(
              Substitute(element, {axis, nest_.column}, {start + k, column.position - column.lane}));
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
