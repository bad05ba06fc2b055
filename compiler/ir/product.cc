// The matrices are multiplied in register tiles. Each sum still adds its terms one by one and in order, so
// the bits are those of the plain loop. The sums go straight to their places in the result.
#include "ir/product.h"

#include <algorithm>
#include <cstring>

#include "ir/shape.h"

namespace onnxcc {
namespace {

// A tile of this size fills the vector registers that every 64-bit processor has.
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 8;

// Where each combination of `axes` lies in a dense tensor.
Ints OffsetsAlong(const Ints& axes, const Ints& dims) {
  Ints offsets = {0};
  for (const int64_t axis : axes) {
    const int64_t stride = ElementCount(Part(dims, axis + 1));
    Ints longer;
    longer.reserve(offsets.size() * dims[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t k = 0; k < dims[axis]; ++k) longer.push_back(offset + k * stride);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// One of the two batches, and where its own positions put a sum in the result.
template <typename Element>
struct Matrices {
  Matrices(const Tensor& tensor, Ints own_offsets)
      : elements(reinterpret_cast<const Element*>(tensor.bytes().data())), offsets(std::move(own_offsets)) {}

  int64_t width() const { return std::ssize(offsets); }

  const Element* elements;
  Ints offsets;
};

// `rows` and `columns` point at the first tap, and each stride leads to the next.
template <int64_t kRows, typename Element, typename Total>
void MultiplyTile(const Element* rows, int64_t row_stride, const Element* columns, int64_t column_stride,
                  int64_t taps, Total* out) {
  Total sums[kRows][kTileColumns] = {};
  for (int64_t tap = 0; tap < taps; ++tap, rows += row_stride, columns += column_stride) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int64_t column = 0; column < kTileColumns; ++column) {
        const Element product = rows[row] * columns[column];
        sums[row][column] += product;
      }
    }
  }
  std::memcpy(out, sums, sizeof sums);
}

template <typename Element, typename Total>
void MultiplyBatch(Matrices<Element> rows, Matrices<Element> columns, const Ints& batch, int64_t taps,
                   Total* out) {
  std::vector<Element> strip(taps * kTileColumns);
  Total tile[kTileRows * kTileColumns];
  for (const int64_t base : batch) {
    for (int64_t first = 0; first < columns.width(); first += kTileColumns) {
      const int64_t count = std::min(kTileColumns, columns.width() - first);
      const Element* source = columns.elements + first;
      int64_t stride = columns.width();
      // A dense copy pads the last columns, and pays where several tiles of rows read it.
      if (count < kTileColumns || rows.width() > kTileRows) {
        for (int64_t tap = 0; tap < taps; ++tap)
          std::copy_n(source + tap * stride, count, &strip[tap * kTileColumns]);
        source = strip.data();
        stride = kTileColumns;
      }
      for (int64_t row = 0; row < rows.width();) {
        const int64_t height = rows.width() - row >= kTileRows ? kTileRows : 1;
        const auto multiply =
            height > 1 ? MultiplyTile<kTileRows, Element, Total> : MultiplyTile<1, Element, Total>;
        multiply(rows.elements + row, rows.width(), source, stride, taps, tile);
        for (int64_t r = 0; r < height; ++r, ++row) {
          Total* const line = out + base + rows.offsets[row];
          for (int64_t c = 0; c < count; ++c) line[columns.offsets[first + c]] = tile[r * kTileColumns + c];
        }
      }
    }
    rows.elements += taps * rows.width();
    columns.elements += taps * columns.width();
  }
}

template <typename Element, typename Total>
std::string Multiply(const ProductAxes& axes, const std::array<Tensor, 2>& matrices, const Ints& dims) {
  Matrices<Element> rows(matrices[0], OffsetsAlong(axes.own[0], dims));
  Matrices<Element> columns(matrices[1], OffsetsAlong(axes.own[1], dims));
  if (rows.width() > columns.width()) std::swap(rows, columns);
  std::string bytes(ElementCount(dims) * sizeof(Total), '\0');
  MultiplyBatch(rows, columns, OffsetsAlong(axes.batch, dims), matrices[0].dims()[1],
                reinterpret_cast<Total*>(bytes.data()));
  return bytes;
}

}  // namespace

ProductAxes::ProductAxes(const Shape& shape, const ComputeOp& op)
    : window(Iota(std::ssize(shape), std::ssize(shape) + std::ssize(op.window))) {
  const Indices axes = Axes(shape);
  for (int64_t k = 0; k < std::ssize(axes); ++k) {
    const bool first = axes[k].Is(Op::kAxis) && Uses(op.term.operand(0), axes[k]);
    const bool second = axes[k].Is(Op::kAxis) && Uses(op.term.operand(1), axes[k]);
    (first && second ? batch : own[second]).push_back(k);
  }
}

Ints ProductAxes::OfMatrix(size_t factor) const { return Joined(Joined(batch, window), own[factor]); }

Tensor MultiplyMatrices(const ProductAxes& axes, const std::array<Tensor, 2>& matrices, const Ints& dims,
                        DType sum_type) {
  const auto sums = [&] {
    // Integers are multiplied as unsigned, so that they may wrap.
    if (sum_type == DType::kI32) return Multiply<uint32_t, uint32_t>(axes, matrices, dims);
    if (sum_type == DType::kF32) return Multiply<float, float>(axes, matrices, dims);
    return Multiply<float, double>(axes, matrices, dims);
  };
  return Tensor::FromRaw(sum_type, dims, sums());
}

}  // namespace onnxcc
