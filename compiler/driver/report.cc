#include "driver/report.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "emit/kernels.h"
#include "emit/state.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

void ReportMemory(const Program& program, Report& report) {
  absl::flat_hash_map<Expr, int64_t> weights;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.place == Buffer::kWeights) weights[buffer.pointer] = buffer.bytes;
    if (buffer.place != Buffer::kArena || buffer.bytes == 0) continue;
    report.buffers.push_back(
        {buffer.name, buffer.offset, buffer.bytes, buffer.first_step, buffer.last_step, buffer.arena});
  }
  report.arenas = program.arenas;
  const LiveBytes live(program);
  for (size_t k = 0; k < report.kernels.size(); ++k)
    report.kernels[k].live_bytes = std::min(live.At(k), program.arena_bytes);
  ForEachStatement(program.body, [&](const Statement& statement) {
    if (statement.kind != Statement::kRun && statement.kind != Statement::kCall) return;
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (weights.contains(e)) report.kernels[statement.number].weight_bytes += weights.at(e);
    }
  });
}

// The size of a C struct that holds these buffers, each aligned to at least `least_alignment`.
int64_t StructBytes(const Program& program, const std::vector<int>& members, int64_t least_alignment) {
  int64_t bytes = 0;
  int64_t alignment = 1;
  for (const int member : members) {
    const int64_t width = std::max(ByteSize(program.buffers[member].pointer.dtype(), 1), least_alignment);
    bytes = RoundUp(bytes, width) + RoundUp(program.buffers[member].bytes, width);
    alignment = std::max(alignment, width);
  }
  return RoundUp(bytes, alignment);
}

void ReportCallerMemory(const Unit& unit, Report& report) {
  if (unit.weights_file) report.weights_file_bytes = unit.weights_file->bytes;
  if (unit.preparation) {
    report.prepared_bytes = StructBytes(*unit.preparation, unit.preparation->outputs, sizeof(uint32_t));
    report.weight_bytes += WeightBytes(*unit.preparation);
  }
  std::vector<int> states;
  for (const Feedback& state : unit.model.states) states.push_back(unit.program.inputs[state.input]);
  if (!states.empty()) {
    const int64_t least_alignment = unit.signature.lengths.empty() ? 1 : kLengthBytes;
    report.state_bytes =
        StateHeadBytes(unit) + RoundUp(StructBytes(unit.program, states, 1), least_alignment);
  }
}

void ReportOutsideCalls(const Unit& unit, Work& work, Report& report) {
  for (size_t k = 0; k < report.kernels.size(); ++k) {
    const std::string& glue = unit.program.kernels[unit.program.steps[k].kernel].outside;
    if (glue.empty()) continue;
    const std::string& function = unit.model.outside.glue.at(glue).function;
    KernelReport& kernel = report.kernels[k];
    kernel.schedule = "calls " + function;
    for (const Origin& origin : kernel.origins) kernel.macs += work.by_node[origin.name];
    AddNew(report.outside_functions, {function});
  }
}

// Only a microcontroller's costs are good enough to report. Those of larger processors just rank choices.
void ReportCycles(const Unit& unit, double cycles, Report& report) {
  if (!unit.target.board) return;
  // Nested loops can multiply to more than an integer holds.
  const auto rounded = [](double figure) { return std::llround(std::min(figure, Real(kMostMacs))); };
  report.estimated_cycles = rounded(cycles);
  for (size_t k = 0; k < report.kernels.size(); ++k)
    report.kernels[k].estimated_cycles = rounded(unit.program.steps[k].cycles);
}

void ReportThreads(const Unit& unit, Report& report) {
  for (const Kernel& kernel : unit.program.kernels) report.threads = std::max(report.threads, kernel.parts);
  if (unit.threads > 1 && report.threads == 1)
    report.notes.emplace_back(
        "--threads: no kernel is both large enough to split and free to run in any order");
}

}  // namespace

Work WorkOf(const Model& model) {
  Work work{MacsOf(model.Meaning())};
  if (!model.outside.reference) return work;
  for (const auto& node : model.outside.reference->nodes) {
    if (!node->origins.empty()) work.by_node[node->origins[0].name] += MacsOf(*node);
  }
  return work;
}

Report MakeReport(const Unit& unit, Work work, double cycles) {
  const Program& program = unit.program;
  Report report{.prefix = unit.prefix,
                .target = std::string(unit.target.name),
                .c_flags = std::string(unit.target.c_flags),
                .macs = work.macs,
                .arena_bytes = program.arena_bytes,
                .arena_lower_bound = program.arena_lower_bound,
                .weight_bytes = WeightBytes(program),
                .signature = unit.signature};
  const Strings names = KernelNames(unit, program);
  for (const Step& step : program.steps) {
    report.kernels.push_back({.function = names[step.kernel],
                              .origins = step.origins,
                              .shapes = step.shapes,
                              .schedule = step.schedule,
                              .macs = step.macs,
                              .bands = step.calls,
                              .remarks = step.remarks});
  }
  ReportCycles(unit, cycles, report);
  ReportMemory(program, report);
  ReportCallerMemory(unit, report);
  ReportOutsideCalls(unit, work, report);
  ReportThreads(unit, report);
  return report;
}

}  // namespace onnxcc
