#include "emit/replaceable.h"

#include "emit/expression.h"
#include "emit/names.h"
#include "emit/weights.h"

namespace onnxcc {

std::string PreparedMember(size_t k) { return Cat("part", k); }

std::string DeclareReplaceable(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.prepare) return "";
  std::string out;
  for (size_t k = 0; k < unit.model.replaceable.size(); ++k) {
    const auto& [name, initial] = unit.model.replaceable[k];
    const std::string macro = Cat("#define ", Capitals(unit.prefix), "_REPLACEABLE", k);
    out +=
        Cat("\n",
            Comment(Cat("The replaceable weight '", name, "': ", initial.dtype(), "[", Join(initial.dims()),
                        "]. The function gives its value in the model.")),
            macro, "_COUNT ", initial.size(), "\n", macro, "_BYTES ",
            ByteSize(initial.dtype(), initial.size()), "\n", signature.initial[k].HeaderPrototype(), ";\n");
  }
  out +=
      "\n/* The replaceable weights as the kernels read them. The layout changes with the options. */\n"
      "typedef struct {\n";
  for (size_t k = 0; k < unit.preparation->outputs.size(); ++k) {
    const Buffer& buffer = unit.preparation->buffers[unit.preparation->outputs[k]];
    // Kernels load packed bytes a word at a time.
    out += Cat("  union {\n  ", ArrayMember(buffer.pointer.dtype(), "values", buffer.bytes),
               "    uint32_t for_alignment;\n  } ", PreparedMember(k), ";\n");
  }
  return Cat(
      out, unit.preparation->outputs.empty() ? "  char unused;\n" : "", "} ", unit.prefix, "_prepared_t;\n\n",
      Comment("Call it before the first run, and whenever a weight has changed. It overwrites the arena, "
              "and keeps no pointer to its arguments. Returns 0, or an error code."),
      signature.prepare->HeaderPrototype(), ";\n");
}

void DefineInitialWeights(const Unit& unit, std::string& data, std::string& code) {
  for (size_t k = 0; k < unit.model.replaceable.size(); ++k) {
    const std::string name = "initial_" + unit.signature.replaceable[k];
    WriteWeights(data += "\n", name, Capitals(unit.prefix) + "_WEIGHTS_SECTION",
                 unit.model.replaceable[k].initial, unit.target);
    code += Cat("\n", unit.signature.initial[k].SourcePrototype(), " { return ", name, ".values; }\n");
  }
}

}  // namespace onnxcc
