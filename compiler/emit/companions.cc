#include "emit/companions.h"

#include <algorithm>

#include "emit/expression.h"
#include "emit/names.h"
#include "emit/weights.h"
#include "emit/weights_file.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

std::string DeclareWeightsFile(const Signature& signature) {
  const Unit& unit = signature.unit;
  const std::string caps = Capitals(unit.prefix);
  return Cat(
      "\n",
      Comment(Cat("`weights` is the address of the contents of ", unit.file_name,
                  ".weights, and `weights_bytes` how much can be read there. Each call checks them, as "
                  "this function does: it returns 0 or ",
                  caps, ErrorName(RunError::kWeights), ".")),
      "#define ", caps, "_WEIGHTS_BYTES ", unit.weights_file->bytes, "\n#define ", caps, "_WEIGHTS_ALIGN ",
      WeightsFile::kAlignment, "\n", signature.CheckWeights(), ";\n");
}

std::string DefineCheckWeights(const Signature& signature) {
  const std::string caps = Capitals(signature.unit.prefix);
  const std::string refusal = caps + ErrorName(RunError::kWeights);
  return Cat(
      LittleEndianOnly(
          "A weights file is little-endian. Compile the model with --target generic --weights inline."),
      "\n/* The magic number, the version, the size and the fingerprint, which the last word repeats. */\n",
      signature.CheckWeights(),
      " {\n  const uint64_t *const words = (const uint64_t *)weights, readable = weights_bytes;\n"
      "  if (!weights || (uintptr_t)weights % ",
      caps, "_WEIGHTS_ALIGN != 0) return ", refusal, ";\n  if (readable < ", caps, "_WEIGHTS_BYTES) return ",
      refusal, ";\n  return ", signature.unit.weights_file->Test("words"), " ? 0 : ", refusal, ";\n}\n");
}

std::string DeclareState(const Signature& signature) {
  const Model& model = signature.unit.model;
  std::string out = "\n/* What one call hands to the next. Each stream needs its own. */\ntypedef struct {\n";
  for (const Feedback& state : model.states) {
    const Value value = model.graph.parameters[state.input];
    out += Member(value.dtype(), signature.inputs[state.input], CapacityBytes(value));
  }
  return Cat(
      out, "} ", signature.unit.prefix,
      "_state_t;\n\n/* Sets the state to zero. Call it before a stream, and after a run that failed. */\n",
      signature.Reset(), ";\n");
}

std::string DefineReset(const Signature& signature) {
  std::string out = Cat("\n", signature.Reset(), " {\n  memset(state, 0, sizeof *state);\n");
  const Model& model = signature.unit.model;
  for (const Feedback& state : model.states) {
    const Tensor zeros = model.InitialState(state);
    if (zeros.size() == 0 || zeros.At(0) == 0) continue;
    // A quantised zero. Several narrow ones fill a byte.
    const bool packed = Bits(zeros.dtype()) < 8;
    out += Cat("  for (int32_t k = 0; k < ", packed ? zeros.Raw().size() : zeros.size(), "; ++k) state->",
               signature.inputs[state.input], "[k] = (", StorageType(zeros.dtype()), ")",
               packed ? static_cast<uint8_t>(zeros.Raw()[0]) : zeros.At(0), ";\n");
  }
  return out + "}\n";
}

std::string DeclareSeed(const Signature& signature) {
  return Cat(
      "\n",
      Comment(Cat("Restarts the generator of the random operators, and leaves other state as it is. Each run "
                  "draws new numbers, and the same seed repeats those runs. ",
                  signature.unit.prefix, "_reset sets the seed 0, so call this after it.")),
      signature.Seed(), ";\n");
}

std::string DefineSeed(const Signature& signature, const Feedback& generator) {
  return Cat("\n", signature.Seed(), " { state->", signature.inputs[generator.input], "[0] = seed; }\n");
}

std::string DeclarePreparation(const Signature& signature) {
  const Unit& unit = signature.unit;
  std::string out;
  for (size_t k = 0; k < unit.model.replaceable.size(); ++k) {
    const auto& [name, initial] = unit.model.replaceable[k];
    const std::string macro = Cat("#define ", Capitals(unit.prefix), "_REPLACEABLE", k);
    out += Cat("\n",
               Comment(Cat("The replaceable weight '", name, "': ", initial.dtype(), "[",
                           Join(initial.dims()), "]. The function gives its value in the model.")),
               macro, "_COUNT ", initial.size(), "\n", macro, "_BYTES ",
               ByteSize(initial.dtype(), initial.size()), "\n", signature.Initial(k), ";\n");
  }
  out +=
      "\n/* The replaceable weights as the kernels read them. The layout changes with the options. */\n"
      "typedef struct {\n";
  for (size_t k = 0; k < unit.preparation->outputs.size(); ++k) {
    const Buffer& buffer = unit.preparation->buffers[unit.preparation->outputs[k]];
    // Kernels load packed bytes a word at a time.
    out += Cat("  union {\n  ", Member(buffer.pointer.dtype(), "values", buffer.bytes),
               "    uint32_t for_alignment;\n  } ", PreparedMember(k), ";\n");
  }
  return Cat(
      out, unit.preparation->outputs.empty() ? "  char unused;\n" : "", "} ", unit.prefix, "_prepared_t;\n\n",
      Comment("Call it before the first run, and whenever a weight has changed. It overwrites the arena, "
              "and keeps no pointer to its arguments. Returns 0, or an error code."),
      signature.Prepare(false), ";\n");
}

}  // namespace

std::string PreparedMember(size_t k) { return Cat("part", k); }

std::string DeclareCompanions(const Signature& signature) {
  const Unit& unit = signature.unit;
  return Cat(unit.weights_file ? DeclareWeightsFile(signature) : "",
             unit.preparation ? DeclarePreparation(signature) : "",
             unit.model.states.empty() ? "" : DeclareState(signature),
             unit.model.generator ? DeclareSeed(signature) : "");
}

void DefineCompanions(const Signature& signature, std::string& data, std::string& code) {
  const Unit& unit = signature.unit;
  if (unit.weights_file) code += DefineCheckWeights(signature);
  if (!unit.model.states.empty()) code += DefineReset(signature);
  if (unit.model.generator) code += DefineSeed(signature, *unit.model.generator);
  for (size_t k = 0; k < signature.replaceable.size(); ++k) {
    const std::string name = "initial_" + signature.replaceable[k];
    WriteWeights(data += "\n", name, Capitals(unit.prefix) + "_WEIGHTS_SECTION",
                 unit.model.replaceable[k].initial, unit.target);
    code += Cat("\n", signature.Initial(k), " { return ", name, ".values; }\n");
  }
}

}  // namespace onnxcc
