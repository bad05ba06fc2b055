// Cross-layer equalisation. All channels of a tensor share its steps, so a quiet one has few. Where the
// producer can scale each channel, and only weights read them, the channels are brought nearer to one range
// and the weights make up for it:
//
//   y[c] = relu(sum + bias[c]) * s[c]        z = sum over c of y[c] * (w[c] / s[c])
#pragma once

#include "quantizer/layers.h"
#include "quantizer/quantizer.h"

namespace onnxcc {

// `steps` and `weight_steps` are the levels on either side of zero. They decide how far it pays to go.
void EqualizeChannels(Layers& layers, const Model& model, const std::vector<Sample>& samples, double steps,
                      double weight_steps, const Progress& progress);

}  // namespace onnxcc
