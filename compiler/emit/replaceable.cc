#include "emit/replaceable.h"

#include <absl/strings/substitute.h>

#include "emit/expression.h"
#include "emit/weights.h"

namespace onnxcc {
namespace {

constexpr const char* kPreparedType = R"(
/* The replaceable weights as the kernels read them. The layout changes with the options. */
typedef struct {
$1} $0_prepared_t;
)";

// Kernels load packed bytes a word at a time, so each part is aligned like a word.
constexpr const char* kPreparedPart = R"(  union {
    $0    uint32_t for_alignment;
  } $1;
)";

std::string DeclareInitialWeight(const Unit& unit, size_t k) {
  const auto& [name, initial] = unit.model.replaceable[k];
  const std::string stem = Cat(unit.MacroPrefix(), "_REPLACEABLE", k);
  std::string out =
      "\n" + Comment(absl::Substitute(
                 "The replaceable weight '$0': $1[$2]. The function gives its value in the model.", name,
                 Cat(initial.dtype()), Join(initial.dims())));
  out += DefineMacro(stem, "COUNT", initial.size());
  out += DefineMacro(stem, "BYTES", ByteSize(initial.dtype(), initial.size()));
  return out + unit.signature.initial[k].HeaderPrototype() + ";\n";
}

std::string PreparedMembers(const Program& preparation) {
  if (preparation.outputs.empty()) return "  char unused;\n";  // C has no empty structs.
  std::string out;
  for (size_t k = 0; k < preparation.outputs.size(); ++k) {
    const Buffer& buffer = preparation.buffers[preparation.outputs[k]];
    out += absl::Substitute(kPreparedPart, DeclareArray(buffer.pointer.dtype(), "values", buffer.bytes),
                            PreparedMember(k));
  }
  return out;
}

}  // namespace

std::string PreparedMember(size_t k) { return Cat("part", k); }

std::string DeclareReplaceable(const Unit& unit) {
  if (!unit.signature.prepare) return "";
  std::string out;
  for (size_t k = 0; k < unit.model.replaceable.size(); ++k) out += DeclareInitialWeight(unit, k);
  out += absl::Substitute(kPreparedType, unit.prefix, PreparedMembers(*unit.preparation));
  return out +
         unit.signature.prepare->Declaration(
             "Call it before the first run, and whenever a weight has changed. It overwrites the arena, "
             "and keeps no pointer to its arguments. Returns 0, or an error code.");
}

void DefineInitialWeights(const Unit& unit, std::string& data, std::string& code) {
  for (size_t k = 0; k < unit.model.replaceable.size(); ++k) {
    const std::string table = "initial_" + unit.signature.replaceable[k];
    WriteTable(data, table, unit.model.replaceable[k].initial, unit);
    code +=
        absl::Substitute("\n$0 { return $1.values; }\n", unit.signature.initial[k].SourcePrototype(), table);
  }
}

}  // namespace onnxcc
