#include "emit/state.h"

#include "emit/expression.h"
#include "emit/names.h"
#include "emit/weights.h"

namespace onnxcc {
namespace {

bool IsUniform(const Tensor& tensor) {
  for (int64_t k = 1; k < tensor.size(); ++k) {
    if (tensor.At(k) != tensor.At(0)) return false;
  }
  return true;
}

// The statement that gives a state its initial value, or nothing where memset has done it all. A value that
// is no single number goes to `data`.
std::string Initialize(const Unit& unit, const Feedback& state, std::string& data) {
  const Tensor initial = unit.model.InitialState(state);
  const std::string& member = unit.signature.inputs[state.input].access;
  if (!IsUniform(initial)) {
    const std::string name = Cat("initial_state", state.input);
    WriteWeights(data += "\n", name, Capitals(unit.prefix) + "_WEIGHTS_SECTION", initial, unit.target);
    return Cat("  memcpy(state->", member, ", ", name, ".values, sizeof ", name, ".values);\n");
  }
  if (initial.size() == 0 || initial.At(0) == 0) return "";
  // Several narrow elements fill a byte.
  const bool packed = Bits(initial.dtype()) < 8;
  const std::string element = packed ? Literal(DType::kU8, static_cast<uint8_t>(initial.Raw()[0]))
                                     : Literal(initial.dtype(), initial.At(0));
  return Cat("  for (int32_t k = 0; k < ", packed ? initial.Raw().size() : initial.size(), "; ++k) state->",
             member, "[k] = (", StorageType(initial.dtype()), ")", element, ";\n");
}

}  // namespace

std::string DeclareState(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.reset) return "";
  std::string out = "\n/* What one call hands to the next. Each stream needs its own. */\ntypedef struct {\n";
  for (const Feedback& state : unit.model.states) {
    const Value value = unit.model.graph.parameters[state.input];
    out += ArrayMember(value.dtype(), signature.inputs[state.input].access, CapacityBytes(value));
  }
  out += Cat("} ", unit.prefix, "_state_t;\n\n",
             Comment("Sets the state to its start: zero, unless the model says otherwise. Call it before a "
                     "stream, and after a run that failed."),
             signature.reset->HeaderPrototype(), ";\n");
  if (!signature.seed) return out;
  return Cat(
      out, "\n",
      Comment(Cat("Restarts the generator of the random operators, and leaves other state as it is. Each run "
                  "draws new numbers, and the same seed repeats those runs. ",
                  signature.reset->name, " sets the seed 0, so call this after it.")),
      signature.seed->HeaderPrototype(), ";\n");
}

std::string DefineState(const Unit& unit, std::string& data) {
  const Signature& signature = unit.signature;
  if (!signature.reset) return "";
  std::string out = Cat("\n", signature.reset->SourcePrototype(), " {\n  memset(state, 0, sizeof *state);\n");
  for (const Feedback& state : unit.model.states) out += Initialize(unit, state, data);
  out += "}\n";
  if (!signature.seed) return out;
  return Cat(out, "\n", signature.seed->SourcePrototype(), " { state->",
             signature.inputs[unit.model.generator.value().input].access, "[0] = seed; }\n");
}

}  // namespace onnxcc
