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

struct CParameter {
  std::string type;
  std::string name;
};

// Those that follow the arenas and the weights file.
std::vector<CParameter> RunParameters(const Signature& signature, bool own_names) {
  const Unit& unit = signature.unit;
  const Model& model = unit.model;
  std::vector<CParameter> parameters;
  const auto add = [&](const std::string& type, std::string_view own_prefix, const std::string& name) {
    parameters.push_back({type, Cat(own_names ? own_prefix : "", name)});
  };
  if (unit.preparation) add(Cat("const ", unit.prefix, "_prepared_t *"), "", "prepared");
  if (!model.states.empty()) add(Cat(unit.prefix, "_state_t *"), "", "state");
  for (const std::string& size : signature.sizes) add("int32_t ", "given_", size);
  if (unit.io_in_arena) return parameters;
  for (size_t k = 0; k < signature.inputs.size(); ++k) {
    if (model.StateOf(true, k)) continue;
    add(Cat("const ", StorageType(model.graph.parameters[k].dtype()), " *"), "in_", signature.inputs[k]);
  }
  for (size_t k = 0; k < signature.outputs.size(); ++k) {
    if (model.StateOf(false, k)) continue;
    add(Cat(StorageType(model.graph.results[k].dtype()), " *"), "out_", signature.outputs[k]);
  }
  return parameters;
}

}  // namespace

PortNames::PortNames(const Model& model) {
  NameTable names;
  for (const Port& port : model.inputs) inputs.push_back(names.Add(port.name));
  for (const Port& port : model.outputs) outputs.push_back(names.Add(port.name));
  for (const Expr& size : model.sizes) sizes.push_back(names.Add(size.name()));
  for (const Replaceable& weight : model.replaceable) replaceable.push_back(names.Add(weight.name));
}

std::string Signature::Prototype(bool own_names, std::string_view ending) const {
  Strings parameters;
  for (const auto& [type, name] : RunParameters(*this, own_names)) parameters.push_back(type + name);
  return Function(unit, ending, parameters);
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

std::string Signature::Seed() const {
  return Cat("void ", unit.prefix, "_seed(", unit.prefix, "_state_t *state, uint64_t seed)");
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

Strings Signature::RunArguments() const {
  Strings arguments = LeadingArguments();
  for (const CParameter& parameter : RunParameters(*this, true)) arguments.push_back(parameter.name);
  return arguments;
}

std::string Member(DType type, const std::string& name, int64_t bytes) {
  return Cat("  ", StorageType(type), " ", name, "[", std::max<int64_t>(bytes / ByteSize(type, 1), 1),
             "];\n");
}

}  // namespace onnxcc
