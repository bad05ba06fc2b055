#include "api/flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "api/job.h"
#include "api/values.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using Text = const std::string&;
using Take = std::function<void(Text)>;

Take AppendList(Strings& list) {
  return [&list](Text text) { std::ranges::copy(ParseList(text), std::back_inserter(list)); };
}

Take SetFloatType(api::FloatType& type) {
  return [&type](Text text) {
    using enum api::FloatType;
    type = ParseNamed<api::FloatType>(text, {{"f32", kF32}, {"f16", kF16}, {"bf16", kBF16}});
  };
}

// NAME=SIZE or NAME=SIZE:TIME.
api::Pool ParsePool(Text text) {
  const auto [name, value] = ParseAssignment(text);
  const std::pair<std::string, std::string> parts = absl::StrSplit(value, absl::MaxSplits(':', 1));
  api::Pool pool{name, ParseBytes(parts.first)};
  if (value != parts.first) pool.access_time = ParseAmount(parts.second);
  return pool;
}

// SYM=N, SYM<=N or M<=SYM<=N.
void TakeDimension(Text text, api::Options& options) {
  auto [name, value] = ParseAssignment(text);
  if (!name.ends_with('<')) {
    options.dims[name] = ParseInteger(value);
    return;
  }
  name.pop_back();
  api::Bounds bounds{.max = ParseInteger(value)};
  if (const size_t sign = name.find("<="); sign != std::string::npos) {
    bounds.min = ParseInteger(name.substr(0, sign));
    name.erase(0, sign + 2);
  }
  options.dims[name] = bounds;
}

void TakeShape(Text text, api::Options& options) {
  const auto [name, value] = ParseAssignment(text);
  std::vector<int64_t>& dims = options.shapes[name] = {};
  if (value.empty()) return;  // A scalar.
  for (Text dim : Strings(absl::StrSplit(value, absl::ByAnyChar("x,")))) dims.push_back(ParseInteger(dim));
}

void TakeCapacity(Text text, api::Capacities& capacities) {
  const auto [kind, value] = ParseAssignment(text);
  auto* const field = ParseNamed<std::optional<int64_t>*>(kind, {{"sequence", &capacities.sequence},
                                                                 {"string", &capacities.string},
                                                                 {"trips", &capacities.trips},
                                                                 {"loop", &capacities.loop},
                                                                 {"dimension", &capacities.dimension}});
  *field = ParseInteger(value);
}

// Reads the KEY=VALUE words that follow the first.
void ReadSettings(const Strings& words, const std::vector<std::pair<std::string, Take>>& readers) {
  for (size_t k = 1; k < words.size(); ++k) {
    const auto [key, value] = ParseAssignment(words[k]);
    ParseNamed(key, readers)(value);
  }
}

api::CustomOperator ParseCustomOperator(const Strings& words) {
  api::CustomOperator custom{.name = words[0]};
  ReadSettings(words, {{"call", [&](Text text) { custom.function = text; }},
                       {"like", [&](Text text) { custom.like = ParseCount(text); }},
                       {"scratch", [&](Text text) { custom.scratch_bytes = ParseBytes(text); }}});
  return custom;
}

api::Backend ParseCblasBackend(const Strings& words) {
  api::CblasBackend cblas;
  ReadSettings(words, {{"header", [&](Text text) { cblas.header = text; }},
                       {"min-macs", [&](Text text) { cblas.min_macs = ParseCount(text); }}});
  return cblas;
}

api::Backend ParseOnnxBackend(const Strings& words) {
  api::OnnxBackend onnx;
  const auto take_layout = [&](Text text) {
    onnx.channels_last = ParseNamed<bool>(text, {{"nchw", false}, {"nhwc", true}});
  };
  ReadSettings(words, {{"match", [&](Text text) { onnx.matches.push_back(absl::StrSplit(text, '+')); }},
                       {"name", [&](Text text) { onnx.name = text; }},
                       {"layout", take_layout},
                       {"scratch", [&](Text text) { onnx.scratch_bytes = ParseBytes(text); }}});
  return onnx;
}

api::Backend ParseBackend(const Strings& words) {
  using Parser = api::Backend (*)(const Strings&);
  return ParseNamed<Parser>(words[0], {{"cblas", ParseCblasBackend}, {"onnx", ParseOnnxBackend}})(words);
}

// Numbers between slashes, since commas separate the settings.
std::vector<double> ParseNumbers(Text text) {
  std::vector<double> numbers;
  for (Text word : Strings(absl::StrSplit(text, '/'))) {
    if (!absl::SimpleAtod(word, &numbers.emplace_back())) Fail(Fault::kUsage, "'", word, "' is not a number");
  }
  return numbers;
}

api::Input ParseInput(const Strings& words) {
  api::Input input{.name = words[0]};
  const auto take_type = [&](Text text) {
    using enum api::Input::Type;
    input.type = ParseNamed<api::Input::Type>(
        text, {{"u8", kU8}, {"i8", kI8}, {"u16", kU16}, {"i16", kI16}, {"f32", kF32}});
  };
  const auto take_layout = [&](Text text) {
    using enum api::Input::Layout;
    input.layout = ParseNamed<api::Input::Layout>(text, {{"nchw", kNchw}, {"nhwc", kNhwc}});
  };
  ReadSettings(words, {{"type", take_type},
                       {"layout", take_layout},
                       {"mean", [&](Text text) { input.mean = ParseNumbers(text); }},
                       {"std", [&](Text text) { input.std = ParseNumbers(text); }},
                       {"rows", [&](Text text) { input.rows = ParseInteger(text); }}});
  return input;
}

// INPUT:AXIS=HOP, where the name may hold a colon too.
api::Stream ParseStream(Text text) {
  const auto [place, hop] = ParseAssignment(text);
  const size_t colon = place.rfind(':');
  if (colon == std::string::npos) Fail(Fault::kUsage, "'", text, "' is not INPUT:AXIS=HOP");
  return {place.substr(0, colon), ParseInteger(place.substr(colon + 1)), ParseInteger(hop)};
}

Flags FirmwareFlags(api::Options& options) {
  return {
      {"--quantize", "int8|int16|int4",
       "Quantise a float model: 8 bits throughout, 16-bit activations, or 4-bit weights",
       [&](Text text) {
         using enum api::Quantization;
         options.quantize =
             ParseNamed<api::Quantization>(text, {{"int8", kInt8}, {"int16", kInt16}, {"int4", kInt4}});
       }},
      {"--calibration", "DATA", "Sample inputs for --quantize, as for --data",
       [&](Text text) { options.calibration.emplace_back(text); }},
      Switch("--require-integer", "Fail if anything runs in floating point, but the conversion of a port",
             options.require_integer),
      {"--input", "NAME[,KEY=VALUE...]",
       "The form in which the caller passes an input:\ntype=u8, layout=nhwc, mean=A/B/C, std=A/B/C, rows=N",
       [&](Text text) { options.inputs.push_back(ParseInput(ParseList(text))); }},
      {"--stream", "INPUT:AXIS=HOP", "Take only the HOP new frames of a sliding window in each call",
       [&](Text text) { options.streams.push_back(ParseStream(text)); }},
  };
}

Flags ModelFlags(api::Options& options) {
  return {
      {"--dim", "SYM=N", "Fix a named dimension; 'SYM<=N' leaves it to run time under a bound",
       [&](Text text) { TakeDimension(text, options); }},
      {"--shape", "INPUT=1x3x96x96", "Fix an input's shape", [&](Text text) { TakeShape(text, options); }},
      {"--const", "INPUT=FILE|VALUE", "Make an input a constant: a .pb or .npy file, or numbers",
       [&](Text text) {
         const auto [name, value] = ParseAssignment(text);
         options.constants[name] = value;
       }},
      {"--outputs", "A,B", "Keep only these tensors, intermediate ones too", AppendList(options.outputs)},
      {"--grad", "OUTPUT", "Append the gradients of this scalar tensor to the outputs",
       [&](Text text) { options.gradient_of = text; }},
      {"--wrt", "A,B", "The inputs or initializers that --grad differentiates by",
       AppendList(options.gradient_by)},
      {"--state", "IN=OUT", "Feed an output back to an input between calls; a * in both pairs many",
       [&](Text text) {
         const auto [input, output] = ParseAssignment(text);
         options.states.push_back({input, output});
       }},
      {"--last", "OUTPUT:AXIS", "Give, and compute, only the last position along that axis",
       [&](Text text) {
         const size_t colon = text.rfind(':');
         if (colon == std::string::npos) Fail(Fault::kUsage, "'", text, "' is not OUTPUT:AXIS");
         options.last[text.substr(0, colon)] = ParseInteger(text.substr(colon + 1));
       }},
      {"--replaceable", "A,B", "Initializers that the application passes to NAME_prepare",
       AppendList(options.replaceable)},
      {"--capacity", "KIND=N", "Bound what the model leaves open: sequence, string, trips, dimension or loop",
       [&](Text text) { TakeCapacity(text, options.capacities); }},
  };
}

Flags CodeFlags(api::Options& options) {
  return {
      {"--target", "T", Cat("What to tune for (default host):\n", Join(TargetNames())),
       [&](Text text) { options.target = text; }},
      {"--optimize", "speed|size|ram", "What to favour (default speed)",
       [&](Text text) {
         using enum api::Goal;
         options.optimize = ParseNamed<api::Goal>(text, {{"speed", kSpeed}, {"size", kSize}, {"ram", kRam}});
       }},
      {"--max-ram", "64K", "Take the fastest plan whose arena fits, or fail; the stack is not counted",
       [&](Text text) { options.max_ram = ParseBytes(text); }},
      {"--max-flash", "256K", "Likewise for the weights plus an estimate of the code",
       [&](Text text) { options.max_flash = ParseBytes(text); }},
      {"--pool", "NAME=SIZE[:TIME]",
       "A memory that gets an arena of its own, and how long an access takes;\nthe busiest buffers go to the "
       "fastest",
       [&](Text text) { options.pools.push_back(ParsePool(text)); }},
      {"--threads", "N", "Split large kernels among N threads, of OpenMP or of the application",
       [&](Text text) { options.threads = ParseInteger(text); }},
      {"--tuning", "FILE", "Use the schedules that onnxcc tune measured",
       [&](Text text) { options.tuning = text; }},
      {"--io", "pointers|arena", "Where inputs and outputs lie (default pointers)",
       [&](Text text) {
         options.io_in_arena = ParseNamed<bool>(text, {{"pointers", false}, {"arena", true}});
       }},
      {"--weights", "inline|file", "In NAME.c (default), or in NAME.weights, whose address the caller passes",
       [&](Text text) {
         options.weights_in_file = ParseNamed<bool>(text, {{"inline", false}, {"file", true}});
       }},
      {"--weight-type", "f16|bf16", "Store float weights in 16 bits; sums stay in 32",
       SetFloatType(options.weight_type)},
      {"--activation-type", "f16|bf16", "Store the float tensors between kernels in 16 bits",
       SetFloatType(options.activation_type)},
      {"--keep-f32", "A,B", "Nodes, operators or initializers that those two and --quantize leave alone",
       AppendList(options.keep_f32)},
      {"--selftest", "DATA", "Add NAME_selftest, which checks this golden data on the board",
       [&](Text text) { options.self_test_data.emplace_back(text); }},
  };
}

Flags OutsideFlags(api::Options& options) {
  return {
      {"--custom-op", "OP[,KEY=VALUE...]",
       "Call your C function for an operator or a node:\ncall=FUNCTION, like=INPUT, scratch=BYTES",
       [&](Text text) { options.custom_operators.push_back(ParseCustomOperator(ParseList(text))); }},
      {"--backend", "KIND[,KEY=VALUE...]",
       "cblas: matrix products; header=FILE, min-macs=N\n"
       "onnx: regions as .onnx files; match=OP+OP, name=NAME, layout=nhwc, scratch=BYTES",
       [&](Text text) { options.backends.push_back(ParseBackend(ParseList(text))); }},
  };
}

Flags PassFlags(api::Passes& passes) {
  return {
      {"-O", "0|1|2", "0: only what correctness needs; 1: also simplify and fuse; 2: all (default)",
       [&](Text text) { passes.level = ParseInteger(text); }},
      {"--disable-pass", "PASS", "Skip a pass", AppendList(passes.disabled)},
      {"--print-after", "PASS", "Print the model after a pass, or after import, plan or lower",
       AppendList(passes.print_after)},
      Switch("--time-passes", "Print the time that each pass takes", passes.time),
      Switch("--verify-passes", "Check the graph after each pass, and the loops", passes.verify),
  };
}

}  // namespace

Flags OptionFlags(api::Options& options) {
  Flags flags;
  AddGroup(flags, "The model", ModelFlags(options));
  AddGroup(flags, "Integers and sensors", FirmwareFlags(options));
  AddGroup(flags, "The generated code", CodeFlags(options));
  AddGroup(flags, "Outside code", OutsideFlags(options));
  AddGroup(flags, "The passes", PassFlags(options.passes));
  return flags;
}

}  // namespace onnxcc
