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

void CheckPools(const std::vector<Pool>& pools) {
  for (const Pool& pool : pools) {
    if (std::ranges::count(pools, pool.name, &Pool::name) > 1)
      Fail(Fault::kUsage, "two pools are named '", pool.name, "'");
  }
}

struct Programs {
  Programs(const ModelPlan& plan, const Target& target)
      : run(Lower(plan.run, target)), preparation(Lower(plan.preparation, target)) {}

  FlashUse Flash(const Target& target) const {
    return {WeightBytes(run) + WeightBytes(preparation),
            EstimateCodeBytes(run, target) + EstimateCodeBytes(preparation, target)};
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

}  // namespace

Compiled Compile(Model model, const CompileOptions& options) {
  if (options.tuning) return CompileTuned(std::move(model), options);
  if (options.name.empty() || options.name.find_first_of("\"\\\n") != std::string::npos ||
      options.name.find("??") != std::string::npos) {
    Fail(Fault::kUsage, "'", options.name, "' cannot stand in an #include line; choose another name with -o");
  }
  const Target& target = FindTarget(options.target);
  CheckPools(options.pools);
  if (target.separate_flash && options.weights_in_file)
    Fail(Fault::kUsage, "--weights file does not go with ", target.name,
         ", which could read them only from RAM");
  CheckAddressSpace(model, options.precision, target);
  Work work = WorkOf(model);
  Model body = std::exchange(model, model.WithoutBody());
  body.graph = WithRowsFirst(body.graph, body.inputs);
  Graph graph = WithReplaceableParameters(std::exchange(body, {}));
  const PassRunner& runner = options.passes;
  Strings notes;
  graph = Optimize(std::move(graph), target, options.precision, runner, notes);
  if (options.require_integer) RequireInteger(graph);
  const ModelPlan plan = PlanModel(std::move(graph), target, PlanOptionsFor(options, model, target), runner);
  if (plan.over_budget && !options.report_over_budget) Fail(Fault::kOverBudget, *plan.over_budget);
  std::optional<Programs> programs;
  runner.Timed("lower", [&] { programs.emplace(plan, target); });
  Program& program = programs->run;
  Program& preparation = programs->preparation;
  runner.Print("lower", [&] { return PrintProgram(program); });
  if (runner.verify) {
    VerifyProgram(preparation);
    VerifyProgram(program);
  }
  CheckAddressSpace(program, target);
  CheckAddressSpace(preparation, target);
  Compiled compiled;
  Unit unit{options.name,
            Identifier(options.name),
            model,
            program,
            target,
            options.io_in_arena,
            model.replaceable.empty() ? nullptr : &preparation,
            options.weights_in_file ? &compiled.weights : nullptr,
            options.self_tests,
            options.threads};
  unit.signature = DescribeSignature(unit);
  runner.Timed("emit", [&] {
    if (options.weights_in_file) compiled.weights = LayOutWeights({&program, &preparation});
    compiled.source = EmitSource(unit);
    compiled.header = EmitHeader(unit);
    compiled.report = MakeReport(unit, std::move(work), EstimateCycles(plan.run.steps));
  });
  compiled.report.pools = options.pools;
  compiled.report.estimated_code_bytes = programs->Flash(target).code;
  compiled.report.estimated_stack_bytes =
      std::max(EstimateStackBytes(program, target), EstimateStackBytes(preparation, target));
  compiled.over_budget = plan.over_budget;
  AddNew(compiled.report.notes, notes);
  if (std::ranges::count(kStandardHeaders, options.name)) {
    compiled.report.notes.push_back(Cat(
        options.name,
        ".h hides the C library's header if its folder is on the include path; choose another name with -o"));
  }
  compiled.files = model.outside.files;
  if (options.package) compiled.package = EmitPackage(unit);
  if (options.rust) {
    compiled.files[options.name + ".rs"] =
        EmitRust(unit, compiled.report.state_bytes.value_or(0), compiled.report.prepared_bytes.value_or(0));
  }
  if (options.target == "host" && target.name != "generic") compiled.report.c_flags = "-march=native";
  return compiled;
}

}  // namespace onnxcc
