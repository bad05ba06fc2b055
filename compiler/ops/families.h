// The operator families, one to a file, by folder. AllOperators() joins them.
#pragma once

#include "ops/operator.h"

namespace onnxcc {

// tensor/
Operators CastOperators();
Operators CreationOperators();
Operators IndexingOperators();
Operators PackingOperators();
Operators PaddingOperators();
Operators ReshapingOperators();
Operators SelectionOperators();
Operators SlicingOperators();
Operators SuppressionOperators();

// math/
Operators EinsumOperators();
Operators ElementwiseOperators();
Operators LinearAlgebraOperators();
Operators RandomOperators();
Operators ReductionOperators();

// nn/
Operators ActivationOperators();
Operators AttentionOperators();
Operators ConvolutionOperators();
Operators LinearAttentionOperators();
Operators LinearOperators();
Operators NormalizationOperators();
Operators PoolingOperators();
Operators RecurrentOperators();
Operators ResizeOperators();
Operators SamplingOperators();

// signal/
Operators SignalOperators();

// quantized/
Operators GgufOperators();
Operators QonnxOperators();
Operators QuantizedOperators();

// control/
Operators BranchOperators();
Operators DecodingOperators();
Operators LoopOperators();
Operators SequenceOperators();

// text/
Operators TextOperators();
Operators TfIdfOperators();

// ml/
Operators EncoderOperators();
Operators MlOperators();
Operators SvmOperators();
Operators TreeOperators();

// training/
Operators LossOperators();
Operators TrainingOperators();

// contrib/
Operators BlockQuantizedOperators();
Operators DynamicQuantizationOperators();
Operators FusedAttentionOperators();
Operators FusedOperators();
Operators GroupQueryAttentionOperators();
Operators LegacyOperators();
Operators QLinearOperators();
Operators RotaryEmbeddingOperators();
Operators TokenizerOperators();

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

}  // namespace onnxcc
