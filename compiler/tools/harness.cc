#include "tools/harness.h"

#include <algorithm>

#include "emit/ports.h"
#include "support/error.h"
#include "support/ownership.h"
#include "tools/build_folder.h"
#include "tools/test_program.h"

namespace onnxcc {
namespace {

// The two builds of the test program. The second has hooks around each kernel.
constexpr const char* kPlainBuild = "model";
constexpr const char* kProfiledBuild = "profiled";

// The test program holds these inputs whole, but an application passes them a few rows at a time.
int64_t RowImageBytes(const Model& model) {
  int64_t bytes = 0;
  for (const ModelPort& input : InputPorts(model)) bytes += input.info->rows ? input.RoomBytes() : 0;
  return bytes;
}

}  // namespace

Harness::Harness(const Model& model, const Job& job)
    : model_(model),
      job_(job),
      folder_(job.tools.keep.empty() ? scratch_.path() : std::filesystem::absolute(job.tools.keep)) {
  std::ranges::for_each(job.tools.link, ProtectInput);
  CheckBuildFolder(folder_);
  job_.progress("compiling the model");
  TestProgram program = MakeTestProgram(model, job.compile);
  report_ = std::move(program.report);
  weights_ = std::move(program.weights);
  FillBuildFolder(folder_, {{"model.c", program.source},
                            {"model.h", program.header},
                            {"profiled.c", program.kernel_hooks + "#include \"model.c\"\n"},
                            {"signature.h", program.signature}});
  if (!job.tools.port.device.empty()) {
    toolchain_ = MakeSerialToolchain(job.tools.port, program.FirmwareId(), folder_);
    return;
  }
  if (!report_.outside_functions.empty() && job.tools.link.empty()) {
    Fail(Fault::kUsage, "the model calls ", Join(report_.outside_functions),
         "\n  give the code with --link, as in --link kernels.c or --link -lopenblas");
  }
  Target target = FindTarget(report_.target);
  target.c_flags = report_.c_flags;  // These are the flags that the user is told, also for `host`.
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
  // The test program keeps its own copy of each port that the model has in the arena or in the state.
  const int64_t arena_copies = job_.compile.io_in_arena ? PortBytes(model_) : 0;
  const int64_t state_copies = 2 * report_.state_bytes.value_or(0);
  toolchain_->Build(stem,
                    BufferBytes() + arena_copies + state_copies + RowImageBytes(model_) + weights_.bytes);
  built_.insert(stem);
}

std::vector<Outcome> Harness::Run(const std::vector<Trial>& trials) {
  const std::string stem = std::ranges::any_of(trials, &Trial::profile) ? kProfiledBuild : kPlainBuild;
  Build(stem);
  job_.progress("running");
  return RunInRequests(stem, trials);
}

// Where the board has no room for the request, the trials run in two halves. They are cut only where a stream
// starts, since its state would be lost.
std::vector<Outcome> Harness::RunInRequests(const std::string& stem, const std::vector<Trial>& trials) {
  const std::string request = EncodeRequest(model_, trials);
  if (std::ssize(request) > toolchain_->MostRequestBytes()) {
    const auto starts = [&](const Trial& trial) { return !trial.continues || model_.states.empty(); };
    auto middle = std::find_if(trials.begin() + (std::ssize(trials) + 1) / 2, trials.end(), starts);
    if (middle == trials.end()) middle = std::find_if(trials.begin() + 1, trials.end(), starts);
    if (middle == trials.end()) {
      Unsupported("the data of a stream takes ", request.size(),
                  " bytes, and the simulated chip has room for ", toolchain_->MostRequestBytes(),
                  "\n  give fewer frames");
    }
    std::vector<Outcome> outcomes = RunInRequests(stem, {trials.begin(), middle});
    std::ranges::move(RunInRequests(stem, {middle, trials.end()}), std::back_inserter(outcomes));
    return outcomes;
  }
  WriteRequest(request);
  toolchain_->Run(stem);
  return DecodeReply(ReadFile(folder_ / "reply"), model_, report_, trials, toolchain_->TicksPerInstruction());
}

RunCycles Harness::EstimateCycles(const Arguments& arguments) {
  Build(kProfiledBuild);
  job_.progress("estimating cycles");
  WriteRequest(EncodeRequest(model_, {{.arguments = arguments}}, /*calibration_instructions=*/0));
  return toolchain_->Trace(kProfiledBuild, report_.kernels.size());
}

void Harness::WriteRequest(const std::string& request) const {
  std::vector<std::string_view> pieces = weights_.Pieces();
  pieces.emplace_back(request);
  WriteFile(folder_ / "request", "", pieces);
  WriteFile(folder_ / "reply", "");
}

std::optional<Footprint> Harness::MeasureFootprint() {
  if (!on_board()) return std::nullopt;
  Build(kPlainBuild);
  const Signature& signature = report_.signature;
  Strings entries = {signature.run.name};
  if (signature.prepare) entries.push_back(signature.prepare->name);
  if (signature.selftest) entries.push_back(signature.selftest->name);
  return toolchain_->Measure(kPlainBuild, entries);
}

int64_t Harness::BufferBytes() const {
  int64_t bytes = report_.arena_bytes + report_.prepared_bytes.value_or(0) + report_.state_bytes.value_or(0);
  for (const ModelPort& port : AllPorts(model_)) {
    if (report_.signature.PlaceOf(port).kind == PortPlace::kParameter) bytes += port.RoomBytes();
  }
  return bytes;
}

}  // namespace onnxcc
