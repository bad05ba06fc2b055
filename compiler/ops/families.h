// The operator families, one to a file. AllOperators() joins them.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// Arithmetic and movement.
Operators CastOperators();
Operators CreationOperators();
Operators ElementwiseOperators();
Operators IndexingOperators();
Operators ReductionOperators();
Operators ReshapingOperators();
Operators SlicingOperators();

// Layers of neural networks.
Operators ActivationOperators();
Operators AttentionOperators();
Operators LinearOperators();
Operators LinearAttentionOperators();
Operators NormalizationOperators();
Operators PoolingOperators();
Operators RecurrentOperators();
Operators ResizeOperators();

// Sorting, sampling and signals.
Operators LinearAlgebraOperators();
Operators RandomOperators();
Operators SamplingOperators();
Operators SelectionOperators();
Operators SignalOperators();

// Control flow, and values that are not numeric tensors.
Operators ControlFlowOperators();
Operators DecodingOperators();
Operators SequenceOperators();
Operators TextOperators();

// Quantisation and other domains.
Operators QuantizedOperators();
Operators QLinearOperators();
Operators QuantizedWeightOperators();
Operators GgufOperators();
Operators PackingOperators();
Operators QonnxOperators();
Operators FusedOperators();
Operators FusedAttentionOperators();
Operators TrainingOperators();
Operators MlOperators();
Operators EncoderOperators();
Operators SvmOperators();
Operators TreeOperators();

// The builtin operators of TFLite, and its one custom operator that everybody has.
namespace tflite {
Operators ControlOperators();
Operators DetectionOperators();
Operators IndexingOperators();
Operators LayerOperators();
Operators MathOperators();
Operators MovementOperators();
Operators RecurrentOperators();
}  // namespace tflite

// What ONNX has dropped or replaced.
Operators LegacyOperators();

}  // namespace onnxcc
