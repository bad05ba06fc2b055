#include "ir/shape.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace onnxcc {

Shape ToShape(const Ints& dims) { return {dims.begin(), dims.end()}; }

std::optional<Ints> StaticDims(const Shape& shape) {
  Ints dims;
  for (const Expr& dim : shape) {
    if (!dim.Is(Op::kConst)) return std::nullopt;
    dims.push_back(dim.payload());
  }
  return dims;
}

Ints Capacities(const Shape& shape) {
  Ints bounds;
  for (const Expr& dim : shape) bounds.push_back(dim.range().max);
  return bounds;
}

int64_t MostElements(const Shape& shape) { return ElementCount(Capacities(shape)); }

Expr Product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Expr(1), std::multiplies());
}

std::string ShapeText(const Shape& shape) { return Cat("[", Join(shape), "]"); }

Indices Axes(const Shape& shape, int first) {
  Indices axes;
  for (const Expr& extent : shape) axes.push_back(Axis(first++, extent));
  return axes;
}

Expr InBounds(const Indices& indices, const Shape& shape) {
  Expr inside = Bool(true);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr index = Cast(DType::kIndex, indices[axis]);
    inside = inside && index >= 0 && index < shape[axis];
  }
  return inside;
}

Exprs Strides(const Shape& shape) {
  Exprs strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 2; axis >= 0; --axis)
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

Expr Flatten(const Indices& indices, const Shape& shape) {
  Expr position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + indices[axis];
  return position;
}

Indices Unflatten(const Expr& position, const Shape& shape) {
  Indices indices(shape.size(), 0);
  const int64_t outermost =
      std::ranges::find_if(shape, [](const Expr& dim) { return dim != 1; }) - shape.begin();
  Expr rest = position;
  for (int64_t axis = std::ssize(shape) - 1; axis >= outermost; --axis) {
    indices[axis] = axis == outermost ? rest : rest % shape[axis];
    rest = rest / shape[axis];
  }
  return indices;
}

// Axes are regrouped only within the shortest runs of equal size, so that the others need no division.
Indices Reindex(const Indices& indices, const Shape& from, const Shape& to) {
  for (int64_t a = 1; a < std::ssize(from); ++a) {
    const Expr size = Product(Part(from, 0, a));
    for (int64_t b = 1; b < std::ssize(to) && size != 0; ++b) {
      if (Product(Part(to, 0, b)) != size) continue;
      return Joined(Reindex(Part(indices, 0, a), Part(from, 0, a), Part(to, 0, b)),
                    Reindex(Part(indices, a), Part(from, a), Part(to, b)));
    }
  }
  return Unflatten(Flatten(indices, from), to);
}

Exprs With(Exprs list, int64_t position, const Expr& item) {
  list.at(position) = item;
  return list;
}

Exprs Without(Exprs list, int64_t position) {
  ONNXCC_CHECK(position >= 0 && position < std::ssize(list));
  list.erase(list.begin() + position);
  return list;
}

Exprs Inserted(Exprs list, int64_t position, const Expr& item) {
  ONNXCC_CHECK(position >= 0 && position <= std::ssize(list));
  list.insert(list.begin() + position, item);
  return list;
}

Exprs Permuted(const Exprs& list, const Ints& order) {
  Exprs permuted;
  for (int64_t position : order) permuted.push_back(list.at(position));
  return permuted;
}

Ints Inverse(const Ints& order) {
  Ints inverse(order.size());
  for (int64_t k = 0; k < std::ssize(order); ++k) inverse.at(order[k]) = k;
  return inverse;
}

Ints Iota(int64_t begin, int64_t end) {
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

}  // namespace onnxcc
