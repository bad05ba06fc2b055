#include "emit/signature.h"

#include <algorithm>

#include "emit/expression.h"
#include "emit/names.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr const char* kWeightsParameters = "const void *weights, size_t weights_bytes";

std::string Function(const Unit& unit, std::string_view name, const Strings& own) {
  Strings parameters;
  for (const Arena& arena : unit.program.arenas) parameters.push_back("void *" + arena.name);
  if (unit.weights_file) parameters.emplace_back(kWeightsParameters);
  parameters.insert(parameters.end(), own.begin(), own.end());
  return Cat("int ", unit.prefix, name, "(", Join(parameters, parameters.size() > 4 ? ",\n    " : ", "), ")");
}

}  // namespace

PortNames::PortNames(const Model& model) {
  NameTable names;
  for (const Port& port : model.inputs) inputs.push_back(names.Add(port.name));
  for (const Port& port : model.outputs) outputs.push_back(names.Add(port.name));
  for (const Expr& size : model.sizes) sizes.push_back(names.Add(size.name()));
  for (const Replaceable& weight : model.replaceable) replaceable.push_back(names.Add(weight.name));
}

std::string Signature::Prototype(bool own_names) const {
  Strings parameters;
  if (unit.preparation) parameters.push_back(Cat("const ", unit.prefix, "_prepared_t *prepared"));
  if (!unit.model.states.empty()) parameters.push_back(Cat(unit.prefix, "_state_t *state"));
  for (const std::string& size : sizes)
    parameters.push_back(Cat("int32_t ", own_names ? "given_" : "", size));
  for (size_t k = 0; k < inputs.size() && !unit.io_in_arena; ++k) {
    if (unit.model.StateOf(true, k)) continue;
    parameters.push_back(Cat("const ", StorageType(unit.model.graph.parameters[k].dtype()), " *",
                             own_names ? "in_" : "", inputs[k]));
  }
  for (size_t k = 0; k < outputs.size() && !unit.io_in_arena; ++k) {
    if (unit.model.StateOf(false, k)) continue;
    parameters.push_back(
        Cat(StorageType(unit.model.graph.results[k].dtype()), " *", own_names ? "out_" : "", outputs[k]));
  }
  return Function(unit, "_run", parameters);
}

std::string Signature::Prepare(bool own_names) const {
  Strings parameters = {Cat(unit.prefix, "_prepared_t *prepared")};
  for (size_t k = 0; k < replaceable.size(); ++k) {
    parameters.push_back(Cat("const ", StorageType(unit.model.replaceable[k].initial.dtype()), " *",
                             own_names ? "in_" : "", replaceable[k]));
  }
  return Function(unit, "_prepare", parameters);
}

std::string Signature::Initial(size_t k) const {
  return Cat("const ", StorageType(unit.model.replaceable[k].initial.dtype()), " *", unit.prefix, "_initial_",
             replaceable[k], "(void)");
}

std::string Signature::Reset() const {
  return Cat("void ", unit.prefix, "_reset(", unit.prefix, "_state_t *state)");
}

std::string Signature::CheckWeights() const {
  return Cat("int ", unit.prefix, "_check_weights(", kWeightsParameters, ")");
}

std::string Signature::SelfTest() const {
  return Function(unit, "_selftest", {unit.prefix + "_selftest_t *room"});
}

std::string Signature::StateMember(bool input, size_t port) const {
  const Feedback* state = unit.model.StateOf(input, port);
  return state ? inputs[state->input] : "";
}

Strings Signature::LeadingArguments() const {
  Strings arguments;
  for (const Arena& arena : unit.program.arenas) arguments.push_back(arena.name);
  if (unit.weights_file) arguments.insert(arguments.end(), {"weights", "weights_bytes"});
  return arguments;
}

std::string Member(DType type, const std::string& name, int64_t bytes) {
  return Cat("  ", StorageType(type), " ", name, "[", std::max<int64_t>(bytes / ByteSize(type, 1), 1),
             "];\n");
}

}  // namespace onnxcc
