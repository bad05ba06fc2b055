// Arithmetic on shapes and on positions in them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "ir/expr.h"
#include "ir/tensor.h"

namespace onnxcc {

Shape ToShape(const Ints& dims);
std::optional<Ints> StaticDims(const Shape& shape);
Ints Capacities(const Shape& shape);       // The bound of each dimension.
int64_t MostElements(const Shape& shape);  // With each dimension at its bound.
Expr Product(const Shape& shape);
std::string ShapeText(const Shape& shape);  // "[1, N, 8]"

// The positions along `shape`, numbered from `first`.
Indices Axes(const Shape& shape, int first = 0);
Expr InBounds(const Indices& indices, const Shape& shape);
Exprs Strides(const Shape& shape);  // Row-major.
// These convert between indices and the row-major number of an element.
Expr Flatten(const Indices& indices, const Shape& shape);
Indices Unflatten(const Expr& position, const Shape& shape);
// Where the element at `indices` of `from` lies after a reshape to `to`.
Indices Reindex(const Indices& indices, const Shape& from, const Shape& to);

// These return an edited copy of a list, such as a shape or indices.
Exprs With(Exprs list, int64_t position, const Expr& item);  // Replaces one item.
Exprs Without(Exprs list, int64_t position);
Exprs Inserted(Exprs list, int64_t position, const Expr& item);
Exprs Permuted(const Exprs& list, const Ints& order);  // result[k] = list[order[k]]
Ints Inverse(const Ints& order);                       // The permutation that undoes `order`.
Ints Iota(int64_t begin, int64_t end);

// `front` followed by `back`.
template <typename T = Expr>
std::vector<T> Joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// The items [begin, end) of `list`. Both ends are clamped to it.
template <typename T>
std::vector<T> Part(const std::vector<T>& list, int64_t begin, int64_t end = INT64_MAX) {
  end = std::clamp<int64_t>(end, 0, std::ssize(list));
  return {list.begin() + std::clamp<int64_t>(begin, 0, end), list.begin() + end};
}

}  // namespace onnxcc
