#include "tools/harness.h"

#include <algorithm>
#include <cmath>

#include "emit/names.h"
#include "emit/rows.h"
#include "emit/signature.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/ownership.h"
#include "support/runtime_files.h"
#include "tools/build_folder.h"

namespace onnxcc {
namespace {

constexpr int64_t kCalibrationInstructions = 2'000'000;

Values PortValues(const Model& model) {
  Values ports = model.graph.parameters;
  ports.insert(ports.end(), model.graph.results.begin(), model.graph.results.end());
  return ports;
}

// The room that port `k` takes, where the outputs follow the inputs.
Ints RoomOf(const Model& model, size_t k) {
  const bool is_input = k < model.inputs.size();
  const size_t number = is_input ? k : k - model.inputs.size();
  const Value port = (is_input ? model.graph.parameters : model.graph.results)[number];
  const Feedback* state = model.StateOf(is_input, number);
  return state ? state->Room(port) : Capacities(port.shape());
}

int64_t PortBytes(const Model& model) {
  int64_t bytes = 0;
  for (size_t k = 0; const Value port : PortValues(model))
    bytes += ByteSize(port.dtype(), ElementCount(RoomOf(model, k++)));
  return bytes;
}

// The same elements at the same positions, in other dimensions. That takes a cache to and from its full
// shape.
Tensor Reboxed(const Tensor& tensor, const Ints& dims) {
  const GraphBuilder builder;
  const Value source = Parameter({tensor.dtype(), ToShape(tensor.dims())});
  return Evaluate(builder.Finish({Compute(ToShape(dims), [&](const Indices& i) { return source(i); })}),
                  {tensor})[0];
}

// The harness holds these whole, but an application does not.
int64_t RowImageBytes(const Model& model) {
  int64_t bytes = 0;
  for (size_t k = 0; k < model.inputs.size(); ++k)
    bytes += model.inputs[k].rows ? CapacityBytes(model.graph.parameters[k]) : 0;
  return bytes;
}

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
      return Cat("read_rows", parameter.index);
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

// The macros through which harness.c calls the pair. Those for a function that it lacks are 0.
std::string CallMacros(const Report& report) {
  const Signature& signature = report.signature;
  const auto call = [&](const std::optional<CFunction>& function) {
    const auto argument = [&](const CParameter& parameter) { return HarnessArgument(signature, parameter); };
    return function ? function->Call(argument) : "0";
  };
  const auto size = [&](const std::optional<CFunction>& function, std::string_view type) {
    return function ? Cat("sizeof(", report.prefix, type, ")") : "0";
  };
  const std::pair<std::string_view, std::string> macros[] = {
      {"WEIGHTS_BYTES", Cat(report.weights_file_bytes.value_or(0))},
      {"PREPARED_BYTES", size(signature.prepare, "_prepared_t")},
      {"PREPARE_MODEL", call(signature.prepare)},
      {"STATE_BYTES", size(signature.reset, "_state_t")},
      {"RESET_MODEL", call(signature.reset)},
      {"ROOM_BYTES", size(signature.selftest, "_selftest_t")},
      {"TEST_MODEL", call(signature.selftest)},
      {"CALL_MODEL", call(signature.run)}};
  return Join(macros, "",
              [](const auto& macro) { return Cat("#define ", macro.first, " ", macro.second, "\n"); });
}

// A cache whose data is given gets its length too. Otherwise the generated code must have kept it.
std::string LengthsMacro(const Model& model, const Report& report) {
  std::string macro = "#define SET_LENGTHS";
  for (const size_t k : report.signature.lengths) {
    macro += Cat(" if (is_given[", model.CacheOfLength(k)->input, "] || sizes[", k, "] == 0) ((",
                 report.prefix, "_state_t *)state)->", report.signature.sizes[k], " = sizes[", k, "];");
  }
  return macro + "\n";
}

// It uses the header's macros as an application would, so that they are tested too.
std::string SignatureFile(const Model& model, const Report& report) {
  const std::string macro = Capitals(report.prefix);
  const Values ports = PortValues(model);
  const size_t inputs = model.inputs.size();
  std::string buffers;
  std::string row_readers;
  for (size_t k = 0; k < ports.size(); ++k) {
    const size_t number = k < inputs ? k : k - inputs;
    const PortPlace& place = (k < inputs ? report.signature.inputs : report.signature.outputs)[number];
    std::string home = "APART, 0, 0";
    if (place.kind == PortPlace::kInState) {
      home = Cat("IN_STATE, 0, offsetof(", report.prefix, "_state_t, ", place.access, ")");
    } else if (place.kind == PortPlace::kByRows) {
      row_readers += DefineRowReader(Cat("read_rows", k), model, k);
    } else if (place.kind == PortPlace::kInArena) {
      const std::string port = Cat(macro, k < inputs ? "_INPUT" : "_OUTPUT", number);
      home = Cat("IN_ARENA, ", report.pools.empty() ? "0" : port + "_POOL", ", ", port, "_OFFSET");
    }
    buffers += Cat("    {", ByteSize(ports[k].dtype(), ElementCount(RoomOf(model, k))), ", ",
                   ByteSize(ports[k].dtype(), 1), ", ", home, "},\n");
  }
  for (const Arena& arena : report.arenas) {
    buffers +=
        Cat("    {", macro, "_", Capitals(arena.name), "_BYTES, ", macro, "_ARENA_ALIGN, APART, 0, 0},\n");
  }
  return Cat("#include \"model.h\"\n\nenum { SIZES = ", model.sizes.size(), ", INPUTS = ", inputs,
             ", PORTS = ", ports.size(), ", ARENAS = ", report.arenas.size(),
             ", KERNELS = ", report.kernels.size(), " };\n\nstatic const struct buffer buffers[] = {\n",
             buffers, "};\n", row_readers, "\n", CallMacros(report), LengthsMacro(model, report));
}

// The marks keep the hooks out of an estimate of cycles.
std::string KernelHooks(const std::string& prefix) {
  const std::string macro = Capitals(prefix);
  return Cat("void harness_begin(int kernel);\nvoid harness_end(int kernel);\n#include \"board.h\"\n#define ",
             macro,
             "_KERNEL_BEGIN(k) do { BOARD_MARK(MARK_PAUSE); harness_begin(k); BOARD_MARK(MARK_KERNEL + (k)); "
             "} while (0)\n#define ",
             macro,
             "_KERNEL_END(k) do { BOARD_MARK(MARK_PAUSE); harness_end(k); BOARD_MARK(MARK_RESUME); } while "
             "(0)\n");
}

// It tells the test program of one compilation from all others.
std::string FirmwareId(const std::string& source, const std::string& signature) {
  Hasher hasher;
  for (const std::string_view text : {std::string_view(source), std::string_view(signature),
                                      RuntimeFile("board/harness.c"), RuntimeFile("board/onnxcc_serial.c")}) {
    hasher.Add(text);
  }
  return hasher.Hex().substr(0, 16);
}

std::string Request(const Model& model, const std::vector<Trial>& trials, int64_t calibration) {
  std::string request;
  const auto put = [&](uint64_t number) {
    for (int k = 0; k < 8; ++k) request += static_cast<char>(number >> 8 * k);
  };
  put(calibration);
  put(trials.size());
  for (const Trial& trial : trials) {
    put(trial.poison);
    put(static_cast<uint64_t>(trial.seconds * 1e9));
    put(trial.profile);
    put(trial.continues);
    std::ranges::for_each(trial.arguments.sizes, put);
    for (size_t k = 0; k < trial.arguments.tensors.size(); ++k) {
      const Tensor& tensor = trial.arguments.tensors[k];
      const Feedback* state = model.StateOf(true, k);
      const bool is_cache = state && state->cache && tensor.size() > 0;
      const std::string raw = (is_cache ? Reboxed(tensor, RoomOf(model, k)) : tensor).Raw();
      put(raw.size());
      request += raw;
    }
  }
  return request;
}

class ReplyReader {
 public:
  explicit ReplyReader(std::string_view reply) : rest_(reply) {}

  std::string Bytes(size_t count) {
    if (count > rest_.size()) Fail(Fault::kTool, "the test program ended before it had written its results");
    std::string bytes(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return bytes;
  }
  int64_t Number() { return Tensor::FromRaw(DType::kI64, {}, Bytes(8)).Int(0); }

 private:
  std::string_view rest_;
};

std::string BufferName(const Model& model, size_t k) {
  if (k < model.inputs.size()) return Cat("input '", model.inputs[k].name, "'");
  k -= model.inputs.size();
  return k < model.outputs.size() ? Cat("output '", model.outputs[k].name, "'") : "the arena";
}

}  // namespace

std::string ErrorName(const Signature& signature, int64_t code) {
  const auto found = std::ranges::find(signature.errors, code, &ErrorCode::code);
  return found == signature.errors.end() ? Cat("the unknown code ", code) : found->macro;
}

std::map<std::string, std::string> FirmwareFiles(const Model& model, CompileOptions options) {
  constexpr int64_t kLastingBlocks = 4;  // Of harness.c.
  options.name = "model";
  const Compiled compiled = Compile(model, options);
  const Report& report = compiled.report;
  const std::string source = compiled.source.Whole();
  const std::string signature = SignatureFile(model, report);
  const int64_t held = PortBytes(model) + report.state_bytes.value_or(0) + report.prepared_bytes.value_or(0);
  const int64_t buffers = std::ssize(PortValues(model)) + std::ssize(report.arenas) + kLastingBlocks;
  // The room of a self-test holds all of that once more, with padding.
  const int64_t bytes = held + (report.signature.selftest ? held + 8 * buffers : 0) + report.arena_bytes +
                        compiled.weights.bytes;
  std::map<std::string, std::string> files = {
      {"model.c", KernelHooks(report.prefix) + source},
      {"model.h", compiled.header},
      {"signature.h", signature},
      {"firmware.h", Cat("#define FIRMWARE_ID \"", FirmwareId(source, signature), "\"\n#define BUFFERS ",
                         buffers, "\n#define BUFFER_BYTES ", bytes, "\n")}};
  for (const char* name : {"board.h", "harness.c", "onnxcc_serial.c", "onnxcc_serial.h"})
    files[name] = RuntimeFile(Cat("board/", name));
  for (auto& [name, text] : files)
    text.insert(0, "/* Generated by onnxcc, as a part of its test program. */\n");
  return files;
}

Harness::Harness(const Model& model, const Job& job)
    : model_(model),
      job_(job),
      folder_(job.tools.keep.empty() ? scratch_.path() : std::filesystem::absolute(job.tools.keep)) {
  std::ranges::for_each(job.tools.link, ProtectInput);
  CheckBuildFolder(folder_);
  job_.progress("compiling the model");
  job_.compile.name = "model";
  Compiled compiled = Compile(model, job_.compile);
  report_ = std::move(compiled.report);
  Target target = FindTarget(report_.target);
  target.c_flags = report_.c_flags;  // Those that the user is told, which for `host` name this machine.
  weights_ = std::move(compiled.weights);
  const std::string source = compiled.source.Whole();
  const std::string signature = SignatureFile(model, report_);
  FillBuildFolder(folder_, {{"model.c", source},
                            {"model.h", compiled.header},
                            {"profiled.c", KernelHooks(report_.prefix) + "#include \"model.c\"\n"},
                            {"signature.h", signature}});
  if (!job.tools.port.device.empty()) {
    toolchain_ = MakeSerialToolchain(job.tools.port, FirmwareId(source, signature), folder_);
    return;
  }
  if (!report_.outside_functions.empty() && job.tools.link.empty()) {
    Fail(Fault::kUsage, "the model calls ", Join(report_.outside_functions),
         "\n  give the code with --link, as in --link kernels.c or --link -lopenblas");
  }
  job_.tools.threads = report_.threads > 1;
  toolchain_ = FindToolchain(target, job_.tools, folder_);
}

void Harness::AddNotesTo(Strings& notes) const {
  AddNew(notes, report_.notes);
  AddNew(notes, toolchain_->Notes());
}

void Harness::Build(const std::string& stem) {
  if (built_.contains(stem)) return;
  job_.progress("building the C code");
  toolchain_->Build(stem, BufferBytes() + PortBytes(model_) * job_.compile.io_in_arena +
                              RowImageBytes(model_) + report_.state_bytes.value_or(0) * 2 + weights_.bytes);
  built_.insert(stem);
}

std::vector<Outcome> Harness::Run(const std::vector<Trial>& trials) {
  const std::string stem = std::ranges::any_of(trials, &Trial::profile) ? "profiled" : "model";
  Build(stem);
  job_.progress("running");
  return RunAtOnce(stem, trials);
}

// Or in halves, where the board has no room for the request. A stream cannot be cut.
std::vector<Outcome> Harness::RunAtOnce(const std::string& stem, const std::vector<Trial>& trials) {
  const std::string request = Request(model_, trials, kCalibrationInstructions);
  if (std::ssize(request) > toolchain_->MostRequestBytes()) {
    const auto starts = [&](const Trial& trial) { return !trial.continues || model_.states.empty(); };
    auto middle = std::find_if(trials.begin() + (std::ssize(trials) + 1) / 2, trials.end(), starts);
    if (middle == trials.end()) middle = std::find_if(trials.begin() + 1, trials.end(), starts);
    if (middle == trials.end()) {
      Unsupported("the data of a stream takes ", request.size(),
                  " bytes, and the simulated chip has room for ", toolchain_->MostRequestBytes(),
                  "\n  give fewer frames");
    }
    std::vector<Outcome> outcomes = RunAtOnce(stem, {trials.begin(), middle});
    std::ranges::move(RunAtOnce(stem, {middle, trials.end()}), std::back_inserter(outcomes));
    return outcomes;
  }
  WriteRequest(request);
  toolchain_->Run(stem);
  return ParseReply(ReadFile(folder_ / "reply"), trials);
}

RunCycles Harness::EstimateCycles(const Arguments& arguments) {
  Build("profiled");
  job_.progress("estimating cycles");
  WriteRequest(Request(model_, {{.arguments = arguments}}, 0));
  return toolchain_->Trace("profiled", report_.kernels.size());
}

void Harness::WriteRequest(const std::string& request) const {
  std::vector<std::string_view> pieces = weights_.Pieces();
  pieces.emplace_back(request);
  WriteFile(folder_ / "request", "", pieces);
  WriteFile(folder_ / "reply", "");
}

std::vector<Outcome> Harness::ParseReply(std::string_view reply, const std::vector<Trial>& trials) const {
  ReplyReader reader(reply);
  const double measured = static_cast<double>(reader.Number()) / kCalibrationInstructions;
  const std::optional<double> ticks = toolchain_->TicksPerInstruction();
  if (ticks && std::abs(measured / *ticks - 1) > 1e-4) {
    Fail(Fault::kTool, "the emulator does not count instructions: a loop of known length took ", measured,
         " ticks for each, in place of ", *ticks);
  }
  const auto cost = [&] { return std::round(static_cast<double>(reader.Number()) / ticks.value_or(1)); };

  std::vector<Outcome> outcomes;
  for (const Trial& trial : trials) {
    Outcome& outcome = outcomes.emplace_back();
    if (const int64_t status = reader.Number()) {
      outcome.failure = Cat(
          "the generated code returned ", ErrorName(report_.signature, status),
          status == SelfTest::kFailure ? ", for the data of --selftest; give that to --data to see why" : "");
      if (status == static_cast<int>(RunError::kIndex) && std::ranges::any_of(model_.inputs, &Port::is_text))
        outcome.failure += ", as it does for an unknown category; give known ones with --data";
    }
    if (const int64_t overrun = reader.Number()) {
      outcome.failure = Cat("the generated code wrote past the end of ", BufferName(model_, overrun - 1));
    }
    outcome.cost = cost();
    outcome.stack_bytes = reader.Number();
    outcome.kernels.resize(report_.kernels.size());
    for (KernelCost& kernel : outcome.kernels) kernel = {.cost = cost(), .calls = reader.Number()};
    for (size_t k = 0; k < model_.outputs.size(); ++k) {
      const Value result = model_.graph.results[k];
      const Ints room = RoomOf(model_, model_.inputs.size() + k);
      Tensor tensor =
          Tensor::FromRaw(result.dtype(), room, reader.Bytes(ByteSize(result.dtype(), ElementCount(room))));
      if (const Feedback* state = model_.StateOf(false, k); state && state->cache)
        tensor = Reboxed(tensor, DimsAt(model_, result.shape(), trial.arguments.sizes));
      outcome.results.push_back(std::move(tensor));
    }
  }
  return outcomes;
}

std::optional<Footprint> Harness::MeasureFootprint() {
  if (!on_board()) return std::nullopt;
  Build("model");
  const Signature& signature = report_.signature;
  Strings entries = {signature.run.name};
  if (signature.prepare) entries.push_back(signature.prepare->name);
  if (signature.selftest) entries.push_back(signature.selftest->name);
  return toolchain_->Measure("model", entries);
}

int64_t Harness::BufferBytes() const {
  int64_t apart = PortBytes(model_) - RowImageBytes(model_);
  for (const Feedback& state : model_.states)
    apart -= 2 * state.RoomBytes(model_.graph.parameters[state.input]);
  return report_.arena_bytes + report_.prepared_bytes.value_or(0) + report_.state_bytes.value_or(0) +
         (job_.compile.io_in_arena ? 0 : apart);
}

}  // namespace onnxcc
