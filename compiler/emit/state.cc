#include "emit/state.h"

#include "emit/expression.h"
#include "emit/names.h"

namespace onnxcc {
namespace {

// The statement that sets a quantised state to its zero point, or nothing where memset has done it all.
std::string SetZeroPoint(const Unit& unit, const Feedback& state) {
  const Tensor zeros = unit.model.InitialState(state);
  if (zeros.size() == 0 || zeros.At(0) == 0) return "";
  // Several narrow elements fill a byte.
  const bool packed = Bits(zeros.dtype()) < 8;
  return Cat("  for (int32_t k = 0; k < ", packed ? zeros.Raw().size() : zeros.size(), "; ++k) state->",
             unit.signature.inputs[state.input].access, "[k] = (", StorageType(zeros.dtype()), ")",
             packed ? static_cast<uint8_t>(zeros.Raw()[0]) : zeros.At(0), ";\n");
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
             Comment("Sets the state to zero. Call it before a stream, and after a run that failed."),
             signature.reset->HeaderPrototype(), ";\n");
  if (!signature.seed) return out;
  return Cat(
      out, "\n",
      Comment(Cat("Restarts the generator of the random operators, and leaves other state as it is. Each run "
                  "draws new numbers, and the same seed repeats those runs. ",
                  signature.reset->name, " sets the seed 0, so call this after it.")),
      signature.seed->HeaderPrototype(), ";\n");
}

std::string DefineState(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.reset) return "";
  std::string out = Cat("\n", signature.reset->SourcePrototype(), " {\n  memset(state, 0, sizeof *state);\n");
  for (const Feedback& state : unit.model.states) out += SetZeroPoint(unit, state);
  out += "}\n";
  if (!signature.seed) return out;
  return Cat(out, "\n", signature.seed->SourcePrototype(), " { state->",
             signature.inputs[unit.model.generator.value().input].access, "[0] = seed; }\n");
}

}  // namespace onnxcc
