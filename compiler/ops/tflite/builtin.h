// What the formula of a TFLite operator sees of its node.
//
// A quantised operator is written like a float one: Real() dequantises an input, and Result() quantises to
// the scale that the file gives the output. That is the form of ONNX's QDQ models, so the same pass makes
// integer code of both. Where ONNX has the operator, Onnx() calls its formula.
#pragma once

#include <functional>
#include <string_view>

#include "ops/annotation.h"
#include "ops/checks.h"
#include "ops/operator.h"
#include "ops/quantized/quantized.h"

namespace onnxcc::tflite {

class Builtin {
 public:
  using Attributes = std::map<std::string, Attribute, std::less<>>;

  explicit Builtin(const OnnxNode& node) : node(node) {}

  Value operator[](size_t k) const;  // Input k as it is stored, which may be quantised.
  const Annotation& Input(size_t k) const;
  const Annotation& Output(size_t k = 0) const;

  // The numbers that an input stands for.
  Value Real(size_t k) const;
  // TFLite's kernels add a bias to the integer sum, so whatever it declares, its scale is that of the
  // products.
  Annotation BiasFormat(size_t k, size_t data, size_t weights) const;
  Value Bias(size_t k, size_t data, size_t weights) const;  // Undefined where it was left out.
  // `x` as the factor that multiplies input `weights`. In a "hybrid" layer floats meet integer weights, and
  // TFLite quantises each sample on the fly, over its last `sample_rank` axes. In any other layer `x` stays
  // as it is.
  enum class Range : uint8_t { kSymmetric, kAsymmetric };
  Value Factor(Value x, size_t weights, int sample_rank, Range range) const;
  Range HybridRange() const { return node.Flag("asymmetric") ? Range::kAsymmetric : Range::kSymmetric; }

  // The fused activation.
  Expr Activate(const Expr& x) const;
  // Output `k`, given the numbers that it stands for.
  Value Stored(Value y, size_t k = 0) const;
  // The first output, given its numbers before the fused activation.
  Value Result(Value y) const;
  // An input in the scale of the first output, for operators that only move elements.
  Value Rescaled(size_t k) const;

  // The outputs of an ONNX operator. Inputs that are undefined are left out.
  Values OnnxOutputs(std::string_view type, const Values& inputs, Attributes attributes, size_t count) const;
  Value Onnx(std::string_view type, const Values& inputs, Attributes attributes = {}) const {
    return OnnxOutputs(type, inputs, std::move(attributes), 1)[0];
  }

  // The only element of an input, as an axis among `rank`.
  int64_t AxisIn(size_t k, int64_t rank) const;

  const OnnxNode& node;
};

// A row of the operator table.
Operator Entry(std::string_view name, const std::function<Outputs(const Builtin&)>& formula);

// Each is the identity where the annotation has no scale.
Value Dequantized(Value q, const Annotation& annotation);
Value Quantized(Value x, const Annotation& annotation);
// The stored value that stands for zero, which is what padding holds.
Expr ZeroOf(const Annotation& annotation);

}  // namespace onnxcc::tflite
