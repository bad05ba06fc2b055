#include "driver/compile.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "driver/pipeline.h"
#include "emit/emit.h"
#include "emit/names.h"
#include "lower/lower.h"
#include "passes/formula.h"
#include "support/error.h"

namespace onnxcc {
namespace {

void ReportMemory(const Program& program, Report& report) {
  absl::flat_hash_map<Expr, int64_t> weights;
  std::vector<int64_t> change(program.steps.size() + 2);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.place == Buffer::kWeights) weights[buffer.pointer] = buffer.bytes;
    if (buffer.place == Buffer::kWeights) report.weight_bytes += buffer.bytes;
    if (buffer.place != Buffer::kArena || buffer.bytes == 0) continue;
    report.buffers.push_back({buffer.name, buffer.offset, buffer.bytes, buffer.first_step, buffer.last_step});
    change[buffer.first_step] += buffer.bytes;
    change[buffer.last_step + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  for (size_t k = 0; k < report.kernels.size(); ++k)
    report.kernels[k].live_bytes = std::min(live += change[k], program.arena_bytes);
  ForEachStatement(program.body, [&](const Statement& statement) {
    if (statement.kind != Statement::kRun) return;
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (weights.contains(e)) report.kernels[statement.number].weight_bytes += weights.at(e);
    }
  });
}

Report MakeReport(const Unit& unit) {
  const Program& program = unit.program;
  Report report{unit.prefix,
                std::string(unit.target.name),
                std::string(unit.target.c_flags),
                MacsOf(unit.model.graph),
                program.arena_bytes,
                program.arena_lower_bound};
  const std::vector<std::string> names = KernelNames(program);
  for (const Step& step : program.steps)
    report.kernels.push_back({names[step.kernel], step.origins, step.shapes, step.schedule, step.macs});
  ReportMemory(program, report);
  return report;
}

}  // namespace

Compiled Compile(const Model& model, const CompileOptions& options) {
  if (options.name.empty() || options.name.find_first_of("\"\\\n") != std::string::npos ||
      options.name.find("??") != std::string::npos) {
    Fail(Fault::kUsage, "'", options.name, "' cannot stand in an #include line; choose another name with -o");
  }
  Target target = FindTarget(options.target);
  target.compact = options.goal == Goal::kSize;
  const Graph graph = Optimize(model.graph, options, target);
  Program program;
  Timed("lower", options, [&] { program = Lower(graph, target, {options.io_in_arena, options.level > 0}); });
  Timed("plan", options, [&] { PlanMemory(program, target); });
  const Unit unit{options.name, Identifier(options.name), model, program, target, options.io_in_arena};
  Compiled compiled;
  Timed("emit", options, [&] { compiled = {EmitSource(unit), EmitHeader(unit), MakeReport(unit)}; });
  if (options.target == "host" && target.name != "generic") compiled.report.c_flags = "-march=native";
  return compiled;
}

}  // namespace onnxcc
