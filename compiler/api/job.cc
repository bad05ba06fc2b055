#include "api/job.h"

#include <absl/strings/ascii.h>

#include <cmath>
#include <iostream>

#include "api/outside.h"
#include "api/values.h"
#include "driver/pipeline.h"
#include "emit/names.h"
#include "import/blockers.h"
#include "plan/tuning.h"
#include "support/error.h"
#include "support/files.h"
#include "target/target.h"

namespace onnxcc {
namespace {

constexpr int kMostThreads = 256;

void AddDimension(const std::string& name, const std::variant<int64_t, api::Bounds>& size,
                  ImportOptions& import) {
  const auto* bounds = std::get_if<api::Bounds>(&size);
  if (!bounds) {
    import.dims[name] = InRange(std::get<int64_t>(size), 0, kIndexLimit);
    return;
  }
  import.dim_bounds[name] = InRange(bounds->max, 1, kIndexLimit);
  if (bounds->min != api::Bounds().min) import.dim_floors[name] = InRange(bounds->min, 0, kIndexLimit);
}

Limits LimitsOf(const api::Capacities& capacities) {
  Limits limits;
  const auto take = [](const std::optional<int64_t>& given, auto& limit) {
    if (given) limit = InRange(*given, 1, kIndexLimit);
  };
  take(capacities.sequence, limits.sequence);
  take(capacities.string, limits.string);
  take(capacities.trips, limits.trips);
  take(capacities.loop, limits.loop);
  take(capacities.dimension, limits.dimension);
  return limits;
}

ImportOptions ImportOptionsOf(const api::Options& options) {
  ImportOptions import{.shapes = options.shapes,
                       .constants = options.constants,
                       .outputs = options.outputs,
                       .gradient_of = options.gradient_of,
                       .variables = options.gradient_by,
                       .replaceable = options.replaceable,
                       .last = options.last};
  for (const auto& dim : options.dims)
    InContext("--dim", [&] { AddDimension(dim.first, dim.second, import); });
  for (const auto& [name, dims] : options.shapes) {
    for (const int64_t dim : dims) InContext("--shape", [&] { InRange(dim, 0, kIndexLimit); });
  }
  InContext("--capacity", [&] { import.limits = LimitsOf(options.capacities); });
  import.limits.spares_ram = options.optimize == api::Goal::kRam || options.max_ram || !options.pools.empty();
  for (const auto& [input, output] : options.states) import.states.emplace_back(input, output);
  for (const api::CustomOperator& custom : options.custom_operators)
    InContext("--custom-op", [&] { AddCustomOperator(custom, import); });
  for (const api::Backend& backend : options.backends)
    InContext("--backend", [&] { AddBackend(backend, import); });
  return import;
}

void CheckTarget(const std::string& name) {
  const std::map<std::string, std::string> relatives = {{"cortex-m0plus", "cortex-m0"},
                                                        {"cortex-m85", "cortex-m55"}};
  if (relatives.contains(name)) Fail(Fault::kUsage, "for a ", name, " the target is ", relatives.at(name));
  ParseChoice(name, TargetNames());
}

void AddPool(const api::Pool& pool, std::vector<Pool>& pools) {
  if (Identifier(pool.name) != pool.name)
    Fail(Fault::kUsage, "the pool name '", pool.name, "' cannot be part of a C name");
  const double time = pool.access_time.value_or(pools.empty() ? 1 : pools.back().access_time);
  if (!std::isfinite(time) || time < 0) Fail(Fault::kUsage, "'", time, "' is not a number from 0 up");
  pools.push_back({absl::AsciiStrToLower(pool.name), InRange(pool.bytes, 0, kMostBytes), time});
}

Tuning ReadTuning(const std::filesystem::path& file) {
  const std::string text = ReadFile(file);
  return InContext(file.string(), [&] { return ParseTuning(text); });
}

PassRunner RunnerOf(const api::Passes& passes) {
  InContext("-O", [&] { InRange(passes.level, 0, 2); });
  for (const std::string& pass : passes.disabled)
    InContext("--disable-pass", [&] { ParseChoice(pass, PassNames()); });
  for (const std::string& step : passes.print_after)
    InContext("--print-after", [&] { ParseChoice(step, PrintableSteps()); });
  return {.level = static_cast<int>(passes.level),
          .disabled = passes.disabled,
          .print_after = passes.print_after,
          .time = passes.time,
          .verify = passes.verify,
          .log = &std::cerr};
}

DType DTypeOf(api::FloatType type) {
  if (type == api::FloatType::kF32) return DType::kF32;
  return type == api::FloatType::kF16 ? DType::kF16 : DType::kBF16;
}

Goal GoalOf(api::Goal goal) {
  if (goal == api::Goal::kSpeed) return Goal::kSpeed;
  return goal == api::Goal::kSize ? Goal::kSize : Goal::kRam;
}

// Sets what `input` gives, so that several options for one input add up.
void AddToForm(const api::Input& input, InputForm& form) {
  constexpr std::array kTypes = {DType::kU8, DType::kI8, DType::kU16, DType::kI16, DType::kF32};
  if (input.type) form.type = kTypes[static_cast<size_t>(*input.type)];
  if (input.layout) form.channels_last = input.layout == api::Input::Layout::kNhwc;
  if (!input.mean.empty()) form.mean = input.mean;
  if (!input.std.empty()) form.deviation = input.std;
  if (input.rows) form.rows = InRange(*input.rows, 1, kIndexLimit);
  for (const double mean : input.mean) {
    if (!std::isfinite(static_cast<float>(mean)))
      Fail(Fault::kUsage, "the mean ", mean, " is not a finite number");
  }
  for (const double deviation : input.std) {
    if (!std::isnormal(static_cast<float>(deviation)))
      Fail(Fault::kUsage, "the input cannot be divided by ", deviation);
  }
}

Derivation DerivationOf(const api::Options& options) {
  Derivation derivation{.calibration = options.calibration};
  for (const api::Input& input : options.inputs) {
    auto form = std::ranges::find(derivation.inputs, input.name, &InputForm::name);
    if (form == derivation.inputs.end()) form = derivation.inputs.insert(form, {input.name});
    InContext("--input", [&] { AddToForm(input, *form); });
  }
  if (options.quantize && options.calibration.empty())
    Fail(Fault::kUsage, "--quantize needs sample inputs; give them with --calibration");
  if (!options.quantize && !options.calibration.empty())
    Fail(Fault::kUsage, "--calibration goes with --quantize");
  if (options.quantize) derivation.quantizer = {static_cast<Scheme>(*options.quantize), options.keep_f32};
  for (const api::Stream& stream : options.streams) {
    const int64_t hop = InContext("--stream", [&] { return InRange(stream.hop, 1, kIndexLimit); });
    std::erase_if(derivation.streams, [&](const Stream& earlier) { return earlier.input == stream.input; });
    derivation.streams.push_back({stream.input, stream.axis, hop});
  }
  return derivation;
}

Precision PrecisionOf(const api::Options& options) {
  Precision precision{DTypeOf(options.weight_type), DTypeOf(options.activation_type)};
  if (precision.Coarsest() && options.quantize)
    Fail(Fault::kUsage, "--quantize does not go with --weight-type or --activation-type");
  if (!precision.Coarsest() && !options.quantize && !options.keep_f32.empty())
    Fail(Fault::kUsage, "--keep-f32 goes with --weight-type, --activation-type or --quantize");
  if (!options.quantize) precision.exempt = options.keep_f32;
  return precision;
}

CompileOptions CompileOptionsOf(const api::Options& options) {
  CompileOptions compile{.name = options.name,
                         .target = options.target,
                         .goal = GoalOf(options.optimize),
                         .io_in_arena = options.io_in_arena,
                         .weights_in_file = options.weights_in_file,
                         .precision = PrecisionOf(options),
                         .require_integer = options.require_integer,
                         .max_ram = options.max_ram,
                         .max_flash = options.max_flash,
                         .passes = RunnerOf(options.passes)};
  InContext("--target", [&] { CheckTarget(options.target); });
  InContext("--max-ram", [&] { InRange(options.max_ram.value_or(0), 0, kMostBytes); });
  InContext("--max-flash", [&] { InRange(options.max_flash.value_or(0), 0, kMostBytes); });
  for (const api::Pool& pool : options.pools) InContext("--pool", [&] { AddPool(pool, compile.pools); });
  InContext("--threads",
            [&] { compile.threads = static_cast<int>(InRange(options.threads, 1, kMostThreads)); });
  if (options.tuning)
    InContext("--tuning", [&] { compile.tuning = std::make_shared<Tuning>(ReadTuning(*options.tuning)); });
  return compile;
}

}  // namespace

Job MakeJob(const std::filesystem::path& model, const api::Options& options) {
  return {.model = model,
          .import = ImportOptionsOf(options),
          .derivation = DerivationOf(options),
          .compile = CompileOptionsOf(options),
          .self_test_data = options.self_test_data};
}

Strings TargetNames() {
  Strings names{"host"};
  for (const Target& target : AllTargets()) names.emplace_back(target.name);
  return names;
}

}  // namespace onnxcc
