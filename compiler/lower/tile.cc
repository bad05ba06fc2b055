#include "lower/tile.h"

#include "analysis/arithmetic.h"
#include "lower/prefetch.h"
#include "support/math.h"

namespace onnxcc {

std::vector<Column> Columns(KernelContext& context, const Expr& start, const Expr& count, int lanes) {
  std::vector<Column> columns;
  for (int64_t done = 0; done < count.range().max; done += lanes) {
    const Expr own = Min(count - done, lanes);
    const Expr lane = context.NewAxis(own.range().max);
    columns.push_back({start + done + lane, lane, own});
  }
  return columns;
}

Exprs SharedByRows(const TiledNest& nest) {
  if (nest.tiling.rows == 1 || nest.across_window || !nest.column.Is(Op::kAxis)) return {};
  Exprs loads = Collect(nest.term, Op::kElement);
  std::erase_if(loads, [&](const Expr& load) { return !Uses(load, nest.column) || Uses(load, nest.row); });
  return loads;
}

Tile::Tile(KernelContext& context, const TiledNest& nest, Expr first_row, int rows,
           std::vector<Column> columns)
    : context_(context),
      nest_(nest),
      first_row_(std::move(first_row)),
      rows_(rows),
      columns_(std::move(columns)) {
  const int lanes = nest.tiling.lanes;
  const DType type = lanes == 1 ? nest.term.dtype() : LaneType(nest.term.dtype());
  for (size_t k = 0; k < rows * columns_.size(); ++k)
    accumulators_.push_back(Local(context.NewName("acc"), type, lanes));
}

Expr Tile::At(const Expr& e, int row, const Column& column) const {
  return Substitute(e, {nest_.row, nest_.column}, {first_row_ + row, column.position});
}

Statements Tile::Start() const {
  Statements out;
  for (int row = 0; row < rows_; ++row) {
    for (size_t k = 0; k < columns_.size(); ++k) {
      // Folded columns start alike, so that the start cancels when the even sum is taken from the other.
      const Column& column = columns_[nest_.tiling.weight_word == WeightWord::kFoldedColumns ? k / 2 * 2 : k];
      out.push_back({Statement::kDeclare,
                     {accumulator(row, k), VectorizerFor(column)(At(nest_.initial, row, column))}});
    }
  }
  return out;
}

// The reducer applied to two accumulators, lane by lane.
Expr Tile::Combined(const Expr& a, const Expr& b) const {
  const Expr first = Accumulator(a.dtype());
  const Expr second = Local("other", a.dtype());
  Vectorizer vectorize(context_, 0, a.lanes(), a.lanes());
  vectorize.Bind(first, a);
  vectorize.Bind(second, b);
  return vectorize(Combine(nest_.reducer, first, second));
}

Statements Tile::Add(const Tile& partial) const {
  Statements out;
  for (size_t k = 0; k < accumulators_.size(); ++k)
    out.push_back(
        {Statement::kAssign, {accumulators_[k], Combined(accumulators_[k], partial.accumulators_[k])}});
  return out;
}

Statements Tile::Around(Statements reduction) const {
  Statements out = PrefetchEpilogue(context_, nest_, *this);
  Append(out, Start());
  Append(out, std::move(reduction));
  if (nest_.across_window) {
    Append(out, FinishAcrossLanes());
    return out;
  }
  const bool heavy = accumulators_.size() > 2 &&
                     ArithmeticCost(nest_.result) > context_.target().style.largest_unrolled_epilogue;
  std::optional<Statements> unrolled = heavy ? std::nullopt : FinishInRegisters();
  Append(out, unrolled ? *std::move(unrolled) : FinishThroughMemory());
  return out;
}

// The epilogue, written out for each accumulator. Nothing, if it has no good vector form.
std::optional<Statements> Tile::FinishInRegisters() const {
  Statements stores;
  // Column by column, so that few of the per-channel operands are live at once.
  for (size_t k = 0; k < columns_.size(); ++k) {
    for (int row = 0; row < rows_; ++row) {
      Vectorizer vectorize = VectorizerFor(columns_[k]);
      vectorize.Bind(Accumulator(nest_.term.dtype()), accumulator(row, k));
      stores.push_back(
          vectorize.Store(At(nest_.store, row, columns_[k]), At(nest_.result, row, columns_[k])));
      if (vectorize.failed() || vectorize.gathers() > 0) return std::nullopt;
    }
  }
  return stores;
}

// Spills the accumulators to an array on the stack, and runs the epilogue as a map over that.
Statements Tile::FinishThroughMemory() const {
  const int lanes = nest_.tiling.lanes;
  const int64_t width = lanes * std::ssize(columns_);
  const Expr sums = Pointer(context_.NewName("sums"), accumulators_[0].dtype(), rows_ * width);
  Statements out = {{Statement::kArray, {sums}}};
  for (int64_t k = 0; k < std::ssize(accumulators_); ++k) {
    const Expr lane = context_.NewAxis(lanes);
    Vectorizer vectorize(context_, lane, lanes, lanes);
    vectorize.Bind(Accumulator(sums.dtype()), accumulators_[k]);
    out.push_back(vectorize.Store(Element(sums, lane + k * lanes), Accumulator(sums.dtype())));
  }
  const Expr row = context_.NewAxis(rows_);
  const Expr column = context_.NewAxis(columns_.back().count + (width - lanes));
  Nest epilogue{{row, column}, nest_.store, nest_.result};
  const DType type = nest_.term.dtype();
  epilogue.Replace(
      {nest_.row, nest_.column, Accumulator(type)},
      {first_row_ + row, first_column() + column, Cast(type, Element(sums, row * width + column))});
  const auto stride = [&](const Expr& axis) {
    return (Substitute(epilogue.store.operand(1), {axis}, {axis + 1}) - epilogue.store.operand(1))
        .range()
        .max;
  };
  if (stride(row) < stride(column)) epilogue.axes = {column, row};
  Append(out, LowerMap(context_, epilogue));
  return out;
}

// The lanes of each row hold parts of one result, so they are combined before a scalar epilogue.
Statements Tile::FinishAcrossLanes() const {
  Statements stores;
  const DType type = nest_.term.dtype();
  for (int row = 0; row < rows_; ++row) {
    Expr all = accumulator(row, 0);
    for (size_t k = 1; k < columns_.size(); ++k) all = Combined(all, accumulator(row, k));
    const Expr result = Substitute(AtRow(nest_.result, row), {Accumulator(type)},
                                   {Cast(type, CombineLanes(nest_.reducer, all))});
    stores.push_back({Statement::kAssign, {AtRow(nest_.store, row), result}});
  }
  return stores;
}

}  // namespace onnxcc
