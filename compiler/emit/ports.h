// The inputs and outputs of a model behind one type, since most generated C treats the two alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"

namespace onnxcc {

// It points into the model, which must outlive it.
struct ModelPort {
  bool is_input;
  size_t index;  // Among the inputs, or among the outputs.
  const Port* info;
  Value value;
  const Feedback* state;  // Null unless the port is carried from one call to the next.

  bool IsCache() const { return state && state->cache; }
  // The largest shape that the port's memory must hold, and the bytes of that shape.
  Ints Room() const;
  int64_t RoomBytes() const;
  // What the header's macros for this port start with, such as "KWS_INPUT0".
  std::string MacroStem(std::string_view prefix) const;
};

ModelPort InputPort(const Model& model, size_t index);
ModelPort OutputPort(const Model& model, size_t index);

std::vector<ModelPort> InputPorts(const Model& model);
std::vector<ModelPort> OutputPorts(const Model& model);
// The inputs, and then the outputs.
std::vector<ModelPort> AllPorts(const Model& model);

}  // namespace onnxcc
