#include "emit/weights_check.h"

#include "emit/names.h"
#include "emit/weights.h"

namespace onnxcc {

std::string DeclareWeightsCheck(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.check_weights) return "";
  const std::string caps = Capitals(unit.prefix);
  return Cat(
      "\n",
      Comment(Cat("`weights` is the address of the contents of ", unit.file_name,
                  ".weights, and `weights_bytes` how much can be read there. Each call checks them, as "
                  "this function does: it returns 0 or ",
                  signature.ErrorMacro(RunError::kWeights), ".")),
      "#define ", caps, "_WEIGHTS_BYTES ", unit.weights_file->bytes, "\n#define ", caps, "_WEIGHTS_ALIGN ",
      WeightsFile::kAlignment, "\n", signature.check_weights->HeaderPrototype(), ";\n");
}

std::string DefineWeightsCheck(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.check_weights) return "";
  const std::string caps = Capitals(unit.prefix);
  const std::string& refusal = signature.ErrorMacro(RunError::kWeights);
  return Cat(
      LittleEndianOnly(
          "A weights file is little-endian. Compile the model with --target generic --weights inline."),
      "\n/* The magic number, the version, the size and the fingerprint, which the last word repeats. */\n",
      signature.check_weights->SourcePrototype(),
      " {\n  const uint64_t *const words = (const uint64_t *)weights, readable = weights_bytes;\n"
      "  if (!weights || (uintptr_t)weights % ",
      caps, "_WEIGHTS_ALIGN != 0) return ", refusal, ";\n  if (readable < ", caps, "_WEIGHTS_BYTES) return ",
      refusal, ";\n  return ", unit.weights_file->Test("words"), " ? 0 : ", refusal, ";\n}\n");
}

}  // namespace onnxcc
