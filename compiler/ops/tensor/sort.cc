#include "ops/tensor/sort.h"

#include "ops/algebra.h"

namespace onnxcc {

Expr SortKey(const Expr& x) {
  // An unsigned number keeps its order as a signed one if its top bit is flipped.
  for (const auto& [from, to] : {std::pair(DType::kU32, DType::kI32), std::pair(DType::kU64, DType::kI64)}) {
    if (x.dtype() == from) return Bitcast(to, x) ^ Lowest(to);
  }
  if (!IsFloat(x.dtype())) return Bits(x.dtype()) < 32 ? I32(x) : x;
  const Expr wide = Cast(ArithmeticType(x.dtype()), x);
  const DType type = wide.dtype() == DType::kF64 ? DType::kI64 : DType::kI32;
  const Expr magnitude = Bitcast(type, wide) & Highest(type);
  return Select(IsNan(wide), Highest(type), Select(wide < 0, -magnitude, magnitude));
}

Value ArgSort(Value keys, const Expr& count) {
  if (keys.dim(1).range().max > kIndexLimit / 2)
    Unsupported(keys.dim(1).range().max, " elements are too many to sort");
  const Value pairs = AddNode(SortOp{}, {keys}, {{keys.dtype(), {keys.dim(0), count, 2}}}).value();
  return Compute({keys.dim(0), count}, [&](const Indices& i) { return I32(pairs(i[0], i[1], 1)); });
}

}  // namespace onnxcc
