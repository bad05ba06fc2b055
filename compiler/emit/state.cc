#include "emit/state.h"

#include <absl/strings/substitute.h>

#include <algorithm>

#include "emit/expression.h"
#include "emit/weights.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr const char* kStateType = R"(
/* What one call hands to the next. Each stream needs its own. */
typedef struct {
$1} $0_state_t;
)";

constexpr const char* kResetComment =
    "Sets the state to its start: zero, unless the model says otherwise. Call it before a stream, and after "
    "a "
    "run that failed.";
constexpr const char* kResetCachesComment =
    " It empties the caches. A run that does not fit in them changes nothing, and needs no reset.";
constexpr const char* kSeedComment =
    "Restarts the generator of the random operators, and leaves other state as it is. Each run draws new "
    "numbers, and the same seed repeats those runs. $0 sets the seed 0, so call this after it.";

bool IsUniform(const Tensor& tensor) {
  for (int64_t k = 1; k < tensor.size(); ++k) {
    if (tensor.At(k) != tensor.At(0)) return false;
  }
  return true;
}

// The statement that gives a state its initial value, or nothing if that is zero. A value whose elements
// differ is copied from a table, which is appended to `data`.
std::string InitializeState(const Unit& unit, const Feedback& state, std::string& data) {
  const Tensor initial = unit.model.InitialState(state);
  const std::string& member = unit.signature.inputs[state.input].access;
  if (!IsUniform(initial)) {
    const std::string table = Cat("initial_state", state.input);
    WriteTable(data, table, initial, unit);
    return absl::Substitute("  memcpy(state->$0, $1.values, sizeof $1.values);\n", member, table);
  }
  if (initial.size() == 0 || initial.At(0) == 0) return "";
  const auto fill = [&](int64_t count, const std::string& element) {
    return absl::Substitute("  for (int32_t k = 0; k < $0; ++k) state->$1[k] = ($2)$3;\n", count, member,
                            StorageType(initial.dtype()), element);
  };
  if (Bits(initial.dtype()) >= 8) return fill(initial.size(), Literal(initial.dtype(), initial.At(0)));
  const std::string packed = initial.Raw();
  return fill(std::ssize(packed), Literal(DType::kU8, static_cast<uint8_t>(packed[0])));
}

// Of a cache only the length is zeroed, so that its pages are not touched before they are needed.
std::string ZeroState(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (signature.lengths.empty()) return "  memset(state, 0, sizeof *state);\n";
  std::string out;
  for (const size_t k : signature.lengths) out += absl::Substitute("  state->$0 = 0;\n", signature.sizes[k]);
  for (const Feedback& state : unit.model.states) {
    if (state.cache) continue;
    out +=
        absl::Substitute("  memset(state->$0, 0, sizeof state->$0);\n", signature.inputs[state.input].access);
  }
  return out;
}

std::string StateMembers(const Unit& unit) {
  const Signature& signature = unit.signature;
  std::string out;
  for (const size_t k : signature.lengths) {
    out += absl::Substitute("  int32_t $0; /* The positions in the caches, of at most $1. */\n",
                            signature.sizes[k], unit.model.CacheOfLength(k)->cache->capacity);
  }
  const int64_t padding = StateHeadBytes(unit) - kLengthBytes * std::ssize(signature.lengths);
  if (padding > 0) out += absl::Substitute("  char for_alignment_[$0];\n", padding);
  for (const Feedback& state : unit.model.states) {
    const Value value = unit.model.graph.parameters[state.input];
    const std::string& member = signature.inputs[state.input].access;
    out += "  " + DeclareArray(value.dtype(), member, state.RoomBytes(value));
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
  std::string out = absl::Substitute(kStateType, unit.prefix, StateMembers(unit));
  out +=
      signature.reset->Declaration(Cat(kResetComment, signature.lengths.empty() ? "" : kResetCachesComment));
  if (signature.seed)
    out += signature.seed->Declaration(absl::Substitute(kSeedComment, signature.reset->name));
  return out;
}

void DefineState(const Unit& unit, std::string& data, std::string& code) {
  const Signature& signature = unit.signature;
  if (!signature.reset) return;
  std::string body = ZeroState(unit);
  for (const Feedback& state : unit.model.states) body += InitializeState(unit, state, data);
  code += absl::Substitute("\n$0 {\n$1}\n", signature.reset->SourcePrototype(), body);
  if (!signature.seed) return;
  const std::string& generator = signature.inputs[unit.model.generator.value().input].access;
  code += absl::Substitute("\n$0 { state->$1[0] = seed; }\n", signature.seed->SourcePrototype(), generator);
}

}  // namespace onnxcc
