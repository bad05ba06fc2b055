#include "tools/test_program.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "emit/names.h"
#include "emit/ports.h"
#include "emit/rows.h"
#include "support/hash.h"
#include "support/runtime_files.h"

namespace onnxcc {
namespace {

// tools/build_folder.cc recognises the next two by how they begin. The macros for a function that the pair
// lacks are 0.
constexpr const char* kSignatureFile = R"(#include "model.h"

enum { SIZES = ${sizes}, INPUTS = ${inputs}, PORTS = ${ports}, ARENAS = ${arenas}, KERNELS = ${kernels} };

static const struct buffer buffers[] = {
${buffers}};
${row_readers}
#define WEIGHTS_BYTES ${weights_bytes}
#define PREPARED_BYTES ${prepared_bytes}
#define PREPARE_MODEL ${prepare}
#define STATE_BYTES ${state_bytes}
#define RESET_MODEL ${reset}
#define ROOM_BYTES ${room_bytes}
#define TEST_MODEL ${selftest}
#define CALL_MODEL ${run}
#define SET_LENGTHS${set_lengths}
)";

// The marks keep the hooks out of an estimate of cycles.
constexpr const char* kProfilingHooks = R"(void harness_begin(int kernel);
void harness_end(int kernel);
#include "board.h"
#define $0_KERNEL_BEGIN(k) do { BOARD_MARK(MARK_PAUSE); harness_begin(k); BOARD_MARK(MARK_KERNEL + (k)); } while (0)
#define $0_KERNEL_END(k) do { BOARD_MARK(MARK_PAUSE); harness_end(k); BOARD_MARK(MARK_RESUME); } while (0)
)";

constexpr const char* kFirmwareHeader = R"(#define FIRMWARE_ID "$0"
#define BUFFERS $1
#define BUFFER_BYTES $2
)";

std::string HarnessRowReader(size_t input) { return Cat("read_rows", input); }

// What harness.c passes for a parameter. Its blocks of memory are the inputs, the outputs and then the
// arenas.
std::string HarnessArgument(const Signature& signature, const CParameter& parameter) {
  switch (parameter.role) {
    case CParameter::kArena:
      return Cat("memory[PORTS + ", parameter.index, "]");
    case CParameter::kWeightsBytes:
      return "WEIGHTS_BYTES";
    case CParameter::kSize:
      return Cat("sizes[", parameter.index, "]");
    case CParameter::kRowReader:
      return HarnessRowReader(parameter.index);
    case CParameter::kContext:
    case CParameter::kInput:
      return Cat("(void *)memory[", parameter.index, "]");
    case CParameter::kOutput:
      return Cat("(void *)memory[INPUTS + ", parameter.index, "]");
    case CParameter::kReplaceable:
      return signature.initial[parameter.index].name + "()";
    default:
      return parameter.name;
  }
}

// A cache whose data is given gets its length too. Otherwise the generated code must have kept it.
std::string SetLengths(const Model& model, const Report& report) {
  return Join(report.signature.lengths, "", [&](size_t k) {
    return absl::Substitute(" if (is_given[$0] || sizes[$1] == 0) (($2_state_t *)state)->$3 = sizes[$1];",
                            model.CacheOfLength(k)->input, k, report.prefix, report.signature.sizes[k]);
  });
}

// The fields `home`, `arena` and `offset` of harness.c's struct buffer.
std::string HomeOf(const ModelPort& port, const Report& report) {
  const PortPlace& place = report.signature.PlaceOf(port);
  if (place.kind == PortPlace::kInState)
    return absl::Substitute("IN_STATE, 0, offsetof($0_state_t, $1)", report.prefix, place.access);
  if (place.kind != PortPlace::kInArena) return "APART, 0, 0";
  const std::string stem = port.MacroStem(report.prefix);
  return absl::Substitute("IN_ARENA, $0, $1_OFFSET", report.pools.empty() ? "0" : stem + "_POOL", stem);
}

// It uses the header's macros as an application would, so that they are tested too.
std::string BufferTable(const Model& model, const Report& report) {
  std::string rows;
  for (const ModelPort& port : AllPorts(model))
    rows += absl::Substitute("    {$0, $1, $2},\n", port.RoomBytes(), ByteSize(port.value.dtype(), 1),
                             HomeOf(port, report));
  for (const Arena& arena : report.arenas)
    rows += absl::Substitute("    {$0_$1_BYTES, $0_ARENA_ALIGN, APART, 0, 0},\n", Capitals(report.prefix),
                             Capitals(arena.name));
  return rows;
}

std::string SignatureFile(const Model& model, const Report& report) {
  const Signature& signature = report.signature;
  const auto call = [&](const std::optional<CFunction>& function) {
    const auto argument = [&](const CParameter& parameter) { return HarnessArgument(signature, parameter); };
    return function ? function->Call(argument) : "0";
  };
  const auto size_of = [&](const char* type, const std::optional<CFunction>& user) {
    return user ? absl::Substitute("sizeof($0_$1_t)", report.prefix, type) : "0";
  };
  std::string row_readers;
  for (const ModelPort& input : InputPorts(model)) {
    if (input.info->rows) row_readers += DefineRowReader(HarnessRowReader(input.index), input);
  }
  return absl::StrReplaceAll(kSignatureFile,
                             {{"${sizes}", Cat(model.sizes.size())},
                              {"${inputs}", Cat(model.inputs.size())},
                              {"${ports}", Cat(model.inputs.size() + model.outputs.size())},
                              {"${arenas}", Cat(report.arenas.size())},
                              {"${kernels}", Cat(report.kernels.size())},
                              {"${buffers}", BufferTable(model, report)},
                              {"${row_readers}", row_readers},
                              {"${weights_bytes}", Cat(report.weights_file_bytes.value_or(0))},
                              {"${prepared_bytes}", size_of("prepared", signature.prepare)},
                              {"${prepare}", call(signature.prepare)},
                              {"${state_bytes}", size_of("state", signature.reset)},
                              {"${reset}", call(signature.reset)},
                              {"${room_bytes}", size_of("selftest", signature.selftest)},
                              {"${selftest}", call(signature.selftest)},
                              {"${run}", call(signature.run)},
                              {"${set_lengths}", SetLengths(model, report)}});
}

// A real board has no heap, so onnxcc_serial.c sizes a static pool by these numbers.
std::string FirmwareHeader(const Model& model, const TestProgram& program) {
  constexpr int64_t kPersistentBlocks =
      4;  // The weights, the prepared weights, the state and the self-test's room.
  const Report& report = program.report;
  const int64_t buffers =
      std::ssize(model.inputs) + std::ssize(model.outputs) + std::ssize(report.arenas) + kPersistentBlocks;
  const int64_t caller_bytes =
      PortBytes(model) + report.state_bytes.value_or(0) + report.prepared_bytes.value_or(0);
  // The room of a self-test holds all of that once more, with padding.
  const int64_t self_test_bytes = report.signature.selftest ? caller_bytes + 8 * buffers : 0;
  const int64_t bytes = caller_bytes + self_test_bytes + report.arena_bytes + program.weights.bytes;
  return absl::Substitute(kFirmwareHeader, program.FirmwareId(), buffers, bytes);
}

}  // namespace

std::string TestProgram::FirmwareId() const {
  Hasher hasher;
  hasher.Add(source);
  hasher.Add(signature);
  hasher.Add(RuntimeFile("board/harness.c"));
  hasher.Add(RuntimeFile("board/onnxcc_serial.c"));
  return hasher.Hex().substr(0, 16);
}

TestProgram MakeTestProgram(const Model& model, CompileOptions options) {
  options.name = "model";
  Compiled compiled = Compile(model, options);
  return {.source = compiled.source.Whole(),
          .header = std::move(compiled.header),
          .signature = SignatureFile(model, compiled.report),
          .kernel_hooks = absl::Substitute(kProfilingHooks, Capitals(compiled.report.prefix)),
          .weights = std::move(compiled.weights),
          .report = std::move(compiled.report)};
}

std::map<std::string, std::string> FirmwareFiles(const Model& model, const CompileOptions& options) {
  const TestProgram program = MakeTestProgram(model, options);
  std::map<std::string, std::string> files = {{"model.c", program.kernel_hooks + program.source},
                                              {"model.h", program.header},
                                              {"signature.h", program.signature},
                                              {"firmware.h", FirmwareHeader(model, program)}};
  for (const char* name : {"board.h", "harness.c", "onnxcc_serial.c", "onnxcc_serial.h"})
    files[name] = RuntimeFile(Cat("board/", name));
  for (auto& [name, text] : files)
    text.insert(0, "/* Generated by onnxcc, as a part of its test program. */\n");
  return files;
}

int64_t PortBytes(const Model& model) {
  int64_t bytes = 0;
  for (const ModelPort& port : AllPorts(model)) bytes += port.RoomBytes();
  return bytes;
}

}  // namespace onnxcc
