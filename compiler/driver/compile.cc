#include "driver/compile.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "driver/budget.h"
#include "driver/pipeline.h"
#include "emit/emit.h"
#include "emit/names.h"
#include "emit/signature.h"
#include "lower/lower.h"
#include "passes/fixed.h"
#include "passes/formula.h"
#include "passes/tuning.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

void ReportMemory(const Program& program, Report& report) {
  absl::flat_hash_map<Expr, int64_t> weights;
  std::vector<int64_t> change(program.steps.size() + 2);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.place == Buffer::kWeights) weights[buffer.pointer] = buffer.bytes;
    if (buffer.place == Buffer::kWeights) report.weight_bytes += buffer.bytes;
    if (buffer.place != Buffer::kArena || buffer.bytes == 0) continue;
    report.buffers.push_back(
        {buffer.name, buffer.offset, buffer.bytes, buffer.first_step, buffer.last_step, buffer.arena});
    change[buffer.first_step] += buffer.bytes;
    change[buffer.last_step + 1] -= buffer.bytes;
  }
  report.arenas = program.arenas;
  int64_t live = 0;
  for (size_t k = 0; k < report.kernels.size(); ++k)
    report.kernels[k].live_bytes = std::min(live += change[k], program.arena_bytes);
  ForEachStatement(program.body, [&](const Statement& statement) {
    if (statement.kind != Statement::kRun && statement.kind != Statement::kCall) return;
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (weights.contains(e)) report.kernels[statement.number].weight_bytes += weights.at(e);
    }
  });
}

// The size of a C struct that holds these buffers.
int64_t StructBytes(const Program& program, const std::vector<int>& members) {
  int64_t bytes = 0;
  int64_t alignment = 1;
  for (const int member : members) {
    const int64_t width = ByteSize(program.buffers[member].pointer.dtype(), 1);
    bytes = RoundUp(bytes, width) + program.buffers[member].bytes;
    alignment = std::max(alignment, width);
  }
  return RoundUp(bytes, alignment);
}

void ReportCompanions(const Unit& unit, Report& report) {
  if (unit.weights_file) report.weights_file_bytes = unit.weights_file->bytes;
  if (unit.preparation) {
    report.prepared_bytes = StructBytes(*unit.preparation, unit.preparation->outputs);
    for (const Buffer& buffer : unit.preparation->buffers)
      report.weight_bytes += buffer.place == Buffer::kWeights ? buffer.bytes : 0;
  }
  std::vector<int> states;
  for (const Feedback& state : unit.model.states) states.push_back(unit.program.inputs[state.input]);
  if (!states.empty()) report.state_bytes = StructBytes(unit.program, states);
}

// What each ONNX node costs that outside code may have taken.
using NodeMacs = absl::flat_hash_map<std::string, int64_t>;
NodeMacs MacsByNode(const Model& model) {
  NodeMacs macs;
  if (!model.outside.reference) return macs;
  for (const auto& node : model.outside.reference->nodes) {
    if (!node->origins.empty()) macs[node->origins[0].name] += MacsOf(*node);
  }
  return macs;
}

void ReportCalls(const Unit& unit, NodeMacs macs, Report& report) {
  for (size_t k = 0; k < report.kernels.size(); ++k) {
    const std::string& glue = unit.program.kernels[unit.program.steps[k].kernel].outside;
    if (glue.empty()) continue;
    const std::string& function = unit.model.outside.glue.at(glue).function;
    KernelReport& kernel = report.kernels[k];
    kernel.schedule = "calls " + function;
    for (const Origin& origin : kernel.origins) kernel.macs += macs[origin.name];
    if (!std::ranges::count(report.outside_functions, function)) report.outside_functions.push_back(function);
  }
}

void ReportThreads(const Unit& unit, Report& report) {
  for (const Kernel& kernel : unit.program.kernels) report.threads = std::max(report.threads, kernel.parts);
  if (unit.threads > 1 && report.threads == 1)
    report.notes.emplace_back(
        "--threads: no kernel is both large enough to split and free to run in any order");
}

Compiled CompileTuned(Model model, CompileOptions options) {
  const std::shared_ptr<const Tuning> tuning = std::move(options.tuning);
  TunedChoice choice(*tuning, FindTarget(options.target).name);
  options.choose_tiling = std::ref(choice);
  Compiled compiled = Compile(std::move(model), options);
  std::ranges::copy(choice.Notes(), std::back_inserter(compiled.report.notes));
  return compiled;
}

Report MakeReport(const Unit& unit, int64_t macs) {
  const Program& program = unit.program;
  Report report{unit.prefix, std::string(unit.target.name), std::string(unit.target.c_flags),
                macs,        program.arena_bytes,           program.arena_lower_bound};
  const std::vector<std::string> names = KernelNames(program);
  for (const Step& step : program.steps)
    report.kernels.push_back(
        {names[step.kernel], step.origins, step.shapes, step.schedule, step.macs, step.bands});
  ReportMemory(program, report);
  ReportCompanions(unit, report);
  return report;
}

void CheckPools(const std::vector<Pool>& pools, const Model& model) {
  const PortNames names(model);
  for (const Pool& pool : pools) {
    if (std::ranges::count(pools, pool.name, &Pool::name) > 1)
      Fail(Fault::kUsage, "two pools are named '", pool.name, "'");
    for (const auto* taken : {&names.inputs, &names.outputs, &names.sizes, &names.replaceable}) {
      if (std::ranges::count(*taken, "arena_" + pool.name))
        Fail(Fault::kUsage, "the model has a parameter 'arena_", pool.name, "'; give the pool another name");
    }
  }
}

}  // namespace

Compiled Compile(Model model, const CompileOptions& options) {
  if (options.tuning) return CompileTuned(std::move(model), options);
  if (options.name.empty() || options.name.find_first_of("\"\\\n") != std::string::npos ||
      options.name.find("??") != std::string::npos) {
    Fail(Fault::kUsage, "'", options.name, "' cannot stand in an #include line; choose another name with -o");
  }
  Target target = FindTarget(options.target);
  target.compact = options.goal == Goal::kSize;
  CheckPools(options.pools, model);
  const int64_t macs = MacsOf(model.Meaning());
  const NodeMacs node_macs = MacsByNode(model);
  Graph graph = WithReplaceableParameters(model);
  model = model.WithoutBody();
  Build build = BuildPrograms(std::move(graph), model.states, options, target);
  Program& program = build.run;
  Program& preparation = build.preparation;
  Compiled compiled;
  const Unit unit{options.name,
                  Identifier(options.name),
                  model,
                  program,
                  target,
                  options.io_in_arena,
                  model.replaceable.empty() ? nullptr : &preparation,
                  options.weights_in_file ? &compiled.weights : nullptr,
                  options.self_tests,
                  options.threads};
  Timed("emit", options, [&] {
    if (options.weights_in_file) compiled.weights = LayOutWeights({&program, &preparation});
    compiled.source = EmitSource(unit);
    compiled.header = EmitHeader(unit);
    compiled.report = MakeReport(unit, macs);
  });
  compiled.report.pools = options.pools;
  if (options.max_flash)
    compiled.report.estimated_code_bytes =
        EstimateCodeBytes(program, target) + EstimateCodeBytes(preparation, target);
  compiled.report.notes = std::move(build.notes);
  ReportCalls(unit, node_macs, compiled.report);
  ReportThreads(unit, compiled.report);
  compiled.files = model.outside.files;
  if (options.target == "host" && target.name != "generic") compiled.report.c_flags = "-march=native";
  return compiled;
}

}  // namespace onnxcc
