#include "cli/commands.h"

#include <algorithm>
#include <iostream>
#include <span>

#include "api/status.h"
#include "api/values.h"
#include "cli/console.h"
#include "cli/operator_list.h"
#include "cli/options.h"
#include "cli/reports.h"
#include "support/error.h"
#include "support/files.h"
#include "support/ownership.h"
#include "tools/selftest.h"
#include "tools/test_program.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;
using Text = const std::string&;

constexpr int kOutputsDiffer = 1;

// Where the flags of all commands leave their values.
struct Settings {
  CommonOptions common;
  VerifyOptions verify;
  BenchOptions bench;
  TuneOptions tune;
  fs::path output;
  fs::path html;
  fs::path quantized;
  uint64_t run_seed = 0;
  bool json = false;
  bool quiet = false;
  bool markdown = false;
  bool package = false;
  bool rust = false;
};

Flag JsonFlag(Settings& s) { return Switch("--json", "Print JSON, for scripts", s.json); }

template <typename Findings>
void Present(const Settings& s, const Findings& findings) {
  ShowProgress("");
  if (s.json) return PrintJson(std::cout, findings);
  PrintNotes(findings.notes);
  PrintText(std::cout, findings);
}

// Refuses before the work what ReplaceFiles() would refuse after it.
void CheckOutput(const Settings& s, const fs::path& path) {
  ProtectInput(s.common.model);
  std::ranges::for_each(s.common.data, ProtectInput);
  CheckReplaceable(path);
}

// DIR/NAME, from -o DIR/NAME, -o DIR/NAME.c, -o DIR/ or nothing.
fs::path OutputStem(fs::path output, const fs::path& model) {
  const fs::path name = output.filename();
  if (name.empty() || name == "." || name == "..") return output / model.stem();
  return name.extension() == ".c" || name.extension() == ".h" ? output.replace_extension() : output;
}

// "a, b and c"
std::string ListOfPaths(std::span<const NewFile> files) {
  const auto path = [](const NewFile& file) { return file.path.string(); };
  return Cat(Join(files.first(files.size() - 1), ", ", path), " and ", path(files.back()));
}

int RunCompile(const Settings& s) {
  Job job = JobOf(s.common);
  const fs::path named = OutputStem(s.output, job.model);
  const fs::path stem = s.package ? named / "src" / named.filename() : named;
  job.compile.name = stem.filename().string();
  job.compile.package = s.package;
  job.compile.rust = s.rust;
  const auto beside = [&](Text name) { return stem.parent_path() / name; };
  const fs::path source = stem.string() + ".c";
  const fs::path header = stem.string() + ".h";
  const fs::path weights = stem.string() + ".weights";
  CheckOutput(s, source);
  CheckOutput(s, header);
  if (job.compile.weights_in_file) CheckOutput(s, weights);
  job.exports_quantized = !s.quantized.empty();
  if (job.exports_quantized && !job.derivation.quantizer)
    Fail(Fault::kUsage, "--save-quantized goes with --quantize");
  if (job.exports_quantized) CheckOutput(s, s.quantized);
  const auto [imported, compiled, onnx] = CompileJob(job, [&](const Imported& read) {
    for (const auto& [name, contents] : read.model.outside.files) CheckOutput(s, beside(name));
  });
  std::vector<NewFile> files{{.path = source, .text = compiled.source}, {header, compiled.header}};
  if (job.compile.weights_in_file) files.push_back({weights, "", compiled.weights.Pieces()});
  for (const auto& [name, contents] : compiled.files) files.push_back({beside(name), contents});
  for (const auto& [path, contents] : compiled.package) files.push_back({named / path, contents});
  if (job.exports_quantized) files.push_back({s.quantized, onnx});
  ReplaceFiles(files);
  const Inspection inspection = Describe(job, imported, compiled.report);
  PrintNotes(inspection.notes);
  if (s.json) {
    PrintJson(std::cout, inspection);
  } else if (!s.quiet) {
    std::cout << Printable("wrote " + (s.package ? "the library " + named.string() : ListOfPaths(files)))
              << "\n";
    PrintSummary(std::cout, inspection);
  }
  return 0;
}

Subcommand CompileCommand(Settings& s) {
  return {
      "compile",
      "Write DIR/NAME.c and DIR/NAME.h",
      {"onnxcc compile kws.onnx -o out/kws", "onnxcc compile kws.onnx --target cortex-m4 --io arena",
       "onnxcc compile bert.onnx --dim batch=1 --dim 'tokens<=128'"},
      CompilingFlags(
          s.common,
          {{"-o,--output", "DIR/NAME", "Where to write (default: the model's name, here)",
            [&](Text text) { s.output = text; }},
           {"--save-quantized", "FILE", "Also write what --quantize made, as a QDQ .onnx file",
            [&](Text text) { s.quantized = text; }},
           Switch("--package",
                  "Write the folder DIR/NAME: a library for Arduino, PlatformIO,\nESP-IDF, Zephyr and CMake",
                  s.package),
           Switch("--rust", "Also write NAME.rs, safe bindings without std", s.rust),
           Switch("-q,--quiet", "Print no summary", s.quiet),
           JsonFlag(s)}),
      [&] { return RunCompile(s); }};
}

Subcommand VerifyCommand(Settings& s) {
  VerifyOptions& v = s.verify;
  const auto take_reference = [&](Text text) {
    v.reference =
        static_cast<Reference>(ParseChoice(text, Strings(kReferenceNames.begin(), kReferenceNames.end())));
  };
  Flags flags{
      {"--reference", "R", "golden (default), evaluator or onnxruntime", take_reference},
      {"--atol", "X", "The absolute tolerance of floats",
       [&](Text text) { v.tolerance.atol = ParseAmount(text); }},
      {"--rtol", "X", "The relative tolerance of floats",
       [&](Text text) { v.tolerance.rtol = ParseAmount(text); }},
      {"--steps", "N", "The tolerance of quantised outputs",
       [&](Text text) { v.tolerance.steps = ParseCount(text); }},
      {"--seed", "N", "Chooses the inputs where there is no data",
       [&](Text text) { v.seed = ParseCount(text); }},
      {"--labels", "NAME|FILE", "The true classes, as an array of the data or a file; reports accuracy",
       [&](Text text) { v.labels = text; }},
      Switch("--per-node", "Name the first tensor that diverges", v.per_node),
      JsonFlag(s),
  };
  return {
      "verify",
      "Compile, build, run, and compare with golden outputs",
      {"onnxcc verify kws.onnx --data samples.npz", "onnxcc verify kws.onnx --target cortex-m4",
       "onnxcc verify kws.onnx --reference onnxruntime --per-node",
       "onnxcc verify kws.onnx --target arm-neon --cc 'aarch64-linux-gnu-gcc -static' --run qemu-aarch64"},
      RunningFlags(s.common, std::move(flags)),
      [&] {
        const Verdict verdict = Verify(JobOf(s.common), s.verify);
        Present(s, verdict);
        return verdict.agrees() ? 0 : kOutputsDiffer;
      }};
}

Subcommand InspectCommand(Settings& s) {
  return {"inspect",
          "Show inputs, outputs, blockers and the cost of each kernel",
          {"onnxcc inspect kws.onnx --html kws.html", "onnxcc inspect kws.onnx --target cortex-m4 --json"},
          CompilingFlags(s.common, {{"--html", "FILE", "Also write a page with drawings",
                                     [&](Text text) { s.html = text; }},
                                    JsonFlag(s)}),
          [&] {
            if (!s.html.empty()) CheckOutput(s, s.html);
            const Inspection inspection = Inspect(JobOf(s.common));
            if (!s.html.empty()) ReplaceFiles({{s.html, HtmlPage(inspection)}});
            Present(s, inspection);
            return inspection.fault == Fault::kInvalid ? static_cast<int>(Fault::kInvalid) : 0;
          }};
}

Subcommand BenchCommand(Settings& s) {
  const auto take_clock = [&](Text text) {
    s.bench.mhz = ParseAmount(text);
    if (s.bench.mhz == 0) Fail(Fault::kUsage, "the clock must be above 0");
  };
  return {
      "bench",
      "Measure time, or count instructions and estimate cycles",
      {"onnxcc bench kws.onnx --target cortex-m4 --mhz 120", "onnxcc bench kws.onnx --cc clang --seconds 5"},
      RunningFlags(s.common,
                   {{"--seconds", "S", "For how long to repeat the call, keeping the best (default 1)",
                     [&](Text text) { s.bench.seconds = ParseAmount(text); }},
                    {"--mhz", "N", "The clock of a Cortex-M0, M3 or M4, to give its estimated cycles as time",
                     take_clock},
                    JsonFlag(s)}),
      [&] {
        Present(s, Bench(JobOf(s.common), s.bench));
        return 0;
      }};
}

int RunTune(const Settings& s) {
  const Job job = JobOf(s.common);
  if (s.output.empty()) Fail(Fault::kUsage, "name the tuning file to write with -o");
  if (job.compile.passes.level < 2 || std::ranges::count(job.compile.passes.disabled, "schedule"))
    Fail(Fault::kUsage, "there is nothing to tune without the pass 'schedule'");
  CheckOutput(s, s.output);
  const Tuned tuned = Tune(job, s.tune);
  const std::string text = PrintTuning(tuned.tuning);
  ReplaceFiles({{s.output, text}});
  Present(s, tuned);
  if (!s.json) std::cout << Printable(Cat("wrote ", s.output.string(), ", for compile --tuning")) << "\n";
  return 0;
}

Subcommand TuneCommand(Settings& s) {
  return {
      "tune",
      "Measure candidate schedules, for compile --tuning",
      {"onnxcc tune kws.onnx -o kws.tuning",
       "onnxcc tune kws.onnx --target cortex-m4 --candidates 12 -o kws.tuning"},
      // It builds many programs, and a board at a port runs only the one that it was given.
      LocallyRunningFlags(
          s.common, {{"-o,--output", "FILE", "The tuning file to write", [&](Text text) { s.output = text; }},
                     {"--candidates", "N", "How many schedules to try for each kernel (default 6)",
                      [&](Text text) { s.tune.candidates = ParseCount(text, 1); }},
                     {"--seconds", "S", "For how long to time each build (default 0.5)",
                      [&](Text text) { s.tune.seconds = ParseAmount(text); }},
                     JsonFlag(s)}),
      [&] { return RunTune(s); }};
}

Subcommand RunCommand(Settings& s) {
  return {"run",
          "Compile, build, run, and print the outputs",
          {"onnxcc run kws.onnx --data mfcc.npy"},
          RunningFlags(s.common, {{"--seed", "N", "Seeds the generator of random operators (default 0)",
                                   [&](Text text) { s.run_seed = ParseCount(text); }},
                                  JsonFlag(s)}),
          [&] {
            Present(s, RunOnData(JobOf(s.common), s.run_seed));
            return 0;
          }};
}

int RunHarness(const Settings& s) {
  const Job job = JobOf(s.common);
  if (s.output.empty()) Fail(Fault::kUsage, "name the folder to write with -o");
  const ModelLoader loader(job);
  Imported imported = ReadWorkload(loader).imported;
  const auto sources = FirmwareFiles(imported.model, WithSelfTests(loader, imported).compile);
  std::vector<NewFile> files;
  for (const auto& [name, text] : sources) files.push_back({s.output / name, text});
  ReplaceFiles(files);
  ShowProgress("");
  PrintNotes(imported.notes);
  std::cout << Printable(Cat("wrote ", s.output.string(),
                             "; add its sources to your firmware, as onnxcc_serial.h says"))
            << "\n";
  return 0;
}

Subcommand HarnessCommand(Settings& s) {
  return {"harness",
          "Write the firmware with which verify, run and bench use your board",
          {"onnxcc harness kws.onnx --target cortex-m4 -o firmware/onnxcc",
           "onnxcc verify kws.onnx --target cortex-m4 --port /dev/ttyACM0"},
          CompilingFlags(s.common,
                         {{"-o,--output", "DIR", "The folder to write", [&](Text text) { s.output = text; }},
                          {"--data", "PATH...", "The data that verify will get, if it decides shapes",
                           [&](Text text) { s.common.data.emplace_back(text); }, true}}),
          [&] { return RunHarness(s); }};
}

Subcommand OpsCommand(Settings& s) {
  return {"ops",
          "List the operators, opsets and types supported",
          {"onnxcc ops"},
          {Switch("--markdown", "Print Markdown", s.markdown)},
          [&] {
            (s.markdown ? PrintOperatorsAsMarkdown : PrintOperators)(std::cout);
            return 0;
          }};
}

}  // namespace

int RunCommandLine(const Strings& arguments) {
  const ExitStatus status = CatchFailures([&] {
    Settings s;
    const std::vector subcommands{CompileCommand(s), VerifyCommand(s), InspectCommand(s), BenchCommand(s),
                                  TuneCommand(s),    RunCommand(s),    HarnessCommand(s), OpsCommand(s)};
    const Subcommand* chosen = Parse(subcommands, arguments);
    const int code = chosen != nullptr ? chosen->run() : 0;
    if (!std::cout.flush()) Fail(Fault::kInvalid, "cannot write to standard output");
    return code;
  });
  PrintError(status.message);
  return status.code;
}

}  // namespace onnxcc
