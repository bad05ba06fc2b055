#include "driver/compile.h"

#include <algorithm>

#include "driver/address_space.h"
#include "driver/code_size.h"
#include "driver/pipeline.h"
#include "emit/emit.h"
#include "emit/names.h"
#include "emit/package.h"
#include "emit/rust.h"
#include "lower/lower.h"
#include "lower/print.h"
#include "lower/verify.h"
#include "passes/input_form.h"
#include "passes/preparation.h"
#include "passes/require_integer.h"
#include "plan/cycles.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// A generated header with one of these names would be found in place of the standard one.
constexpr std::string_view kStandardHeaders[] = {
    "assert", "complex", "ctype",  "errno",  "features", "float",  "limits", "locale",  "math",
    "memory", "signal",  "stddef", "stdint", "stdio",    "stdlib", "string", "strings", "time"};

Compiled CompileTuned(Model model, CompileOptions options) {
  const std::shared_ptr<const Tuning> tuning = std::move(options.tuning);
  TunedChoice choice(*tuning, ScheduledTarget(FindTarget(options.target)).name);
  options.choose_tiling = std::ref(choice);
  Compiled compiled = Compile(std::move(model), options);
  std::ranges::copy(choice.Notes(), std::back_inserter(compiled.report.notes));
  return compiled;
}

void CheckCompileOptions(const CompileOptions& options, const Target& target) {
  const std::string& name = options.name;
  if (name.empty() || name.find_first_of("\"\\\n") != std::string::npos ||
      name.find("??") != std::string::npos)
    Fail(Fault::kUsage, "'", name, "' cannot stand in an #include line; choose another name with -o");
  if (target.separate_flash && options.weights_in_file)
    Fail(Fault::kUsage, "--weights file does not go with ", target.name,
         ", which could read them only from RAM");
  for (const Pool& pool : options.pools) {
    if (std::ranges::count(options.pools, pool.name, &Pool::name) > 1)
      Fail(Fault::kUsage, "two pools are named '", pool.name, "'");
  }
}

// NAME_run and NAME_prepare. The second is empty unless there are replaceable weights.
struct Programs {
  Programs(const ModelPlan& plan, const Target& target)
      : run(Lower(plan.run, target)), preparation(Lower(plan.preparation, target)) {}

  FlashUse Flash(const Target& target) const {
    return {WeightBytes(run) + WeightBytes(preparation),
            EstimateCodeBytes(run, target) + EstimateCodeBytes(preparation, target)};
  }

  int64_t StackBytes(const Target& target) const {
    return std::max(EstimateStackBytes(run, target), EstimateStackBytes(preparation, target));
  }

  Program run;
  Program preparation;
};

PlanOptions PlanOptionsFor(const CompileOptions& options, const Model& model, const Target& target) {
  return {.goal = options.goal,
          .max_ram = options.max_ram,
          .max_flash = options.max_flash,
          .pools = options.pools,
          .threads = options.threads,
          .io_in_arena = options.io_in_arena,
          .states = model.states,
          .keeps_narrow = options.precision.Coarsest().has_value(),
          .choose_tiling = options.choose_tiling,
          .measure_flash = [&target](const ModelPlan& plan) { return Programs(plan, target).Flash(target); }};
}

// Leaves `model` with only its signature, so that the passes can free each weight that they replace.
Graph TakeGraph(Model& model) {
  Model whole = std::exchange(model, model.WithoutBody());
  whole.graph = WithRowsFirst(whole.graph, whole.inputs);
  return WithReplaceableParameters(whole);
}

Programs LowerPlan(const ModelPlan& plan, const Target& target, const PassRunner& runner) {
  std::optional<Programs> programs;
  runner.Timed("lower", [&] { programs.emplace(plan, target); });
  runner.Print("lower", [&] { return PrintProgram(programs->run); });
  if (runner.verify) {
    VerifyProgram(programs->preparation);
    VerifyProgram(programs->run);
  }
  return *std::move(programs);
}

void CheckTargetCanRun(const Unit& unit) {
  if (unit.uses_doubles && !unit.target.has_doubles) {
    Unsupported(
        "the model computes with doubles, or needs them to round to a narrow float, and the doubles of ",
        unit.target.name, " have 32 bits");
  }
  CheckAddressSpace(unit.program, unit.target);
  if (unit.preparation) CheckAddressSpace(*unit.preparation, unit.target);
}

// Adds to the report what the options and the estimates say, which the Unit does not know.
void CompleteReport(const CompileOptions& options, const Target& target, const Programs& programs,
                    Report& report) {
  report.pools = options.pools;
  report.estimated_code_bytes = programs.Flash(target).code;
  report.estimated_stack_bytes = programs.StackBytes(target);
  if (options.target == "host" && target.name != "generic") report.c_flags = "-march=native";
  if (std::ranges::count(kStandardHeaders, options.name)) {
    report.notes.push_back(
        options.name +
        ".h hides the C library's header if its folder is on the include path; choose another name with -o");
  }
}

// The files that go beside the pair.
void EmitOtherFiles(const Unit& unit, const CompileOptions& options, Compiled& compiled) {
  compiled.files = unit.model.outside.files;
  if (options.package) compiled.package = EmitPackage(unit);
  if (options.rust) {
    const Report& report = compiled.report;
    compiled.files[options.name + ".rs"] =
        EmitRust(unit, report.state_bytes.value_or(0), report.prepared_bytes.value_or(0));
  }
}

}  // namespace

Compiled Compile(Model model, const CompileOptions& options) {
  if (options.tuning) return CompileTuned(std::move(model), options);
  const Target& target = FindTarget(options.target);
  const PassRunner& runner = options.passes;
  CheckCompileOptions(options, target);
  CheckAddressSpace(model, options.precision, target);
  Work work = WorkOf(model);

  Strings notes;
  Graph graph = Optimize(TakeGraph(model), target, options.precision, runner, notes);
  if (options.require_integer) RequireInteger(graph);
  const ModelPlan plan = PlanModel(std::move(graph), target, PlanOptionsFor(options, model, target), runner);
  if (plan.over_budget && !options.report_over_budget) Fail(Fault::kOverBudget, *plan.over_budget);
  Programs programs = LowerPlan(plan, target, runner);

  Compiled compiled{.over_budget = plan.over_budget};
  Unit unit{.file_name = options.name,
            .prefix = Identifier(options.name),
            .model = model,
            .program = programs.run,
            .target = target,
            .io_in_arena = options.io_in_arena,
            .preparation = model.replaceable.empty() ? nullptr : &programs.preparation,
            .weights_file = options.weights_in_file ? &compiled.weights : nullptr,
            .self_tests = options.self_tests,
            .threads = options.threads,
            .uses_doubles = UsesDoubles(programs.run) || UsesDoubles(programs.preparation)};
  CheckTargetCanRun(unit);
  unit.signature = DescribeSignature(unit);
  runner.Timed("emit", [&] {
    if (options.weights_in_file) compiled.weights = LayOutWeights({&programs.run, &programs.preparation});
    compiled.source = EmitSource(unit);
    compiled.header = EmitHeader(unit);
    compiled.report = MakeReport(unit, std::move(work), EstimateCycles(plan.run.steps));
  });
  AddNew(compiled.report.notes, notes);
  CompleteReport(options, target, programs, compiled.report);
  EmitOtherFiles(unit, options, compiled);
  return compiled;
}

}  // namespace onnxcc
