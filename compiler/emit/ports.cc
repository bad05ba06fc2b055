#include "emit/ports.h"

#include "emit/names.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {

Ints ModelPort::Room() const { return state ? state->Room(value) : Capacities(value.shape()); }

int64_t ModelPort::RoomBytes() const { return ByteSize(value.dtype(), ElementCount(Room())); }

std::string ModelPort::MacroStem(std::string_view prefix) const {
  return Cat(Capitals(prefix), is_input ? "_INPUT" : "_OUTPUT", index);
}

ModelPort InputPort(const Model& model, size_t index) {
  return {true, index, &model.inputs[index], model.graph.parameters[index], model.StateOf(true, index)};
}

ModelPort OutputPort(const Model& model, size_t index) {
  return {false, index, &model.outputs[index], model.graph.results[index], model.StateOf(false, index)};
}

std::vector<ModelPort> InputPorts(const Model& model) {
  std::vector<ModelPort> ports;
  for (size_t k = 0; k < model.inputs.size(); ++k) ports.push_back(InputPort(model, k));
  return ports;
}

std::vector<ModelPort> OutputPorts(const Model& model) {
  std::vector<ModelPort> ports;
  for (size_t k = 0; k < model.outputs.size(); ++k) ports.push_back(OutputPort(model, k));
  return ports;
}

std::vector<ModelPort> AllPorts(const Model& model) {
  std::vector<ModelPort> ports = InputPorts(model);
  for (size_t k = 0; k < model.outputs.size(); ++k) ports.push_back(OutputPort(model, k));
  return ports;
}

}  // namespace onnxcc
