// A sum of products is a batch of matrix products (see ir/product.h), which MatMul computes. Where an index
// of the data is `stride * position + dilation * tap`, it is a Conv instead, which repeats no element.
// Quantised weights keep their integers, behind a DequantizeLinear with a scale for each output channel.
#include "ir/product.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "export/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

constexpr size_t kMostSpatialAxes = 3;

int64_t CountOf(const Indices& axes) { return MostElements(ExtentsOf(axes)); }

// One axis along which a convolution slides.
struct Spatial {
  Expr position;  // An axis of the result.
  Expr tap;       // An axis of the window.
  Expr source;    // A new axis, over the part of the data that is read.
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
};

class ProductWriter {
 public:
  ProductWriter(OnnxWriter& writer, const NamedValues& tensors, const Shape& shape, const ComputeOp& op)
      : writer_(writer), tensors_(tensors), outputs_(Axes(shape)) {
    const size_t side = IsConstantFormula(op.term.operand(0)) ? 1 : 0;
    data_ = op.term.operand(side);
    weight_ = op.term.operand(1 - side);
    const ProductAxes axes(shape, op);
    const Indices all = Axes(Joined(shape, op.window));
    const auto named = [&](const Ints& numbers) {
      Indices list = Permuted(all, numbers);
      std::erase(list, 0);
      return list;
    };
    batch_ = named(axes.batch);
    window_ = named(axes.window);
    rows_ = named(axes.own[side]);
    columns_ = named(axes.own[1 - side]);
  }

  Named Write() {
    Expr load = data_;
    if (load.Is(Op::kSelect) && load.operand(1).Is(Op::kLoad) && load.operand(2).AsDouble() == 0 &&
        load.operand(0) == InBounds(load.operand(1).operands(), load.operand(1).tensor().shape())) {
      load = Expr(load.operand(1));
    }
    std::vector<Spatial> spatial;
    if (load.Is(Op::kLoad) && IsConstantFormula(weight_)) load = WithSpatialAxes(load, spatial);
    return spatial.empty() ? AsMatMul() : AsConv(load, spatial);
  }

 private:
  // Replaces each sliding index of `load` by a new axis, and describes that in `spatial`.
  Expr WithSpatialAxes(const Expr& load, std::vector<Spatial>& spatial) const {
    Indices indices = load.operands();
    for (size_t k = 0; k < indices.size() && spatial.size() < kMostSpatialAxes; ++k) {
      const Indices positions = AxesUsed(indices[k], rows_);
      const Indices taps = AxesUsed(indices[k], window_);
      if (positions.size() != 1 || taps.size() != 1) continue;
      const int64_t stride = Coefficient(indices[k], positions[0]).value_or(0).AsInt().value_or(0);
      const int64_t dilation = Coefficient(indices[k], taps[0]).value_or(0).AsInt().value_or(0);
      const auto shares = [&](const Expr& other) {
        return !AxesUsed(other, Joined(positions, taps)).empty();
      };
      if (stride <= 0 || dilation <= 0 || std::ranges::count_if(load.operands(), shares) > 1 ||
          !(indices[k] - positions[0] * stride - taps[0] * dilation).AsInt()) {
        continue;
      }
      const auto [least, greatest] = indices[k].range();
      const int64_t first = std::max<int64_t>(least, 0);
      const int64_t last = std::min(greatest, load.tensor().dim(static_cast<int64_t>(k)).payload() - 1);
      if (first > last) continue;
      const Expr source = Axis(kSpareAxes + static_cast<int>(k), last - first + 1);
      spatial.push_back({positions[0], taps[0], source, stride, dilation, first - least, greatest - last});
      indices[k] = source + first;
    }
    return load.tensor()(indices);
  }

  // `e` over `axes`, in the shape `dims`.
  Named Arranged(const Expr& e, const Indices& axes, const Ints& dims) {
    return writer_.Reshaped(FormulaWriter(writer_, tensors_, axes).WriteInFull(e), dims);
  }

  // `channels` are those of `axes` that make up `dims[channel_axis]`.
  Named Weights(const Indices& axes, const Ints& dims, const Indices& channels, int64_t channel_axis) {
    if (!IsConstantFormula(weight_)) return Arranged(weight_, axes, dims);
    const auto table = [&](const Expr& e, const Indices& over, const Ints& shape) {
      return writer_.Initializer(TableOver(e, over).Reshaped(shape));
    };
    const auto is_by_channel = [&](const Expr& e) { return AxesUsed(e, channels) == AxesUsed(e, axes); };
    if (!weight_.Is(Op::kDequantize) || !std::ranges::all_of(Part(weight_.operands(), 1), is_by_channel))
      return table(weight_, axes, dims);
    const Ints count = {dims[channel_axis]};
    return writer_.Add("DequantizeLinear",
                       {table(weight_.operand(0), axes, dims), table(weight_.operand(1), channels, count),
                        table(weight_.operand(2), channels, count)},
                       dims, {{"axis", channel_axis}});
  }

  // `sums` has the elements of a tensor whose axes are `own`.
  Named InOrderOfResult(const Named& sums, const Indices& own) {
    Ints order = Iota(0, std::ssize(own));
    std::ranges::sort(order, {}, [&](int64_t k) { return own[k].payload(); });
    const Ints dims = Capacities(ExtentsOf(outputs_));
    if (std::ranges::is_sorted(order)) return writer_.Reshaped(sums, dims);
    return writer_.Reshaped(writer_.Transposed(writer_.Reshaped(sums, Capacities(ExtentsOf(own))), order),
                            dims);
  }

  Named AsMatMul() {
    const auto dims = [&](const Indices& first, const Indices& second) {
      return batch_.empty() ? Ints{CountOf(first), CountOf(second)}
                            : Ints{CountOf(batch_), CountOf(first), CountOf(second)};
    };
    const Named data = Arranged(data_, Joined(Joined(batch_, rows_), window_), dims(rows_, window_));
    const Named weights = Weights(Joined(Joined(batch_, window_), columns_), dims(window_, columns_),
                                  columns_, batch_.empty() ? 1 : 2);
    return InOrderOfResult(writer_.Add("MatMul", {data, weights}, dims(rows_, columns_)),
                           Joined(Joined(batch_, rows_), columns_));
  }

  Named AsConv(const Expr& load, const std::vector<Spatial>& spatial) {
    Indices images = rows_;
    Indices channels = window_;
    Indices positions;
    Indices taps;
    Indices sources;
    Ints strides;
    Ints dilations;
    Ints pads(2 * spatial.size());
    for (const Spatial& axis : spatial) {
      std::erase(images, axis.position);
      std::erase(channels, axis.tap);
      pads[positions.size()] = axis.pad_before;
      pads[positions.size() + spatial.size()] = axis.pad_after;
      positions.push_back(axis.position);
      taps.push_back(axis.tap);
      sources.push_back(axis.source);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
    }
    const auto dims = [](const Indices& first, const Indices& second, const Indices& rest) {
      return Capacities(Joined({CountOf(first), CountOf(second)}, ExtentsOf(rest)));
    };
    const Indices inputs = Joined(batch_, channels);
    const Indices outputs = Joined(batch_, columns_);
    const Named data = Arranged(load, Joined(Joined(images, inputs), sources), dims(images, inputs, sources));
    const Named weights =
        Weights(Joined(Joined(outputs, channels), taps), dims(outputs, channels, taps), outputs, 0);
    const Named sums = writer_.Add(
        "Conv", {data, weights}, dims(images, outputs, positions),
        {{"group", CountOf(batch_)}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}});
    return InOrderOfResult(sums, Joined(Joined(images, outputs), positions));
  }

  OnnxWriter& writer_;
  const NamedValues& tensors_;
  Indices outputs_;
  Expr data_;
  Expr weight_;
  Indices batch_;
  Indices window_;
  Indices rows_;     // The axes of the result that only the data uses.
  Indices columns_;  // The axes of the result that only the weights use.
};

}  // namespace

Named WriteProduct(OnnxWriter& writer, const NamedValues& tensors, const Shape& shape, const ComputeOp& op) {
  return ProductWriter(writer, tensors, shape, op).Write();
}

}  // namespace onnxcc
