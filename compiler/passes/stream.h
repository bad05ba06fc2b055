// From a model of a sliding window to one that takes only the new frames.
#pragma once

#include <string>
#include <vector>

#include "ir/model.h"
#include "support/text.h"

namespace onnxcc {

// --stream INPUT:AXIS=HOP
struct Stream {
  std::string input;
  int64_t axis = 0;  // A negative one counts from the end.
  int64_t hop = 1;
};

// The axis of `input` along which the frames arrive, counted from the front.
int64_t AxisOf(const Stream& stream, Value input);

// The number of the port that `stream` names. Refuses a name, an axis or a hop that the model cannot have.
size_t PortOf(const Model& model, const Stream& stream);

// Each streamed input gets the length of its hop, and the frames that layers still need become state. Once a
// whole window has gone by, the outputs are those of `model` on the latest window. Where they could not be,
// it refuses and names the layer.
Model Streamed(Model model, const std::vector<Stream>& streams, Strings& notes);

}  // namespace onnxcc
