#include "ops/families.h"

#include <algorithm>
#include <tuple>

namespace onnxcc {
namespace {

Operators JoinFamilies() {
  const std::vector<Operators> families = {
      // tensor/
      CastOperators(),
      CreationOperators(),
      IndexingOperators(),
      PackingOperators(),
      PaddingOperators(),
      ReshapingOperators(),
      SelectionOperators(),
      SlicingOperators(),
      SuppressionOperators(),

      // math/
      EinsumOperators(),
      ElementwiseOperators(),
      LinearAlgebraOperators(),
      RandomOperators(),
      ReductionOperators(),

      // nn/
      ActivationOperators(),
      AttentionOperators(),
      ConvolutionOperators(),
      LinearAttentionOperators(),
      LinearOperators(),
      NormalizationOperators(),
      PoolingOperators(),
      RecurrentOperators(),
      ResizeOperators(),
      SamplingOperators(),

      // signal/
      SignalOperators(),

      // quantized/
      GgufOperators(),
      QonnxOperators(),
      QuantizedOperators(),

      // control/
      BranchOperators(),
      DecodingOperators(),
      LoopOperators(),
      SequenceOperators(),

      // text/
      TextOperators(),
      TfIdfOperators(),

      // ml/
      EncoderOperators(),
      MlOperators(),
      SvmOperators(),
      TreeOperators(),

      // training/
      LossOperators(),
      TrainingOperators(),

      // contrib/
      BlockQuantizedOperators(),
      DynamicQuantizationOperators(),
      FusedAttentionOperators(),
      FusedOperators(),
      GroupQueryAttentionOperators(),
      LegacyOperators(),
      QLinearOperators(),
      RotaryEmbeddingOperators(),
      TokenizerOperators(),

      // tflite/
      tflite::ControlOperators(),
      tflite::DetectionOperators(),
      tflite::IndexingOperators(),
      tflite::LayerOperators(),
      tflite::MathOperators(),
      tflite::MovementOperators(),
      tflite::RecurrentOperators(),

  };
  Operators all;
  for (const Operators& family : families) all.insert(all.end(), family.begin(), family.end());
  std::ranges::sort(all, {}, [](const Operator& op) { return std::tuple(op.name, op.since); });
  return all;
}

}  // namespace

const Operators& AllOperators() {
  static const Operators kAll = JoinFamilies();
  return kAll;
}

const Operator* FindOperator(std::string_view name, int version) {
  const Operator* found = nullptr;
  for (const Operator& op : AllOperators()) {
    if (op.name == name && op.since <= version) found = &op;
  }
  return found;
}

}  // namespace onnxcc
