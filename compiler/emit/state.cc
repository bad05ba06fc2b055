#include "emit/state.h"

#include <algorithm>
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/weights.h"
#include "support/math.h"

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

// A cache is left alone, so that its pages are not touched before they are needed.
std::string Clear(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (signature.lengths.empty()) return "  memset(state, 0, sizeof *state);\n";
  std::string out;
  for (const size_t k : signature.lengths) out += Cat("  state->", signature.sizes[k], " = 0;\n");
  for (const Feedback& state : unit.model.states) {
    const std::string& member = signature.inputs[state.input].access;
    if (!state.cache) out += Cat("  memset(state->", member, ", 0, sizeof state->", member, ");\n");
  }
  return out;
}

}  // namespace

int64_t StateHeadBytes(const Unit& unit) {
  const int64_t alignment = std::max<int64_t>(unit.target.alignment, sizeof(int64_t));
  return RoundUp(kLengthBytes * std::ssize(unit.signature.lengths), alignment);
}

std::string DeclareState(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.reset) return "";
  std::string out = "\n/* What one call hands to the next. Each stream needs its own. */\ntypedef struct {\n";
  for (const size_t k : signature.lengths) {
    out += Cat("  int32_t ", signature.sizes[k], "; /* The positions in the caches, of at most ",
               unit.model.CacheOfLength(k)->cache->capacity, ". */\n");
  }
  if (const int64_t padding = StateHeadBytes(unit) - kLengthBytes * std::ssize(signature.lengths))
    out += Cat("  char for_alignment_[", padding, "];\n");
  for (const Feedback& state : unit.model.states) {
    const Value value = unit.model.graph.parameters[state.input];
    out += ArrayMember(value.dtype(), signature.inputs[state.input].access, state.RoomBytes(value));
  }
  const std::string_view caches =
      signature.lengths.empty()
          ? ""
          : " It empties the caches. A run that does not fit in them changes nothing, and "
            "needs no reset.";
  out +=
      Cat("} ", unit.prefix, "_state_t;\n\n",
          Comment(Cat(
              "Sets the state to its start: zero, unless the model says otherwise. Call it before a stream, "
              "and after a run that failed.",
              caches)),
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
  std::string out = Cat("\n", signature.reset->SourcePrototype(), " {\n", Clear(unit));
  for (const Feedback& state : unit.model.states) out += Initialize(unit, state, data);
  out += "}\n";
  if (!signature.seed) return out;
  return Cat(out, "\n", signature.seed->SourcePrototype(), " { state->",
             signature.inputs[unit.model.generator.value().input].access, "[0] = seed; }\n");
}

}  // namespace onnxcc
