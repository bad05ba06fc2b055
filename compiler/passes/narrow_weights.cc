// f16 keeps its 11 bits only between 0.00006 and 65,504. A row of a weight can lie wholly outside that range:
// an output channel into which a small scale was folded, for one. So can a column, where it meets a large
// input. Then each row is multiplied by the power of two that brings its peak near the top of the range,
// which is exact and leaves the most room below the peak.
#include "passes/narrow_weights.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"

namespace onnxcc {
namespace {

constexpr double kLeastNormalF16 = 0x1p-14;
// A scaled row has its peak between 2^14 and 2^15.
constexpr int kPeakExponent = 14;
constexpr int kLeastF32Exponent = -126;

// `dims` with extent 1 along the axes for which `keep` does not hold.
Ints Collapsed(Ints dims, const std::function<bool(int64_t axis)>& keep) {
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) dims[axis] = keep(axis) ? dims[axis] : 1;
  return dims;
}

// Where the element `position` of `dims` falls in the `collapsed` shape.
int64_t SliceOf(int64_t position, const Ints& dims, const Ints& collapsed) {
  int64_t slice = 0;
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) {
    if (collapsed[axis] > 1) slice += position % dims[axis] * stride;
    stride *= collapsed[axis];
  }
  return slice;
}

// The largest finite magnitude of each slice.
std::vector<double> SlicePeaks(const Tensor& weight, const Ints& collapsed) {
  std::vector<double> peaks(ElementCount(collapsed));
  for (int64_t k = 0; k < weight.size(); ++k) {
    double& peak = peaks[SliceOf(k, weight.dims(), collapsed)];
    if (const double x = weight.Double(k); std::isfinite(x)) peak = std::max(peak, std::abs(x));
  }
  return peaks;
}

bool IsOutOfRange(double peak, DType type) {
  const bool underflows = type == DType::kF16 && peak > 0 && peak < kLeastNormalF16;
  return underflows || std::isinf(ToDouble(FromDouble(peak, type), type));
}

double ScaleFor(double peak) {
  return peak == 0 ? 1 : std::ldexp(1, std::max(std::ilogb(peak) - kPeakExponent, kLeastF32Exponent));
}

}  // namespace

Expr NarrowedWeight::ScaleAt(Indices indices) const {
  if (!scales.defined()) return {};
  for (int axis = 0; axis < scales.rank(); ++axis) {
    if (scales.dim(axis) == 1) indices[axis] = 0;
  }
  return scales(indices);
}

NarrowedWeight NarrowWeight(Value weight, DType type, const Ints& row_axes) {
  const Tensor& wide = *ConstantOf(weight);
  const auto is_row_axis = [&](int64_t axis) { return std::ranges::count(row_axes, axis) > 0; };
  const Ints rows = Collapsed(wide.dims(), is_row_axis);
  const std::vector<double> row_peaks = SlicePeaks(wide, rows);
  const auto out_of_range = [&](double peak) { return IsOutOfRange(peak, type); };
  const bool scaled =
      std::ranges::any_of(row_peaks, out_of_range) ||
      std::ranges::any_of(SlicePeaks(wide, Collapsed(wide.dims(), std::not_fn(is_row_axis))), out_of_range);

  std::vector<double> scales(row_peaks.size(), 1);
  if (scaled) std::ranges::transform(row_peaks, scales.begin(), ScaleFor);
  Tensor narrow(type, wide.dims());
  for (int64_t k = 0; k < wide.size(); ++k) {
    const double scale = scaled ? scales[SliceOf(k, wide.dims(), rows)] : 1;
    narrow.Set(k, FromDouble(wide.Double(k) / scale, type));
  }
  const OriginScope origins(weight.node->origins);
  return {Constant(std::move(narrow)),
          scaled ? Constant(Tensor::FromDoubles(DType::kF32, rows, scales)) : Value()};
}

}  // namespace onnxcc
