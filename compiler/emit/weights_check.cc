#include "emit/weights_check.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "emit/weights.h"

namespace onnxcc {
namespace {

constexpr const char* kCheckWeights = R"(
/* The magic number, the version, the size and the fingerprint, which the last word repeats. */
${prototype} {
  const uint64_t *const words = (const uint64_t *)weights, readable = weights_bytes;
  if (!weights || (uintptr_t)weights % ${NAME}_WEIGHTS_ALIGN != 0) return ${NAME}_ERR_WEIGHTS;
  if (readable < ${NAME}_WEIGHTS_BYTES) return ${NAME}_ERR_WEIGHTS;
  return ${words_match} ? 0 : ${NAME}_ERR_WEIGHTS;
}
)";

// The C condition that the array `words` starts and ends like `file`.
std::string WordsMatch(const WeightsFile& file) {
  Strings tests;
  const auto expect = [&](int64_t position, uint64_t value) {
    tests.push_back(absl::StrFormat("words[%d] == UINT64_C(0x%X)", position, value));
  };
  for (int64_t k = 0; k < file.header().size(); ++k) expect(k, file.header().At(k));
  expect(file.bytes / WeightsFile::kWordBytes - 1, file.fingerprint);
  return Join(tests, " &&\n      ");
}

}  // namespace

std::string DeclareWeightsCheck(const Unit& unit) {
  if (!unit.signature.check_weights) return "";
  const std::string comment = absl::Substitute(
      "`weights` is the address of the contents of $0.weights, and `weights_bytes` how much can be read "
      "there. Each call checks them, as this function does: it returns 0 or $1.",
      unit.file_name, unit.signature.ErrorMacro(RunError::kWeights));
  std::string out = "\n" + Comment(comment);
  out += DefineMacro(unit.MacroPrefix(), "WEIGHTS_BYTES", unit.weights_file->bytes);
  out += DefineMacro(unit.MacroPrefix(), "WEIGHTS_ALIGN", WeightsFile::kWordBytes);
  return out + unit.signature.check_weights->HeaderPrototype() + ";\n";
}

std::string DefineWeightsCheck(const Unit& unit) {
  if (!unit.signature.check_weights) return "";
  return LittleEndianOnly(
             "A weights file is little-endian. Compile the model with --target generic --weights inline.") +
         absl::StrReplaceAll(kCheckWeights,
                             {{"${prototype}", unit.signature.check_weights->SourcePrototype()},
                              {"${NAME}", unit.MacroPrefix()},
                              {"${words_match}", WordsMatch(*unit.weights_file)}});
}

}  // namespace onnxcc
