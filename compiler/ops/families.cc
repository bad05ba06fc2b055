#include "ops/families.h"

#include <algorithm>
#include <tuple>

namespace onnxcc {
namespace {

Operators JoinFamilies() {
  const std::vector<Operators> families = {
      // Arithmetic and movement.
      CastOperators(),
      CreationOperators(),
      ElementwiseOperators(),
      IndexingOperators(),
      ReductionOperators(),
      ReshapingOperators(),
      SlicingOperators(),

      // Layers of neural networks.
      ActivationOperators(),
      AttentionOperators(),
      LinearOperators(),
      LinearAttentionOperators(),
      NormalizationOperators(),
      PoolingOperators(),
      RecurrentOperators(),
      ResizeOperators(),

      // Sorting, sampling and signals.
      LinearAlgebraOperators(),
      RandomOperators(),
      SamplingOperators(),
      SelectionOperators(),
      SignalOperators(),

      // Control flow, and values that are not numeric tensors.
      ControlFlowOperators(),
      DecodingOperators(),
      SequenceOperators(),
      TextOperators(),

      // Quantisation and other domains.
      QuantizedOperators(),
      QLinearOperators(),
      QuantizedWeightOperators(),
      GgufOperators(),
      PackingOperators(),
      QonnxOperators(),
      FusedOperators(),
      FusedAttentionOperators(),
      TrainingOperators(),
      MlOperators(),
      EncoderOperators(),
      SvmOperators(),
      TreeOperators(),

      // TFLite.
      tflite::ControlOperators(),
      tflite::DetectionOperators(),
      tflite::IndexingOperators(),
      tflite::LayerOperators(),
      tflite::MathOperators(),
      tflite::MovementOperators(),
      tflite::RecurrentOperators(),

      // What ONNX has dropped or replaced.
      LegacyOperators(),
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
