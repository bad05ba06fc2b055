#include "cli/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "cli/outside_options.h"
#include "cli/values.h"
#include "driver/pipeline.h"
#include "emit/names.h"
#include "plan/tuning.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "target/target.h"

namespace onnxcc {
namespace {

using Text = const std::string&;

constexpr int kMostThreads = 256;

Strings TargetNames() {
  Strings names{"host"};
  for (const Target& target : AllTargets()) names.emplace_back(target.name);
  return names;
}

std::string OneOf(Text text, const Strings& choices) { return choices[ParseChoice(text, choices)]; }

std::string ParseTarget(Text text) {
  const std::map<std::string, std::string> relatives = {{"cortex-m0plus", "cortex-m0"},
                                                        {"cortex-m7", "cortex-m4"},
                                                        {"cortex-m33", "cortex-m4"},
                                                        {"cortex-m85", "cortex-m55"}};
  if (relatives.contains(text)) Fail(Fault::kUsage, "for a ", text, " the target is ", relatives.at(text));
  return OneOf(text, TargetNames());
}

DType ParseFloatType(Text text) { return DTypeFromName(OneOf(text, {"f16", "bf16", "f32"})).value(); }

// NAME=SIZE or NAME=SIZE:TIME. Without a time, a pool is as fast as the one before it.
void TakePool(Text text, std::vector<Pool>& pools) {
  const auto [name, value] = ParseAssignment(text);
  if (Identifier(name) != name) Fail(Fault::kUsage, "the pool name '", name, "' cannot be part of a C name");
  const std::pair<std::string, std::string> parts = absl::StrSplit(value, absl::MaxSplits(':', 1));
  const double before = pools.empty() ? 1 : pools.back().access_time;
  pools.push_back({absl::AsciiStrToLower(name), ParseBytes(parts.first),
                   value == parts.first ? before : ParseAmount(parts.second)});
}

void TakeDimension(Text text, ImportOptions& options) {
  auto [name, value] = ParseAssignment(text);
  const bool bounded = name.ends_with('<');
  if (bounded) name.pop_back();
  if (const size_t sign = name.find("<="); bounded && sign != std::string::npos) {
    const int64_t floor = ParseCount(name.substr(0, sign), 0, kIndexLimit);
    name.erase(0, sign + 2);
    options.dim_floors[name] = floor;
  }
  (bounded ? options.dims : options.dim_bounds).erase(name);
  (bounded ? options.dim_bounds : options.dims)[name] = ParseCount(value, bounded ? 1 : 0, kIndexLimit);
}

void TakeShape(Text text, ImportOptions& options) {
  const auto [name, value] = ParseAssignment(text);
  Ints& dims = options.shapes[name] = {};
  if (value.empty()) return;  // A scalar.
  for (Text dim : Strings(absl::StrSplit(value, absl::ByAnyChar("x,")))) {
    dims.push_back(ParseCount(dim, 0, kIndexLimit));
  }
}

void TakeConstant(Text text, ImportOptions& options) {
  const auto [name, value] = ParseAssignment(text);
  options.constants[name] = value;
}

void TakeCapacity(Text text, Limits& limits) {
  const auto [kind, value] = ParseAssignment(text);
  const std::array fields{&limits.sequence, &limits.string, &limits.trips, &limits.loop};
  const size_t choice = ParseChoice(kind, {"sequence", "string", "trips", "loop", "dimension"});
  (choice < fields.size() ? *fields[choice] : limits.dimension.emplace()) = ParseCount(value, 1, kIndexLimit);
}

void TakePasses(Text text, Strings& passes, Strings choices = {}) {
  AddNew(choices, PassNames());
  for (Text pass : ParseList(text)) passes.push_back(OneOf(pass, choices));
}

Tuning ReadTuning(Text file) {
  const std::string text = ReadFile(file);
  try {
    return ParseTuning(text);
  } catch (const Error& error) {
    Invalid(file, ": ", error.what());
  }
}

Flags ModelFlags(ImportOptions& options) {
  return {
      {"--dim", "SYM=N", "Fix a named dimension; 'SYM<=N' leaves it to run time under a bound",
       [&](Text text) { TakeDimension(text, options); }},
      {"--shape", "INPUT=1x3x96x96", "Fix an input's shape", [&](Text text) { TakeShape(text, options); }},
      {"--const", "INPUT=FILE|VALUE", "Make an input a constant: a .pb or .npy file, or numbers",
       [&](Text text) { TakeConstant(text, options); }},
      {"--outputs", "A,B", "Keep only these tensors, intermediate ones too",
       [&](Text text) { std::ranges::copy(ParseList(text), std::back_inserter(options.outputs)); }},
      {"--grad", "OUTPUT", "Append the gradients of this scalar tensor to the outputs",
       [&](Text text) { options.gradient_of = text; }},
      {"--wrt", "A,B", "The inputs or initializers that --grad differentiates by",
       [&](Text text) { std::ranges::copy(ParseList(text), std::back_inserter(options.variables)); }},
      {"--state", "IN=OUT", "Feed an output back to an input between calls",
       [&](Text text) { options.states.push_back(ParseAssignment(text)); }},
      {"--replaceable", "A,B", "Initializers that the application passes to NAME_prepare",
       [&](Text text) { std::ranges::copy(ParseList(text), std::back_inserter(options.replaceable)); }},
      {"--capacity", "KIND=N", "Bound what the model leaves open: sequence, string, trips, dimension or loop",
       [&](Text text) { TakeCapacity(text, options.limits); }},
  };
}

Flags CodeFlags(CompileOptions& options) {
  return {
      {"--target", "T", Cat("What to tune for (default host):\n", Join(TargetNames())),
       [&](Text text) { options.target = ParseTarget(text); }},
      {"--optimize", "speed|size|ram", "What to favour (default speed)",
       [&](Text text) {
         options.goal = static_cast<Goal>(ParseChoice(text, {"speed", "size", "ram"}));
       }},
      {"--max-ram", "64K", "Take the fastest plan whose arena fits, or fail; the stack is not counted",
       [&](Text text) { options.max_ram = ParseBytes(text); }},
      {"--max-flash", "256K", "Likewise for the weights plus an estimate of the code",
       [&](Text text) { options.max_flash = ParseBytes(text); }},
      {"--pool", "NAME=SIZE[:TIME]",
       "A memory that gets an arena of its own, and how long an access takes;\nthe busiest buffers go to the "
       "fastest",
       [&](Text text) { TakePool(text, options.pools); }},
      {"--threads", "N", "Split large kernels among N threads, of OpenMP or of the application",
       [&](Text text) { options.threads = static_cast<int>(ParseCount(text, 1, kMostThreads)); }},
      {"--tuning", "FILE", "Use the schedules that onnxcc tune measured",
       [&](Text text) { options.tuning = std::make_shared<Tuning>(ReadTuning(text)); }},
      {"--io", "pointers|arena", "Where inputs and outputs lie (default pointers)",
       [&](Text text) {
         options.io_in_arena = OneOf(text, {"pointers", "arena"}) == "arena";
       }},
      {"--weights", "inline|file", "In NAME.c (default), or in NAME.weights, whose address the caller passes",
       [&](Text text) {
         options.weights_in_file = OneOf(text, {"inline", "file"}) == "file";
       }},
      {"--weight-type", "f16|bf16", "Store float weights in 16 bits; sums stay in 32",
       [&](Text text) { options.precision.weights = ParseFloatType(text); }},
      {"--activation-type", "f16|bf16", "Store the float tensors between kernels in 16 bits",
       [&](Text text) { options.precision.activations = ParseFloatType(text); }},
      {"--keep-f32", "A,B", "Nodes, operators or initializers that those two leave alone",
       [&](Text text) { std::ranges::copy(ParseList(text), std::back_inserter(options.precision.exempt)); }},
  };
}

Flags PassFlags(CompileOptions& options) {
  options.passes.log = &std::cerr;
  return {
      {"-O", "0|1|2", "0: only what correctness needs; 1: also simplify and fuse; 2: all (default)",
       [&](Text text) { options.passes.level = static_cast<int>(ParseCount(text, 0, 2)); }},
      {"--disable-pass", "PASS", "Skip a pass",
       [&](Text text) { TakePasses(text, options.passes.disabled); }},
      {"--print-after", "PASS", "Print the graph after a pass",
       [&](Text text) {
         TakePasses(text, options.passes.print_after, {std::string(kImportStep), std::string(kPlanStep)});
       }},
      Switch("--time-passes", "Print the time that each pass takes", options.passes.time),
      Switch("--verify-passes", "Check the graph after each pass", options.passes.verify),
  };
}

Flags ToolFlags(Job& job) {
  return {
      {"--data", "PATH...",
       "A test_data_set_N folder, a folder of them, or .npy and .npz files\n"
       "(default: the data sets beside the model, or else seeded inputs)",
       [&](Text text) { job.data.emplace_back(text); }, true},
      {"--cc", "COMMAND", "The C compiler, with any flags", [&](Text text) { job.tools.cc = text; }},
      {"--run", "COMMAND", "What starts the program, such as an emulator",
       [&](Text text) { job.tools.run = text; }},
      {"--link", "WORDS", "The C files, objects or libraries that hold outside code",
       [&](Text text) { std::ranges::copy(SplitCommand(text), std::back_inserter(job.tools.link)); }},
      {"--keep", "DIR", "Build in this folder, and leave the files",
       [&](Text text) { job.tools.keep = text; }},
  };
}

void AddGroup(Flags& flags, const std::string& group, Flags more) {
  for (Flag& flag : more) flags.emplace_back(std::move(flag)).group = group;
}

}  // namespace

Flags CompilingFlags(Job& job, Flags own) {
  own.push_back({"MODEL", "FILE", "The .onnx file", [&](Text text) { job.model = text; }});
  AddGroup(own, "The model", ModelFlags(job.import));
  AddGroup(own, "The generated code", CodeFlags(job.compile));
  AddGroup(own, "The generated code",
           {{"--selftest", "DATA", "Add NAME_selftest, which checks this golden data on the board",
             [&](Text text) { job.self_test_data.emplace_back(text); }}});
  AddGroup(own, "Outside code", OutsideFlags(job.import));
  AddGroup(own, "The passes", PassFlags(job.compile));
  return own;
}

Flags RunningFlags(Job& job, Flags own) {
  AddGroup(own, "Building and running", ToolFlags(job));
  return CompilingFlags(job, std::move(own));
}

Flag Switch(std::string names, std::string help, bool& value) {
  return {std::move(names), "", std::move(help), [&value](Text text) { value = text != "false"; }};
}

}  // namespace onnxcc
