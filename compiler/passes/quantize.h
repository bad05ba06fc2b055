// The steps of LowerQuantization, a file each. docs/quantized-models.md describes the forms that go in and
// come out.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace onnxcc {

// Moves a Quantize up through Concat and Reshape, into the formulas that produce its operand.
Graph HoistQuantize(const Graph& graph);

// Stores the quantised tensors between layers as `type`, which is i8 or u8.
Graph StoreActivationsAs(const Graph& graph, DType type);

// The result of an integer reduction, and a bound on its magnitude. The range of an accumulator does not show
// that bound. `sum` is undefined where there is no such reduction, or no bound that fits 32 bits.
struct BoundedSum {
  Expr sum;
  int64_t magnitude = 0;
};
// Makes the reduction of `op` an integer one, with a Dequantize after it, where its terms allow that.
BoundedSum ReduceIntegers(const Shape& shape, ComputeOp& op);

// These replace `quantize`, whose scale and zero point are literals, by integer arithmetic if they can.
std::optional<Expr> IntegerSoftmax(const Expr& quantize);
std::optional<Expr> FixedPoint(const Expr& quantize, const BoundedSum& known);

// Replaces `quantize`, a function of the one 16-bit `element`, by an interpolated table if that is short
// enough.
std::optional<Expr> Interpolated(const Expr& quantize, const Expr& element);

// Compares integers in place of dequantised numbers, where that gives the same.
Expr WithIntegerComparisons(const Expr& formula);

// Whether any part of `e` is a float.
bool HasFloat(const Expr& e);
// Whether `e` dequantises 8 or 16 bits of the run's data, with a literal scale and zero point.
bool IsDequantizedElement(const Expr& e);
// `q - zero` in i32.
Expr Centered(const Expr& q, const Expr& zero);

inline bool IsByte(DType type) { return type == DType::kI8 || type == DType::kU8; }
// Whether `e` is a finite constant above zero.
bool IsPositiveLiteral(const Expr& e);

}  // namespace onnxcc
