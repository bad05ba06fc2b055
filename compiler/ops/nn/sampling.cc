// Operators that read an image at positions which come from the data. Along each axis a position becomes a
// few taps, and a sample blends the pixels at all their combinations. The linear taps of 2.25 are pixel 2
// with a weight of 0.75 and pixel 3 with 0.25. A pixel outside the image loads as zero.
#include <span>

#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/nn/window.h"
#include "ops/operand.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// Past this many samples along a side of one bin, the run stops with kSize.
constexpr int64_t kMostSamples = 1 << 14;

// A pixel along one axis, and its share of a sample.
struct Tap {
  Expr index;
  Expr weight;
};
using Taps = std::vector<Tap>;

// A whole number as a position, far enough from the limit for its neighbours to be positions too.
Expr Pixel(const Expr& whole) { return Clamp(ToIndex(whole), -kIndexLimit / 2, kIndexLimit / 2); }

Taps NearestTaps(const Expr& x) { return {{Pixel(Round(x)), Const(x.dtype(), 1)}}; }

Taps LinearTaps(const Expr& x) {
  const Expr low = Pixel(Floor(x));
  const Expr fraction = x - Floor(x);
  return {{low, 1 - fraction}, {low + 1, fraction}};
}

// Keys' kernel with a = -0.75.
Taps CubicTaps(const Expr& x) {
  const auto inner = [](const Expr& d) { return (1.25 * d - 2.25) * d * d + 1; };
  const auto outer = [](const Expr& d) { return ((-0.75 * d + 3.75) * d - 6) * d + 3; };
  const Expr low = Pixel(Floor(x));
  const Expr f = x - Floor(x);
  return {{low - 1, outer(1 + f)}, {low, inner(f)}, {low + 1, inner(1 - f)}, {low + 2, outer(2 - f)}};
}

Taps TapsAt(std::string_view mode, const Expr& x) {
  if (mode == "nearest") return NearestTaps(x);
  return mode.ends_with("linear") ? LinearTaps(x) : CubicTaps(x);
}

// Combines the weighted pixels of image[outer..., :]. `taps` has an entry for each axis that is left.
Expr Blend(Value image, const Indices& outer, std::span<const Taps> taps, Reducer reducer = Reducer::kSum) {
  if (taps.empty()) return image(outer);
  Expr total;
  for (const Tap& tap : taps.front()) {
    const Expr share = tap.weight * Blend(image, Joined(outer, {tap.index}), taps.subspan(1), reducer);
    total = total.defined() ? Combine(reducer, total, share) : share;
  }
  return total;
}

// Folds `index` into [0, size). The mirrors stand on the outer pixels if `aligned`, else beside them.
Expr Reflected(const Expr& index, const Expr& size, bool aligned) {
  const Expr period = Max(2 * (aligned ? size - 1 : size), 1);
  const Expr phase = index % period;
  return Min(phase, period - phase - (aligned ? 0 : 1));
}

Outputs GridSample(const OnnxNode& node) {
  ExpectMinRank(node[0], 3, "the input");
  const int rank = node[0].rank() - 2;
  ExpectRank(ExpectFloat(node[1]), rank + 2, "the grid");
  const Shape points = Part(node[1].shape(), 1, rank + 1);
  const std::string mode = node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = node.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = node.Flag("align_corners");
  if (rank > 5) Unsupported("an image may have 5 spatial axes at most");

  const DType type = IsFloat(node[0].dtype()) ? ArithmeticType(node[0].dtype()) : DType::kF64;
  const Value x = Cast(type, node[0]);
  const Value grid = RequireShape(node[1], Joined(Joined({x.dim(0)}, points), {rank}), "the grid");
  return Compute(Joined({x.dim(0), x.dim(1)}, points), [&](const Indices& i) {
    std::vector<Taps> taps;
    for (int k = 0; k < rank; ++k) {
      const Expr size = x.dim(k + 2);
      const Expr unit = Cast(type, grid(Joined(Without(i, 1), {rank - 1 - k}))) + 1;
      taps.push_back(
          TapsAt(mode, aligned ? unit / 2 * Cast(type, size - 1) : (unit * Cast(type, size) - 1) / 2));
      for (Tap& tap : taps.back()) {
        if (padding == "border") tap.index = Clamp(tap.index, 0, size - 1);
        if (padding == "reflection") tap.index = Reflected(tap.index, size, aligned);
      }
    }
    return Cast(node[0].dtype(), Blend(x, {i[0], i[1]}, taps));
  });
}

Outputs AffineGrid(const OnnxNode& node) {
  const Shape size = ShapeOperand(node, 1, "the size");
  if (size.size() != 4 && size.size() != 5) {
    Invalid("the size must hold 4 or 5 dimensions");
  }
  const int64_t rank = std::ssize(size) - 2;
  const Value theta = ShapedOperand(node, 0, {size[0], rank, rank + 1}, "theta");
  const bool aligned = node.Flag("align_corners");
  return Compute(Joined(Without(size, 1), {rank}), [&](const Indices& i) {
    Expr sum = theta(i[0], i.back(), rank);
    for (int64_t k = 0; k < rank; ++k) {
      const Expr steps = aligned ? Max(size[k + 2] - 1, 1) : size[k + 2];
      const Expr unit =
          Cast(theta.dtype(), 2 * i[k + 1] + (aligned ? 0 : 1)) / Cast(theta.dtype(), steps) - 1;
      sum = sum + theta(i[0], i.back(), rank - 1 - k) * unit;
    }
    return sum;
  });
}

// The greatest of `counts`, as the extent of a window.
Expr MostOf(Value counts) {
  const Value most = Reduce(Reducer::kMax, counts, Iota(0, counts.rank()), kDropDims);
  return RunTimeSize(Max(ToIndex(most()), 0), {0, kMostSamples}, "samples");
}

// How the regions of RoiAlign are sampled along one axis of the image.
class AlignedSide {
 public:
  AlignedSide(const OnnxNode& node, Value regions, int axis)
      : bins_(CountAttribute(node, axis == 2 ? "output_height" : "output_width", 1)),
        size_(node[0].dim(axis)) {
    const bool centred =
        node.version >= 16 &&
        node.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto edge = [&](int column) {
      return Pick(regions, 1, column) * node.Float("spatial_scale", 1) + Expr(centred ? -0.5 : 0.0);
    };
    // A region is [x1, y1, x2, y2], and y runs along axis 2 of the image.
    start_ = edge(3 - axis);
    bin_ = Map(edge(5 - axis) - start_, [&](const Expr& e) { return (centred ? e : Max(e, 1)) / bins_; });
    const int64_t fixed = CountAttribute(node, "sampling_ratio", 0, 0);
    samples_ =
        Map(bin_, [&](const Expr& e) { return fixed > 0 ? Const(e.dtype(), fixed) : Max(0, Ceil(e)); });
    window_ = fixed > 0 ? fixed : MostOf(samples_);
  }

  int64_t bins() const { return bins_; }
  Expr window() const { return window_; }
  Expr Samples(const Expr& region) const { return samples_(region); }
  Expr Has(const Expr& region, const Expr& sample) const { return sample < ToIndex(samples_(region)); }

  // A sample within a pixel of the image moves onto its edge, and one further out is zero.
  Taps At(const Expr& region, const Expr& bin, const Expr& sample) const {
    const auto real = [&](const Expr& e) { return Cast(bin_.dtype(), e); };
    const Expr x =
        start_(region) + real(bin) * bin_(region) + (real(sample) + 0.5) * bin_(region) / samples_(region);
    return LinearTaps(Select(x < -1 || x > real(size_), -2, Clamp(x, 0, real(size_ - 1))));
  }

 private:
  int64_t bins_;
  Expr size_;
  // These three have an element for each region.
  Value start_;
  Value bin_;      // The length of a bin.
  Value samples_;  // The number of samples in a bin.
  Expr window_;    // The greatest such number.
};

Outputs RoiAlign(const OnnxNode& node) {
  const Value x = Operand(node, 0, 4, "the input");
  ExpectRank(node[2], 1, "batch_indices");
  const Value images = IndicesBelow(node[2], x.dim(0));
  const Value regions = ShapedOperand(node, 1, {images.dim(0), 4}, "rois");
  const AlignedSide rows(node, regions, 2);
  const AlignedSide columns(node, regions, 3);
  // As in the reference, the maximum is over the weighted pixels, not over the samples.
  const Reducer reducer = node.Choice("mode", {"avg", "max"}) == "avg" ? Reducer::kSum : Reducer::kMax;
  const Value pooled =
      Reduce(reducer, {images.dim(0), x.dim(1), rows.bins(), columns.bins()},
             {rows.window(), columns.window()}, [&](const Indices& i, const Indices& r) {
               const std::vector<Taps> taps = {rows.At(i[0], i[2], r[0]), columns.At(i[0], i[3], r[1])};
               return Select(rows.Has(i[0], r[0]) && columns.Has(i[0], r[1]),
                             Blend(x, {images(i[0]), i[1]}, taps, reducer), Identity(reducer, x.dtype()));
             });
  return Compute(pooled.shape(), [&](const Indices& i) {
    const Expr count = rows.Samples(i[0]) * columns.Samples(i[0]);
    return Select(count > 0, reducer == Reducer::kSum ? pooled(i) / count : pooled(i), 0);
  });
}

// The first pixel and the number of pixels of each bin along one axis of the image, both [regions, bins].
struct PooledSide {
  Value first;
  Value count;
};

// A row of `corners` is [image, x1, y1, x2, y2].
PooledSide PoolSide(Value corners, int axis, int64_t bins, const Expr& size) {
  const auto edges = [&](int end) {
    return Compute({corners.dim(0), bins}, [&](const Indices& i) {
      const Expr start = corners(i[0], 4 - axis);
      const Expr edge =
          Max(corners(i[0], 6 - axis) - start + 1, 1) / bins * Cast(corners.dtype(), i[1] + end);
      return Cast(DType::kI32, Clamp(ToIndex(start + (end == 0 ? Floor(edge) : Ceil(edge))), 0, size));
    });
  };
  const Value first = edges(0);
  return {first, edges(1) - first};
}

Outputs MaxRoiPool(const OnnxNode& node) {
  const Value x = Operand(node, 0, 4, "the input");
  const Value regions = ShapedOperand(node, 1, {Operand(node, 1, 2, "rois").dim(0), 5}, "rois");
  if (!node.HasAttribute("pooled_shape")) Invalid("the attribute 'pooled_shape' is missing");
  const Ints bins = SpatialList(node, "pooled_shape", 2, 1);
  const Value images = IndicesBelow(Cast(DType::kI32, Pick(regions, 1, 0)), x.dim(0));
  const Value corners = Map(regions * node.Float("spatial_scale", 1),
                            [](const Expr& e) { return Select(e < 0, Ceil(e - 0.5), Floor(e + 0.5)); });
  const PooledSide rows = PoolSide(corners, 2, bins[0], x.dim(2));
  const PooledSide columns = PoolSide(corners, 3, bins[1], x.dim(3));
  const auto inside = [&](const Indices& i, const Indices& r) {
    return r[0] < ToIndex(rows.count(i[0], i[2])) && r[1] < ToIndex(columns.count(i[0], i[3]));
  };
  const Value pooled =
      Reduce(Reducer::kMax, {images.dim(0), x.dim(1), bins[0], bins[1]},
             {MostOf(rows.count), MostOf(columns.count)}, [&](const Indices& i, const Indices& r) {
               const Expr pixel = x(images(i[0]), i[1], ToIndex(rows.first(i[0], i[2])) + r[0],
                                    ToIndex(columns.first(i[0], i[3])) + r[1]);
               return Select(inside(i, r), pixel, Lowest(x.dtype()));
             });
  return Compute(pooled.shape(), [&](const Indices& i) { return Select(inside(i, {0, 0}), pooled(i), 0); });
}

// What each element of the kernel sees: [batch, channel, element, output...].
Value DeformedPatches(const OnnxNode& node, const Window& window) {
  const int64_t rank = std::ssize(window.kernel);
  const int64_t groups = CountAttribute(node, "offset_group", 1);
  const Value x = Require(node[0], Eq(node[0].dim(1) % groups, 0), "offset_group must divide the channels");
  const Expr elements = Product(window.kernel);
  const auto per_pixel = [&](const Expr& channels) { return Joined({x.dim(0), channels}, window.output); };
  const Value offsets = ShapedOperand(node, 2, per_pixel(groups * elements * rank), "the offset");
  const Value mask = OperandOr(1, node, 4, per_pixel(groups * elements), "the mask");
  return Compute(Inserted(per_pixel(x.dim(1)), 2, elements), [&](const Indices& i) {
    const Indices pixel = Part(i, 3);
    const Expr element = i[1] / Max(x.dim(1) / groups, 1) * elements + i[2];
    const Indices source = window.Source(pixel, Unflatten(i[2], window.kernel));
    std::vector<Taps> taps;
    for (int64_t k = 0; k < rank; ++k) {
      taps.push_back(
          LinearTaps(Cast(x.dtype(), source[k]) + offsets(Joined({i[0], element * rank + k}, pixel))));
    }
    return Blend(x, {i[0], i[1]}, taps) * mask(Joined({i[0], element}, pixel));
  });
}

Outputs DeformConv(const OnnxNode& node) {
  const Value x = node[0];
  ExpectMinRank(x, 3, "the input");
  if (x.rank() > 7) Unsupported("an image may have 5 spatial axes at most");
  const int64_t groups = CountAttribute(node, "group", 1);
  Value w = Operand(node, 1, x.rank(), "the weights");
  w = Require(w, Eq(w.dim(1) * groups, x.dim(1)) && Eq(w.dim(0) % groups, 0),
              "the weights do not fit the input");
  if (node.HasAttribute("kernel_shape")) {
    w = RequireShape(w, Joined(Part(w.shape(), 0, 2), ToShape(node.IntList("kernel_shape"))), "the kernel");
  }
  const Window window = ReadWindow(node, Spatial(x.shape()), Spatial(w.shape()));
  const Expr depth = Product(Part(w.shape(), 1));
  const Value patches =
      Reshape(DeformedPatches(node, window), {x.dim(0), groups, depth, Product(window.output)});
  const Value y = MatMul(Reshape(w, {groups, w.dim(0) / groups, depth}), patches);
  return AddBias(Reshape(y, Joined({x.dim(0), w.dim(0)}, window.output)), node.Optional(3));
}

}  // namespace

Operators SamplingOperators() {
  return {
      {"AffineGrid", 20, AffineGrid, Operator::kWidened},
      {"DeformConv", 19, DeformConv, Operator::kWidened},
      {"GridSample", 16, GridSample},
      {"MaxRoiPool", 1, MaxRoiPool, Operator::kWidened},
      {"RoiAlign", 10, RoiAlign, Operator::kWidened},
  };
}

}  // namespace onnxcc
