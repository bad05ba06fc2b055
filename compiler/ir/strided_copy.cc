// The result is filled a row at a time. Along a row each index moves by a constant step, so the part that
// lies inside the source is one stretch, and is read with one stride. The rest of the row stays zero.
#include "ir/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "ir/polynomial.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// start + the sum of steps[k] * position[k], which reads inside the source if it is below `limit`.
struct AffineIndex {
  int64_t start;
  Ints steps;
  int64_t limit;
};

std::optional<AffineIndex> AsAffine(const Expr& index, size_t rank, int64_t limit) {
  const Polynomial polynomial(index);
  AffineIndex affine{polynomial.constant, Ints(rank), limit};
  for (const auto& [factors, coefficient] : polynomial.terms) {
    if (factors.size() != 1 || !factors[0].Is(Op::kAxis) || std::abs(coefficient) > kIndexLimit)
      return std::nullopt;
    affine.steps[factors[0].payload()] += coefficient;
  }
  return affine;
}

// Whether each position of `dims` reads, inside the source, the element with its own row-major number.
bool CopiesInOrder(const std::vector<AffineIndex>& indices, const Ints& dims) {
  Ints strides(dims.size());
  for (const auto& [start, steps, limit] : indices) {
    int64_t last = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      last += steps[axis] * (dims[axis] - 1);
      if (steps[axis] < 0 || last >= limit) return false;
      strides[axis] = strides[axis] * limit + (dims[axis] > 1 ? steps[axis] : 0);
    }
    if (start != 0) return false;
  }
  int64_t run = 1;
  for (size_t axis = dims.size(); axis-- > 0; run *= dims[axis]) {
    if (dims[axis] > 1 && strides[axis] != run) return false;
  }
  return true;
}

template <size_t kWidth>
void CopyRow(char* to, const char* from, int64_t step, int64_t count) {
  for (int64_t k = 0; k < count; ++k) std::memcpy(to + k * kWidth, from + k * step * int64_t{kWidth}, kWidth);
}

void CopyRow(char* to, const char* from, int64_t step, int64_t count, int64_t width) {
  if (step == 1) {
    std::memcpy(to, from, count * width);
    return;
  }
  switch (width) {
    case 1:
      return CopyRow<1>(to, from, step, count);
    case 2:
      return CopyRow<2>(to, from, step, count);
    case 4:
      return CopyRow<4>(to, from, step, count);
    default:
      return CopyRow<8>(to, from, step, count);
  }
}

// Fills the part of a row that lies inside the source.
void FillRow(char* row, int64_t length, const std::vector<AffineIndex>& indices, const Tensor& source,
             int64_t width) {
  int64_t begin = 0;
  int64_t end = length;
  for (const auto& [start, steps, limit] : indices) {
    const int64_t step = steps.back();
    if (step == 0 && (start < 0 || start >= limit)) return;
    // Most indices stay inside, and rows may be too short to hide the divisions below.
    const int64_t last = start + step * (length - 1);
    if (std::min(start, last) >= 0 && std::max(start, last) < limit) continue;
    begin = std::max(begin, CeilDiv((step > 0 ? 0 : limit - 1) - start, step));
    end = std::min(end, FloorDiv((step > 0 ? limit - 1 : 0) - start, step) + 1);
  }
  if (begin >= end) return;
  int64_t first = 0;
  int64_t step = 0;
  for (const auto& [start, steps, limit] : indices) {
    first = first * limit + start + steps.back() * begin;
    step = end - begin > 1 ? step * limit + steps.back() : 1;
  }
  CopyRow(row + begin * width, source.bytes().data() + first * width, step, end - begin, width);
}

}  // namespace

std::optional<Tensor> StridedCopy(const Expr& load, const Tensor& source, const Ints& dims) {
  if (dims.empty() || Bits(source.dtype()) < 8) return std::nullopt;
  std::vector<AffineIndex> indices;
  for (const Expr& index : load.operands()) {
    const auto affine = AsAffine(index, dims.size(), source.dims()[indices.size()]);
    if (!affine) return std::nullopt;
    indices.push_back(*affine);
  }
  if (source.size() == ElementCount(dims) && CopiesInOrder(indices, dims)) return source.Reshaped(dims);
  const int64_t width = Bits(source.dtype()) / 8;
  std::string bytes(ElementCount(dims) * width, '\0');
  Ints position(dims.size());
  const int64_t length = dims.back();
  for (char *row = bytes.data(), *end = row + bytes.size(); row != end; row += length * width) {
    FillRow(row, length, indices, source, width);
    // The outer axes count up like an odometer, and the starts of the indices follow them.
    for (size_t axis = dims.size() - 1; axis-- > 0;) {
      const int64_t move = position[axis] + 1 < dims[axis] ? 1 : -position[axis];
      position[axis] += move;
      for (AffineIndex& index : indices) index.start += move * index.steps[axis];
      if (move == 1) break;
    }
  }
  return Tensor::FromRaw(source.dtype(), dims, std::move(bytes));
}

}  // namespace onnxcc
