#include "ops/tensor/sort.h"

#include <bit>

#include "ops/algebra.h"

namespace onnxcc {
namespace {

Value Taken(Value x, Value positions) {
  return Compute(positions.shape(), [&](const Indices& i) { return x(i[0], positions(i)); });
}

// Merges each two neighbouring runs of `width` sorted keys, and returns where each element comes from. The
// source of the element before tells how far both runs have been read, so the merge needs no other state.
Value MergeRuns(Value keys, const Expr& width) {
  const Expr n = I32(keys.dim(1));
  return Update(Full(keys.shape(), Const(DType::kI32, 0)), keys.shape(), [&](const Indices& i) {
    const Expr at = I32(i[1]);
    const Expr start = at & -(width + width);
    const Expr middle = Min(start + width, n);
    const Expr end = Min(middle + width, n);
    const Expr advanced = Select(Eq(at, start), start, State(DType::kI32, {i[0], i[1] - 1}) + 1);
    const Expr other = middle + at - advanced;
    const Expr left = Min(advanced, other);
    const Expr right = Max(advanced, other);
    const Expr take_right = left >= middle || (right < end && keys(i[0], right) < keys(i[0], left));
    return Write{i, Select(take_right, right, left)};
  });
}

Value MergeSort(Value keys, int passes) {
  const Value positions = Compute(keys.shape(), [](const Indices& i) { return I32(i[1]); });
  return Loop(passes, {positions, keys}, [](const Expr& pass, const Values& carried) {
    const Value sources = MergeRuns(carried[1], ShiftLeft(Const(DType::kI32, 1), I32(pass)));
    return Values{Taken(carried[0], sources), Taken(carried[1], sources)};
  })[0];
}

// Each trip finds the least key that comes after the one found last.
Value RepeatedMinima(Value keys, const Expr& count) {
  const Shape rows = {keys.dim(0)};
  const Values initial = {Full({keys.dim(0), count}, Const(DType::kI32, 0)), Full(rows, Lowest(keys.dtype())),
                          Full(rows, Const(DType::kI32, -1))};
  return Loop(count, initial, [&](const Expr& rank, const Values& carried) {
    const auto remains = [&](const Expr& row, const Expr& p) {
      const Expr last = carried[1](row);
      return keys(row, p) > last || (Eq(keys(row, p), last) && I32(p) > carried[2](row));
    };
    const Value least = Reduce(Reducer::kMin, rows, {keys.dim(1)}, [&](const Indices& i, const Indices& r) {
      return Select(remains(i[0], r[0]), keys(i[0], r[0]), Highest(keys.dtype()));
    });
    const Value found = FirstPosition(keys, [&](const Expr& row, const Expr& p) {
      return remains(row, p) && Eq(keys(row, p), least(row));
    });
    const Value order = Update(carried[0], rows, [&](const Indices& i) {
      return Write{{i[0], rank}, found(i)};
    });
    return Values{order, least, found};
  })[0];
}

Value CountInRows(Value keys, const std::function<Expr(const Expr& row, const Expr& key)>& matches) {
  return Sum({keys.dim(0)}, {keys.dim(1)},
             [&](const Indices& i, const Indices& r) { return I32(matches(i[0], keys(i[0], r[0]))); });
}

// The greatest of the `count` least keys of each row, by bisecting the range of their type.
Value Threshold(Value keys, const Expr& count) {
  const DType type = keys.dtype();
  const Shape rows = {keys.dim(0)};
  return Loop(Bits(type), {Full(rows, Lowest(type)), Full(rows, Highest(type))},
              [&](const Expr&, const Values& ends) {
                const Value middle = Map(ends[0], ends[1], [](const Expr& a, const Expr& b) {
                  return (a & b) + ShiftRight(a ^ b, 1);
                });
                const Value reached =
                    CountInRows(keys, [&](const Expr& row, const Expr& key) { return key <= middle(row); });
                const auto choose = [&](Value enough, Value too_few) {
                  return Compute(rows, [&](const Indices& i) {
                    return Select(reached(i) >= I32(count), enough(i), too_few(i));
                  });
                };
                return Values{choose(ends[0], middle + Expr(1)), choose(middle, ends[1])};
              })[1];
}

// The positions of the `count` least keys of each row: those below the threshold, then as many at it as fit.
Value LeastPositions(Value keys, const Expr& count) {
  const Value threshold = Threshold(keys, count);
  const Expr zero = Const(DType::kI32, 0);
  const auto ranks_of = [&](Op comparison) {
    return Update(Full(keys.shape(), zero), keys.shape(), [&](const Indices& i) {
      return Write{i,
                   State(DType::kI32, {i[0], i[1] - 1}) + I32(Binary(comparison, keys(i), threshold(i[0])))};
    });
  };
  const Value below = ranks_of(Op::kLt);
  const Value tied = ranks_of(Op::kEq);
  return Update(Full({keys.dim(0), count}, zero), keys.shape(), [&](const Indices& i) {
    const Expr rank = Select(keys(i) < threshold(i[0]), below(i), below(i[0], keys.dim(1) - 1) + tied(i));
    return Write{{i[0], rank - 1}, I32(i[1]), keys(i) <= threshold(i[0])};
  });
}

}  // namespace

Expr SortKey(const Expr& x) {
  if (!IsFloat(x.dtype())) return Bits(x.dtype()) < 32 ? I32(x) : x;
  const Expr wide = Cast(ArithmeticType(x.dtype()), x);
  const DType type = wide.dtype() == DType::kF64 ? DType::kI64 : DType::kI32;
  const Expr magnitude = Bitcast(type, wide) & Highest(type);
  return Select(IsNan(wide), Highest(type), Select(wide < 0, -magnitude, magnitude));
}

Value FirstPosition(Value keys, const std::function<Expr(const Expr& row, const Expr& position)>& matches) {
  return Reduce(Reducer::kMin, {keys.dim(0)}, {keys.dim(1)}, [&](const Indices& i, const Indices& r) {
    return Select(matches(i[0], r[0]), I32(r[0]), Highest(DType::kI32));
  });
}

Value ArgSort(Value keys, const Expr& count) {
  const int64_t most = Capacities(keys.shape())[1];
  if (most > kIndexLimit / 2) Unsupported(most, " elements are too many to sort");
  const auto passes = static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(most - 1, 0))));
  // A search for a minimum vectorises, and a merge does not.
  if (count.range().max <= 2 * passes) return RepeatedMinima(keys, count);
  if (count.range().max > most / 2) return Slice(MergeSort(keys, passes), 1, 0, count);
  const Value least = LeastPositions(keys, count);
  return Taken(least, ArgSort(Taken(keys, least), count));
}

}  // namespace onnxcc
