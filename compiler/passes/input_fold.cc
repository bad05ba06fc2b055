// A first layer that reads normalised bytes can read the bytes themselves:
//
//   sum((byte - mean) / std * w)   is   sum((byte - mean) * (w / std))
//
// Padding stays a zero after the mean is taken off, so the edges are exact too. A whole mean that all
// channels share is a zero point, and without padding any other part of it joins the bias. Where the first
// layer is quantised already, its rounding of the input has to stay, unless it only shifts the bytes.
#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/input_form.h"
#include "passes/passes.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

bool IsInputByte(const Expr& e) {
  return e.Is(Op::kLoad) && IsByte(e.dtype()) && e.tensor().node->As<ParameterOp>();
}

// `slope * byte + offset`, where the two are constant formulas in f64.
struct ScaledByte {
  Expr byte;
  Expr slope = 1.0;
  Expr offset = 0.0;
};

std::optional<ScaledByte> AsScaledByte(const Expr& x) {
  if (x.Is(Op::kCast) && IsInputByte(x.operand(0))) return ScaledByte{x.operand(0)};
  if (!IsBasicArithmetic(x)) return std::nullopt;
  const size_t side = IsConstantFormula(x.operand(0)) && (x.Is(Op::kAdd) || x.Is(Op::kMul)) ? 1 : 0;
  std::optional<ScaledByte> scaled = AsScaledByte(x.operand(side));
  if (!scaled || !IsConstantFormula(x.operand(1 - side))) return std::nullopt;
  const Expr constant = Cast(DType::kF64, x.operand(1 - side));
  scaled->offset = Binary(x.op(), scaled->offset, constant);
  if (x.Is(Op::kMul) || x.Is(Op::kDiv)) scaled->slope = Binary(x.op(), scaled->slope, constant);
  return scaled;
}

// The data of a product, which is `element` where `inside` holds and zero padding elsewhere.
struct PaddedData {
  Expr inside;
  Expr element;
};

// It looks through one elementwise layer, which is where the input is converted.
PaddedData AsPaddedData(const Expr& data) {
  Exprs tests = PaddingTests(data);
  Expr element = UnpaddedElement(data);
  if (ElementwiseFormulaBehind(element)) {
    const Expr inlined = ElementOf(*element.tensor().node, element.operands());
    tests = Joined(tests, PaddingTests(inlined));
    element = UnpaddedElement(inlined);
  }
  return {AllOf(tests), element};
}

std::optional<ComputeOp> WithBytesInProduct(const Node& node, bool keeps_integers) {
  ComputeOp op = *node.As<ComputeOp>();
  const std::optional<Factors> factors = FactorsOf(op);
  if (!factors || op.term.dtype() != DType::kF32 || !IsConstantFormula(factors->weight) ||
      factors->weight.Contains(Op::kDequantize)) {
    return std::nullopt;
  }
  const auto [inside, element] = AsPaddedData(factors->data);
  const std::optional<ScaledByte> scaled = AsScaledByte(element);
  if (!scaled) return std::nullopt;
  // The normalisation can move into the weights only if it varies along no axis that they lack.
  const Indices weight_axes = AxesUsed(factors->weight, AllAxes(node));
  if (AxesUsed(factors->weight * Cast(DType::kF32, scaled->slope + scaled->offset), AllAxes(node)) !=
      weight_axes)
    return std::nullopt;

  const Expr mean = -scaled->offset / scaled->slope;
  const std::vector<double> means = Grid({mean}).Evaluate(mean).ToDoubles();
  if (!std::ranges::all_of(means, [](double m) { return std::isfinite(m); })) return std::nullopt;
  const Interval bytes = RangeOf(scaled->byte.dtype());
  const double zero = std::clamp<double>(std::round(means[0]), bytes.min, bytes.max);
  const bool is_zero_point = std::ranges::all_of(means, [&](double m) { return std::abs(m - zero) < 1e-6; });
  const Expr weight = Cast(DType::kF64, factors->weight) * scaled->slope;

  Expr centered = Dequantize(scaled->byte, 1, Const(scaled->byte.dtype(), zero));
  if (!is_zero_point && Proven(inside)) {  // Every sum then lacks the same rest of the mean.
    const Grid channels(AxesUsed(weight, Axes(node.value().shape())));
    const Expr bias = channels.Table(channels.Evaluate(weight * (zero - mean), WindowAxes(node)));
    const Expr sum = Accumulator(DType::kF32);
    op.result = Substitute(op.result, {sum}, {sum + Compacted(Cast(DType::kF32, bias))});
  } else if (!is_zero_point) {  // The edges lack less, so the mean is taken off each byte.
    if (keeps_integers) return std::nullopt;
    centered = Cast(DType::kF32, scaled->byte) - Compacted(Cast(DType::kF32, mean));
  }
  op.term = Select(inside, centered, 0) * Tabulate(Cast(DType::kF32, weight), weight_axes);
  return op;
}

// A Dequantize of bytes that are those of an input plus a constant reads the input, with another zero point.
Expr WithoutShift(const Expr& real) {
  if (!IsDequantizedElement(real)) return real;
  const Expr& load = real.operand(0);
  const ComputeOp* op = ElementwiseFormulaBehind(load);
  if (!op || !op->result.Is(Op::kQuantize)) return real;
  Exprs bytes = Collect(op->result, Op::kLoad);
  if (bytes.size() != 1 || !IsInputByte(bytes[0]) ||
      !Proven(InBounds(bytes[0].operands(), bytes[0].tensor().shape())))
    return real;
  // All 256 bytes are tried, to see whether the Quantize moves each by the same amount.
  const Interval range = RangeOf(bytes[0].dtype());
  const Expr byte = Cast(bytes[0].dtype(), Axis(kSpareAxes, range.max - range.min + 1) + range.min);
  const Expr difference = Cast(DType::kI32, byte) - Cast(DType::kI32, Substitute(op->result, bytes, {byte}));
  const Expr shift = IsConstantFormula(difference) ? Compacted(difference) : difference;
  if (!shift.Is(Op::kConst)) return real;
  const int64_t zero = real.operand(2).payload() + shift.payload();
  if (!range.Contains({zero, zero})) return real;
  const Expr input = Substitute(bytes[0], Axes(load.tensor().shape()), load.operands());
  // Outside its tensor, a load gives the byte 0 before the shift.
  const Expr inside = InBounds(load.operands(), load.tensor().shape());
  return Dequantize(Select(inside, input, Cast(input.dtype(), shift)), real.operand(1),
                    ConstBits(input.dtype(), zero));
}

}  // namespace

Graph FoldInputConversions(const Graph& graph, bool keeps_integers) {
  return Rewrite(Simplified(graph), [&](const Node& node, const Node&) -> std::optional<Values> {
    if (!node.As<ComputeOp>()) return std::nullopt;
    const ComputeOp op = WithBytesInProduct(node, keeps_integers).value_or(*node.As<ComputeOp>());
    const auto without_shifts = [](const Expr& e) {
      return WithoutRepeatedGuards(Transform(e, WithoutShift));
    };
    return Values{Compute(node.value().shape(), MapFormula(op, without_shifts))};
  });
}

}  // namespace onnxcc
