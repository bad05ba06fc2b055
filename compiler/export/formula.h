// Writes a scalar formula as ONNX operators on whole tensors. Each scalar operation becomes the elementwise
// operator of the same meaning. A load becomes a Transpose or a Reshape where it reads each element once, and
// otherwise a Gather:
//
//   y[i, j] = max(0, x[j, i] + b[j])      becomes      Relu(Add(Transpose(x), Reshape(b, [1, n])))
#pragma once

#include "export/writer.h"
#include "ir/graph.h"

namespace onnxcc {

using NamedValues = absl::flat_hash_map<Value, Named>;

// Writes expressions over one list of axes. Each result has an axis for each of them, of length 1 where the
// expression does not use it.
class FormulaWriter {
 public:
  FormulaWriter(OnnxWriter& writer, const NamedValues& tensors, Indices axes)
      : writer_(writer), tensors_(tensors), axes_(std::move(axes)) {}

  // Makes `e` stand for a tensor that exists already.
  void Bind(const Expr& e, const Named& tensor) { written_[e] = tensor; }

  Named Write(const Expr& e);
  Named WriteInFull(const Expr& e);  // With every axis at its whole length.

 private:
  Ints DimsOf(const Expr& e) const;
  Named InOrderOfAxes(const Named& x, const Indices& own);
  Named WriteOperation(const Expr& e);
  Named WriteConversion(const Expr& e);
  Named WriteLoad(const Expr& load);
  std::optional<Named> ByTransposing(const Expr& load);
  std::optional<Named> ByGatheringEachAxis(const Expr& load);
  Named WithZerosAfter(const Named& x, DType type, int64_t axis);

  OnnxWriter& writer_;
  const NamedValues& tensors_;
  Indices axes_;
  absl::flat_hash_map<Expr, Named> written_;
};

// The sums of a Compute whose term is a product, in the shape of its result: a Conv or a MatMul.
Named WriteProduct(OnnxWriter& writer, const NamedValues& tensors, const Shape& shape, const ComputeOp& op);

}  // namespace onnxcc
