#include "ops/text/strings.h"

#include <algorithm>
#include <bit>

#include "ops/algebra.h"
#include "ops/composite.h"

namespace onnxcc {
namespace {

Tensor Padded(const Strings& strings) {
  size_t width = 1;
  for (const std::string& text : strings) width = std::max(width, text.size());
  const Ints dims = {std::ssize(strings), static_cast<int64_t>(width)};
  if (ElementCount(dims) > kIndexLimit / 4)
    Unsupported("the strings are too large once padded to one length");
  std::string bytes;
  for (const std::string& text : strings) {
    if (text.find('\0') != std::string::npos) Unsupported("strings that hold a zero byte are not supported");
    bytes += text + std::string(width - text.size(), '\0');
  }
  return Tensor::FromRaw(DType::kU8, dims, std::move(bytes));
}

// The position of the first copy of each distinct row, in the rising order of the rows.
Ints SortedRows(const Tensor& table) {
  const int64_t width = table.dims()[1];
  std::map<Ints, int64_t> first;
  for (int64_t row = 0; row < table.dims()[0]; ++row) {
    Ints key;
    for (int64_t k = 0; k < width; ++k) key.push_back(table.Int(row * width + k));
    first.emplace(std::move(key), row);
  }
  Ints rows;
  for (const auto& [key, row] : first) rows.push_back(row);
  return rows;
}

}  // namespace

bool IsStrings(const Datum& x) { return x.composite && x.composite->form.kind == Form::kStrings; }

Datum StringsOf(Value bytes) {
  Form form = TensorForm(bytes);
  form.kind = Form::kStrings;
  form.capacity = WidthOf(bytes);
  form.dims.pop_back();
  return Datum(std::make_shared<const Composite>(Composite{std::move(form), {bytes}}));
}

Value BytesOf(const Datum& strings) {
  if (!IsStrings(strings)) Invalid("expected strings, not ", FormOf(strings).Text());
  return strings.composite->parts[0];
}

Datum ConstantStrings(const Strings& strings, const Ints& dims) {
  const Tensor bytes = Padded(strings);
  Ints shape = dims;
  shape.push_back(bytes.dims()[1]);
  return StringsOf(Constant(bytes.Reshaped(shape)));
}

Shape ShapeOfStrings(Value bytes) { return Part(bytes.shape(), 0, bytes.rank() - 1); }

int64_t WidthOf(Value bytes) { return bytes.dim(-1).range().max; }

Value WithWidth(Value bytes, int64_t width) { return Resized(bytes, bytes.rank() - 1, width); }

Value LengthsOf(Value bytes) {
  const Shape shape = ShapeOfStrings(bytes);
  return Reduce(Reducer::kMin, shape, {bytes.dim(-1)}, [&](const Indices& i, const Indices& r) {
    return Cast(DType::kI32, Select(Eq(bytes(Joined(i, r)), 0), r[0], bytes.dim(-1)));
  });
}

// The writes are ordered, so that no byte past the end is read.
Value Terminated(Value bytes) {
  return Update(Full(bytes.shape(), Const(DType::kU8, 0)), bytes.shape(), [&](const Indices& i) -> Write {
    return {i, bytes(i),
            Eq(i.back(), 0) || Ne(State(DType::kU8, With(i, bytes.rank() - 1, Max(i.back() - 1, 0))), 0)};
  });
}

Datum StringsAt(const Strings& table, Value positions) {
  const Value bytes = Constant(Padded(table));
  return StringsOf(Compute(Joined(positions.shape(), {bytes.dim(1)}), [&](const Indices& i) {
    return bytes(positions(Part(i, 0, positions.rank())), i.back());
  }));
}

Value PositionsIn(const Strings& table, const Datum& strings) {
  return FindRows(Padded(table), BytesOf(strings));
}

// A binary search for the last row that is not above the key, for all keys at once.
Value FindRows(const Tensor& table, Value keys) {
  const Shape shape = Part(keys.shape(), 0, keys.rank() - 1);
  const Ints sorted = SortedRows(table);
  const int64_t count = std::ssize(sorted);
  if (count == 0) return Full(shape, Const(DType::kI64, -1));
  const Value order = Constant(Tensor::FromInts(DType::kI32, {count}, sorted));
  const Value rows = Constant(table);
  const int64_t width = std::max(table.dims()[1], WidthOf(keys));
  // Where each key first differs from the row of this rank. Past the width both read as zero.
  const auto first_difference = [&](Value ranks) {
    return Reduce(Reducer::kMin, shape, {width}, [&](const Indices& i, const Indices& r) {
      return Cast(DType::kI32, Select(Eq(rows(order(ranks(i)), r[0]), keys(Joined(i, r))), width, r[0]));
    });
  };
  const int steps = std::bit_width(static_cast<uint64_t>(count - 1));
  const Value found =
      Loop(steps, {Full(shape, Const(DType::kI32, 0))}, [&](const Expr& step, const Values& low) {
        const Expr stride = ShiftLeft(Const(DType::kI32, 1), Cast(DType::kI32, steps - 1 - step));
        const Value probe = Map(low[0], [&](const Expr& rank) { return Min(rank + stride, count - 1); });
        const Value at = first_difference(probe);
        return Values{Compute(shape, [&](const Indices& i) {
          const Expr column = Cast(DType::kIndex, at(i));
          return Select(rows(order(probe(i)), column) <= keys(Joined(i, {column})), probe(i), low[0](i));
        })};
      })[0];
  const Value at = first_difference(found);
  return Compute(shape, [&](const Indices& i) {
    return Cast(DType::kI64, Select(Eq(at(i), width), order(found(i)), -1));
  });
}

}  // namespace onnxcc
