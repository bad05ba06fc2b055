// DFT, STFT, the windows and the mel scale.
#include <bit>
#include <numbers>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/operand.h"
#include "ops/scope.h"
#include "ops/signal/fourier.h"

namespace onnxcc {
namespace {

// A scalar input that is a dimension of the output.
Expr KnownSize(Value x, std::string_view what, int64_t least) {
  const Exprs elements = KnownElements(ExpectInteger(x), what);
  if (elements.size() != 1) Invalid(what, " must be a scalar");
  if (Proven(elements[0] < least)) Invalid(what, " must be at least ", least);
  return Max(elements[0], least);
}

Value ExpectSignal(Value x) {
  ExpectMinRank(ExpectFloat(x), 2, "the signal");
  const int64_t parts = x.dim(-1).AsInt().value_or(0);
  if (parts != 1 && parts != 2) Invalid("the last axis must be 1 or 2 long: ", ShapeText(x.shape()));
  return x;
}

// Transforms `x`, [..., part], along `axis`, and keeps `bins` frequencies and `parts` parts of each.
Value TransformAxis(const OnnxNode& node, Value x, int64_t axis, Turn turn, const Expr& bins,
                    const Expr& parts) {
  const Ints order = MovingAxis(x.rank(), axis, x.rank() - 1);
  const Value rows = Transpose(x, order);
  const Shape outer = Part(rows.shape(), 0, x.rank() - 2);
  const Saving saving = node.scope->limits.spares_ram ? Saving::kRam : Saving::kTime;
  const Value spectra = Fourier(Reshape(rows, {Product(outer), x.dim(-1), x.dim(axis)}), turn, saving);
  const Value whole = Transpose(Reshape(spectra, Joined(outer, {2, x.dim(axis)})), Inverse(order));
  return Slice(Slice(whole, axis, 0, bins), -1, 0, parts);
}

// Rounding can cancel a faint bin to exactly zero in both parts. Models take atan(im / re) or log |X| without
// a guard, and would then give NaN or infinity on a steady signal. So each real part is raised by a share of
// the signal's peak that lies far below the rounding error of the transform.
Value WithNoiseFloor(Value spectrum, Value signal, int64_t axis) {
  const double share = signal.dtype() == DType::kF64 ? 0x1p-61 : 0x1p-32;
  const Value magnitudes = Map(signal, [](const Expr& e) { return Abs(e); });
  const Value peaks = Reduce(Reducer::kMax, magnitudes, {axis, signal.rank() - 1}, kKeepDims);
  return Compute(spectrum.shape(), [&](const Indices& i) {
    const Expr peak = Max(0.0, peaks(With(With(i, axis, 0), signal.rank() - 1, 0)));
    return Select(Eq(i.back(), 0), spectrum(i) + peak * share, spectrum(i));
  });
}

// The zeros of a transform of this length are exact in every FFT, unless a window was applied.
bool IsPowerOfTwo(const Expr& length) {
  return std::has_single_bit(static_cast<uint64_t>(length.AsInt().value_or(0)));
}

// The `n` frequencies of a real signal, from the lower half.
Value Mirrored(Value half, int64_t axis, const Expr& n) {
  return Compute(With(half.shape(), axis, n), [&](const Indices& i) {
    const Expr element = half(With(i, axis, Min(i[axis], n - i[axis])));
    return Select(2 * i[axis] > n && Eq(i.back(), 1), -element, element);
  });
}

int64_t DftAxis(const OnnxNode& node) {
  Ints given = {node.version < 20 ? node.Int("axis", 1) : -2};
  if (node.version >= 20 && node.Has(2)) given = KnownInts(node[2], "the axis");
  if (given.size() != 1) Invalid("the axis must be a scalar");
  const int64_t axis = NormalAxis(given[0], node[0].rank());
  if (axis == node[0].rank() - 1) Invalid("the last axis holds real and imaginary parts, not a signal");
  return axis;
}

Outputs Dft(const OnnxNode& node) {
  const Value x = ExpectSignal(node[0]);
  const int64_t axis = DftAxis(node);
  const bool inverse = node.Flag("inverse");
  const bool onesided = node.Flag("onesided");
  const bool real_output = inverse && onesided;
  const Expr implied_length = real_output ? Max(2 * (x.dim(axis) - 1), 0) : x.dim(axis);
  const Expr n = node.Has(1) ? KnownSize(node[1], "dft_length", 1) : implied_length;
  const Value signal = real_output ? Mirrored(x, axis, n) : Slice(x, axis, 0, n);
  if (inverse) return TransformAxis(node, signal, axis, Turn::kBackward, n, real_output ? 1 : 2) / n;
  const Value spectrum = TransformAxis(node, signal, axis, Turn::kForward, onesided ? n / 2 + 1 : n, 2);
  return IsPowerOfTwo(n) ? spectrum : WithNoiseFloor(spectrum, signal, axis);
}

Expr FrameLength(const OnnxNode& node, Value signal) {
  if (node.Has(2)) return Operand(node, 2, 1, "the window").dim(0);
  return node.Has(3) ? KnownSize(node[3], "frame_length", 1) : signal.dim(1);
}

Outputs Stft(const OnnxNode& node) {
  Value x = ExpectSignal(node[0].rank() == 2 ? Unsqueeze(node[0], {2}) : node[0]);
  ExpectRank(x, 3, "the signal");
  const Expr step = KnownSize(node[1], "frame_step", 1);
  const Expr length = FrameLength(node, x);
  if (node.Has(2) && node.Has(3)) {
    const Expr stated = ScalarElement(ExpectInteger(node[3]), "frame_length");
    x = Require(x, Eq(Cast(DType::kIndex, stated), length), "frame_length does not fit the window");
  }
  x = Require(x, length <= x.dim(1), "the signal is shorter than a frame");
  Value frames = Compute({x.dim(0), Max((x.dim(1) - length) / step + 1, 0), length, x.dim(2)},
                         [&](const Indices& i) { return x(i[0], i[1] * step + i[2], i[3]); });
  if (node.Has(2)) frames = frames * Unsqueeze(node[2], {1});
  const Expr bins = node.Flag("onesided", true) ? length / 2 + 1 : length;
  const Value spectra = TransformAxis(node, frames, 2, Turn::kForward, bins, 2);
  return IsPowerOfTwo(length) && !node.Has(2) ? spectra : WithNoiseFloor(spectra, frames, 2);
}

// Element k is the sum over j of weights[j] * cos(2 pi j k / period).
auto CosineWindow(const Floats& weights) {
  return [weights](const OnnxNode& node) -> Outputs {
    const Expr size = KnownSize(node[0], "the size", 0);
    const Expr period = Cast(DType::kF64, node.Flag("periodic", true) ? size : size - 1);
    const DType type = node.Type("output_datatype", DType::kF32);
    return Compute({size}, [&](const Indices& i) {
      const Expr angle = Cast(DType::kF64, i[0]) * (2 * std::numbers::pi) / period;
      Expr sum = weights[0];
      for (size_t j = 1; j < weights.size(); ++j) sum = sum + Unary(Op::kCos, angle * j) * weights[j];
      return Cast(type, sum);
    });
  };
}

Outputs HammingWindow(const OnnxNode& node) {
  return CosineWindow({node.Float("alpha", 0.54F), -node.Float("beta", 0.46F)})(node);
}

Outputs MelWeightMatrix(const OnnxNode& node) {
  const Expr bands = KnownSize(node[0], "num_mel_bins", 0);
  const Expr length = KnownSize(node[1], "dft_length", 0);
  const auto real = [](const Expr& x) { return Cast(DType::kF64, x); };
  const Expr rate = real(OnlyElement(node[2], "sample_rate"));
  // The constant factor of the mel scale cancels.
  const Expr low = Log(1 + real(OnlyElement(node[3], "lower_edge_hertz")) / 700);
  const Expr high = Log(1 + real(OnlyElement(node[4], "upper_edge_hertz")) / 700);
  const Value corners = Compute({bands + 2}, [&](const Indices& i) {
    const Expr hertz = 700 * (Exp(low + real(i[0]) * (high - low) / real(bands + 2)) - 1);
    return Floor(real(length + 1) * hertz / rate);
  });
  const DType type = node.Type("output_datatype", DType::kF32);
  return Compute({length / 2 + 1, bands}, [&](const Indices& i) {
    const Expr bin = real(i[0]);
    const Expr peak = corners(i[1] + 1);
    const Expr foot = Select(bin < peak, corners(i[1]), corners(i[1] + 2));
    return Cast(type,
                Select(Eq(bin, peak), 1, Select(Eq(foot, peak), 0, Max(0, (bin - foot) / (peak - foot)))));
  });
}

Outputs ImageDecoder(const OnnxNode&) {
  Unsupported("decoding needs image codecs, and memory that the file decides; decode the image in the ",
              "application and remove this node");
}

}  // namespace

Operators SignalOperators() {
  return {
      {"BlackmanWindow", 17, CosineWindow({0.42, -0.5, 0.08})},
      {"DFT", 17, Dft, Operator::kWidened},
      {"HammingWindow", 17, CosineWindow({25.0 / 46, -21.0 / 46})},
      {"HammingWindow", 29, HammingWindow},
      {"HannWindow", 17, CosineWindow({0.5, -0.5})},
      {"ImageDecoder", 20, ImageDecoder},
      {"MelWeightMatrix", 17, MelWeightMatrix},
      {"STFT", 17, Stft, Operator::kWidened},
  };
}

}  // namespace onnxcc
