// Post-training quantisation: from a float graph and sample inputs to a graph of Quantize and Dequantize
// pairs, which passes/quantize.cc then lowers like any model that came quantised.
//
//   layers.cc       splits formulas into layers that have an integer form
//   equalize.cc     evens out the channels of a tensor, at the cost of the weights that read it
//   calibration.cc  runs the samples, and records what the tensors and the products see
//   levels.cc       chooses the type, scale and zero point of each tensor
//   rounding.cc     rounds the weights, and corrects the biases
//   quantizer.cc    puts them together
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "support/text.h"

namespace onnxcc {

enum class Scheme : uint8_t {
  kInt8,
  kInt16,  // 16-bit activations and 8-bit weights.
  kInt4,   // 8-bit activations and 4-bit weights.
};

struct QuantizerOptions {
  Scheme scheme = Scheme::kInt8;
  Strings exempt;  // ONNX nodes, operator types and initializers whose layers stay float.
};

// A tensor for each input of a model. An empty one for a state carries on from the sample before.
using Sample = std::vector<Tensor>;
using Progress = std::function<void(const std::string& step)>;

// The noise that one layer adds, as a share of the power of its signal on the calibration data.
struct LayerLoss {
  Origins origins;
  int weight_bits = 0;  // 0 without weights.
  int activation_bits = 0;
  double weight_noise = 0;
  double activation_noise = 0;

  double noise() const { return weight_noise + activation_noise; }
};

struct Quantized {
  Graph graph;                    // It has the parameters and results of the float one.
  std::vector<LayerLoss> losses;  // The noisiest first.
};

// The result depends on nothing but the arguments. Refuses a model that has nothing to quantise.
Quantized QuantizeModel(const Model& model, const std::vector<Sample>& samples,
                        const QuantizerOptions& options, const Progress& progress);

}  // namespace onnxcc
