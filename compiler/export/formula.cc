#include "export/formula.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

const std::map<Op, std::string>& OperatorNames() {
  static const std::map<Op, std::string> names = {
      {Op::kAdd, "Add"},        {Op::kSub, "Sub"},     {Op::kMul, "Mul"},     {Op::kDiv, "Div"},
      {Op::kMin, "Min"},        {Op::kMax, "Max"},     {Op::kPow, "Pow"},     {Op::kAnd, "And"},
      {Op::kOr, "Or"},          {Op::kXor, "Xor"},     {Op::kEq, "Equal"},    {Op::kLt, "Less"},
      {Op::kLe, "LessOrEqual"}, {Op::kNot, "Not"},     {Op::kNeg, "Neg"},     {Op::kAbs, "Abs"},
      {Op::kFloor, "Floor"},    {Op::kCeil, "Ceil"},   {Op::kRound, "Round"}, {Op::kSqrt, "Sqrt"},
      {Op::kExp, "Exp"},        {Op::kLog, "Log"},     {Op::kTanh, "Tanh"},   {Op::kErf, "Erf"},
      {Op::kSin, "Sin"},        {Op::kCos, "Cos"},     {Op::kTan, "Tan"},     {Op::kAsin, "Asin"},
      {Op::kAcos, "Acos"},      {Op::kAtan, "Atan"},   {Op::kSinh, "Sinh"},   {Op::kCosh, "Cosh"},
      {Op::kAsinh, "Asinh"},    {Op::kAcosh, "Acosh"}, {Op::kAtanh, "Atanh"}, {Op::kSelect, "Where"}};
  return names;
}

DType OnnxType(DType type) { return type == DType::kIndex ? DType::kI64 : type; }

Ints LengthsOf(const Indices& axes) { return Capacities(ExtentsOf(axes)); }

}  // namespace

Ints FormulaWriter::DimsOf(const Expr& e) const {
  Ints dims = LengthsOf(axes_);
  const bool is_everywhere = e.Contains(Op::kAccumulator);
  for (size_t k = 0; k < dims.size(); ++k) dims[k] = is_everywhere || Uses(e, axes_[k]) ? dims[k] : 1;
  return dims;
}

Named FormulaWriter::Write(const Expr& e) {
  if (const auto found = written_.find(e); found != written_.end()) return found->second;
  Named result;
  if (IsConstantFormula(e)) {
    const Tensor table = TableOver(e, AxesUsed(e, axes_));
    result = writer_.Initializer(table.Reshaped(table.size() == 1 ? Ints() : DimsOf(e)));
  } else {
    result = e.Is(Op::kLoad) ? WriteLoad(e) : WriteOperation(e);
  }
  return written_[e] = result;
}

Named FormulaWriter::WriteInFull(const Expr& e) { return writer_.Expanded(Write(e), LengthsOf(axes_)); }

Named FormulaWriter::WriteOperation(const Expr& e) {
  if (e.Is(Op::kCast) || e.Is(Op::kQuantize) || e.Is(Op::kDequantize)) return WriteConversion(e);
  if (e.Is(Op::kExpm1)) return Write(Exp(e.operand(0)) - 1);
  if (e.Is(Op::kLog1p)) return Write(Log(e.operand(0) + 1));
  if (e.Is(Op::kMax) && IsFloat(e.dtype()) && e.operand(0).AsDouble() == 0)
    return writer_.Add("Relu", {Write(e.operand(1))}, DimsOf(e));
  const bool is_bitwise =
      (e.Is(Op::kNot) || (e.op() >= Op::kAnd && e.op() <= Op::kXor)) && e.dtype() != DType::kBool;
  const auto name = OperatorNames().find(e.op());
  // ONNX rounds a quotient towards zero, and an index rounds down.
  const bool floors = e.Is(Op::kDiv) && e.dtype() == DType::kIndex && e.operand(0).range().min < 0;
  if (name == OperatorNames().end() || floors) Unsupported("it computes ", Name(e.op()), " of ", e.dtype());
  std::vector<Named> operands;
  for (const Expr& operand : e.operands()) operands.push_back(Write(operand));
  return writer_.Add((is_bitwise ? "Bitwise" : "") + name->second, operands, DimsOf(e));
}

Named FormulaWriter::WriteConversion(const Expr& e) {
  const Named x = Write(e.operand(0));
  if (e.Is(Op::kCast))
    return writer_.Add("Cast", {x}, x.dims, {{"to", static_cast<int64_t>(OnnxType(e.dtype()))}});
  if (!e.operand(1).Is(Op::kConst) || !e.operand(2).Is(Op::kConst)) {
    if (e.Is(Op::kQuantize)) Unsupported("it quantises with several scales");
    return Write((Cast(DType::kF32, e.operand(0)) - Cast(DType::kF32, e.operand(2))) * e.operand(1));
  }
  return writer_.Add(e.Is(Op::kQuantize) ? "QuantizeLinear" : "DequantizeLinear",
                     {x, Write(e.operand(1)), Write(e.operand(2))}, x.dims);
}

// `x` has the elements of a tensor whose axes are `own`.
Named FormulaWriter::InOrderOfAxes(const Named& x, const Indices& own) {
  Ints order;
  Ints dims;
  for (const Expr& axis : axes_) {
    const auto found = std::ranges::find(own, axis);
    if (found != own.end()) order.push_back(found - own.begin());
    dims.push_back(found == own.end() ? 1 : axis.operand(0).payload());
  }
  if (std::ranges::is_sorted(order)) return writer_.Reshaped(x, dims);
  return writer_.Reshaped(writer_.Transposed(writer_.Reshaped(x, LengthsOf(own)), order), dims);
}

// A load outside a tensor gives zero, so it is sent to a slice of zeros.
Named FormulaWriter::WithZerosAfter(const Named& x, DType type, int64_t axis) {
  Ints dims = x.dims;
  dims[axis] = 1;
  const Named zeros = writer_.Expanded(writer_.Initializer(Tensor(type, {})), dims);
  dims[axis] = x.dims[axis] + 1;
  return writer_.Add("Concat", {x, zeros}, dims, {{"axis", axis}});
}

std::optional<Named> FormulaWriter::ByTransposing(const Expr& load) {
  const Expr position = PositionOf(load);
  Indices own = AxesUsed(load, axes_);
  std::ranges::stable_sort(own, std::greater(), [&](const Expr& axis) {
    return Coefficient(position, axis).value_or(0).range().max;
  });
  const Shape& shape = load.tensor().shape();
  if (position != Flatten(own, ExtentsOf(own)) || Product(ExtentsOf(own)) != Product(shape) ||
      !Proven(InBounds(load.operands(), shape))) {
    return std::nullopt;
  }
  return InOrderOfAxes(tensors_.at(load.tensor()), own);
}

// Where no two indices share an axis, each needs only a short table of its own.
std::optional<Named> FormulaWriter::ByGatheringEachAxis(const Expr& load) {
  Indices own;
  for (const Expr& index : load.operands()) {
    if (!IsConstantFormula(index) || !AxesUsed(index, own).empty()) return std::nullopt;
    own = Joined(own, AxesUsed(index, axes_));
  }
  Named x = tensors_.at(load.tensor());
  for (int64_t k = 0; k < load.tensor().rank(); ++k) {
    const Expr& index = load.operand(k);
    const Expr length = load.tensor().dim(k);
    if (index == Axes({length})[0] || (index.Is(Op::kAxis) && index.operand(0) == length)) continue;
    const Expr inside = InBounds({index}, {length});
    if (!Proven(inside)) x = WithZerosAfter(x, load.dtype(), k);
    const Tensor table = TableOver(Select(inside, index, length), AxesUsed(index, axes_));
    Ints dims = x.dims;
    dims[k] = table.size();
    x = writer_.Add("Gather", {x, writer_.Initializer(table.Reshaped({table.size()}))}, dims, {{"axis", k}});
  }
  return InOrderOfAxes(x, own);
}

Named FormulaWriter::WriteLoad(const Expr& load) {
  if (const std::optional<Named> x = ByTransposing(load)) return *x;
  if (const std::optional<Named> x = ByGatheringEachAxis(load)) return *x;
  const Shape& shape = load.tensor().shape();
  const Named flat =
      WithZerosAfter(writer_.Reshaped(tensors_.at(load.tensor()), {MostElements(shape)}), load.dtype(), 0);
  const Named positions = Write(Select(InBounds(load.operands(), shape), PositionOf(load), Product(shape)));
  return writer_.Add("Gather", {flat, positions}, positions.dims);
}

}  // namespace onnxcc
