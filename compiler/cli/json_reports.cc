// The output of --json. Scripts and the Python package read these keys, so they must stay as they are.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "cli/reports.h"
#include "ops/form.h"
#include "target/target.h"

namespace onnxcc {
namespace {

using Json = nlohmann::ordered_json;

template <typename Items, typename Convert>
Json Array(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <typename T, typename Convert = std::identity>
Json OrNull(const std::optional<T>& value, Convert convert = {}) {
  return value ? Json(convert(*value)) : Json();
}

Json PortJson(const PortSummary& port) {
  Json json{{"name", port.name}, {"type", port.type}};
  if (port.tensor) {
    json["elem_type"] = static_cast<int>(port.tensor->dtype);
    json["shape"] = Array(port.tensor->shape,
                          [](const Expr& dim) { return dim.AsInt() ? Json(*dim.AsInt()) : Json(Cat(dim)); });
  }
  if (port.is_state) json["state"] = true;
  if (port.quantization) {
    json["scale"] = port.quantization->scale;
    json["zero_point"] = port.quantization->zero_point;
  }
  return json;
}

// A number, a size, or an operation on such.
Json DimensionJson(const Expr& e) {
  if (e.Is(Op::kSymbol)) return {{"size", Cat(e)}};
  if (e.Is(Op::kConst)) return e.AsInt() ? Json(*e.AsInt()) : Json(e.AsDouble().value());
  return {{"op", Name(e.op())}, {"type", Name(e.dtype())}, {"operands", Array(e.operands(), DimensionJson)}};
}

// See ops/form.h.
Json FormJson(const Form& form) {
  constexpr std::array kKinds = {"nothing", "tensor", "strings", "sequence", "optional"};
  const auto size_json = [](const Extent& extent) {
    return extent.size.defined() ? DimensionJson(extent.size) : Json();
  };
  Json json{{"kind", kKinds[form.kind]}, {"capacity", form.capacity}};
  if (form.IsContainer()) {
    json["element"] = FormJson(form.element());
  } else {
    json["elem_type"] = static_cast<int>(form.dtype);
    json["dims"] = Array(form.dims, size_json);
    json["bounds"] = form.Bounds();
  }
  return json;
}

Json ValueJson(const Terminal& value) {
  return {{"name", value.name},
          {"port", value.first_port},
          {"form", FormJson(*value.form)},
          {"keys", value.keys}};
}

Json KernelJson(const KernelReport& kernel) {
  Json nodes = Json::array();
  for (const Origin& origin : kernel.origins) {
    if (!origin.type.empty()) nodes.push_back({{"type", origin.type}, {"name", origin.name}});
  }
  return {{"function", kernel.function},
          {"nodes", nodes},
          {"shapes", kernel.shapes},
          {"schedule", kernel.schedule},
          {"macs", kernel.macs},
          {"weight_bytes", kernel.weight_bytes},
          {"live_bytes", kernel.live_bytes},
          {"estimated_cycles", OrNull(kernel.estimated_cycles)},
          {"remarks", kernel.remarks}};
}

Json BufferJson(const BufferReport& buffer) {
  return {{"name", buffer.name},
          {"pool", buffer.arena},
          {"offset", buffer.offset},
          {"bytes", buffer.bytes},
          {"first_kernel", buffer.first_kernel},
          {"last_kernel", buffer.last_kernel}};
}

Json FunctionJson(const CFunction& function) {
  constexpr std::array kRoles = {"arena",       "weights", "weights_bytes", "prepared", "state",
                                 "size",        "input",   "row_reader",    "context",  "output",
                                 "replaceable", "seed",    "room"};
  static_assert(kRoles.size() == CParameter::kRoom + 1);
  const auto parameter_json = [&](const CParameter& parameter) -> Json {
    return {{"name", parameter.name},
            {"type", std::string(absl::StripTrailingAsciiWhitespace(parameter.type))},
            {"role", kRoles[parameter.role]},
            {"index", parameter.index}};
  };
  return {{"name", function.name}, {"parameters", Array(function.parameters, parameter_json)}};
}

Json PlaceJson(const PortPlace& place) {
  if (place.kind == PortPlace::kByRows) return {{"place", "rows"}, {"axis", place.row_axis}};
  if (place.kind == PortPlace::kInArena)
    return {{"place", "arena"}, {"arena", place.arena}, {"offset", place.offset}};
  return {{"place", place.kind == PortPlace::kInState ? "state" : "parameter"}};
}

Json SignatureJson(const Signature& signature) {
  Json errors = Json::object();
  for (const ErrorCode& error : signature.errors) errors[error.macro] = error.code;
  return {{"run", FunctionJson(signature.run)},
          {"check_weights", OrNull(signature.check_weights, FunctionJson)},
          {"prepare", OrNull(signature.prepare, FunctionJson)},
          {"initial", Array(signature.initial, FunctionJson)},
          {"reset", OrNull(signature.reset, FunctionJson)},
          {"seed", OrNull(signature.seed, FunctionJson)},
          {"selftest", OrNull(signature.selftest, FunctionJson)},
          {"inputs", Array(signature.inputs, PlaceJson)},
          {"outputs", Array(signature.outputs, PlaceJson)},
          {"lengths", signature.lengths},
          {"errors", errors}};
}

Json ReportJson(const Report& report) {
  Json pools = Json::array();
  for (size_t k = 0; const Pool& pool : report.pools)
    pools.push_back({{"name", pool.name}, {"bytes", pool.bytes}, {"arena_bytes", report.arenas[k++].bytes}});
  return {{"prefix", report.prefix},
          {"target", report.target},
          {"c_flags", report.c_flags},
          {"is_board", FindTarget(report.target).board.has_value()},
          {"macs", report.macs},
          {"arena_bytes", report.arena_bytes},
          {"arena_lower_bound", report.arena_lower_bound},
          {"pools", pools},
          {"weight_bytes", report.weight_bytes},
          {"estimated_code_bytes", report.estimated_code_bytes},
          {"estimated_stack_bytes", report.estimated_stack_bytes},
          {"estimated_cycles", OrNull(report.estimated_cycles)},
          {"weights_file_bytes", report.weights_file_bytes.value_or(0)},
          {"prepared_bytes", report.prepared_bytes.value_or(0)},
          {"state_bytes", report.state_bytes.value_or(0)},
          {"threads", report.threads},
          {"outside_functions", report.outside_functions},
          {"kernels", Array(report.kernels, KernelJson)}};
}

Json CyclesJson(const Benchmark& benchmark, const Cycles& cycles) {
  Json json{{"cycles", std::llround(cycles.board)}, {"core_cycles", std::llround(cycles.core)}};
  if (benchmark.mhz) json["milliseconds"] = benchmark.Milliseconds(cycles);
  return json;
}

Json BenchmarkJson(const Benchmark& benchmark) {
  const std::string unit(Name(benchmark.unit));
  Json json{{"tools", benchmark.tools}, {unit, static_cast<int64_t>(benchmark.cost)}};
  if (benchmark.cycles) json.update(CyclesJson(benchmark, benchmark.cycles->total));
  if (const auto& board = benchmark.board) {
    json["flash_bytes"] = board->flash_bytes;
    json["ram_bytes"] = board->ram_bytes;
    json["stack_bytes"] = board->stack_bytes;
  }
  json.update(ReportJson(benchmark.report));
  for (size_t k = 0; k < benchmark.kernels.size(); ++k) {
    json["kernels"][k][unit] = static_cast<int64_t>(benchmark.kernels[k].cost);
    json["kernels"][k]["calls"] = benchmark.kernels[k].calls;
    if (benchmark.cycles) json["kernels"][k].update(CyclesJson(benchmark, benchmark.cycles->kernels[k]));
  }
  json["notes"] = benchmark.notes;
  return json;
}

const char* ReferenceName(Reference reference) { return kReferenceNames[static_cast<size_t>(reference)]; }

Json ComparisonJson(const Comparison& c) {
  return {{"name", c.name},           {"type", c.type},
          {"ok", c.agrees()},         {"mismatch", c.mismatch},
          {"in_steps", c.in_steps},   {"max_error", c.max_error},
          {"rms_error", c.rms_error}, {"cosine", OrNull(c.cosine)},
          {"top1", OrNull(c.top1)},   {"only_nans", c.only_nans}};
}

Json SetJson(const SetVerdict& set) {
  return {{"name", set.name},
          {"ok", set.agrees()},
          {"reference", ReferenceName(set.reference)},
          {"failure", set.failure},
          {"sizes_from_data", set.sizes_from_data},
          {"outputs", Array(set.outputs, ComparisonJson)}};
}

Json TraceJson(const Trace& trace) {
  return {{"reference", ReferenceName(trace.reference)},
          {"tensors", trace.tensors},
          {"failure", trace.failure},
          {"first", OrNull(trace.first, ComparisonJson)},
          {"node", trace.node}};
}

Json LossJson(const LayerLoss& loss) {
  const auto decibels = [](double share) { return share > 0 ? Json(DecibelsOf(share)) : Json(); };
  return {
      {"nodes", NodesText(loss.origins)},        {"decibels", decibels(loss.noise())},
      {"weight_bits", loss.weight_bits},         {"weight_decibels", decibels(loss.weight_noise)},
      {"activation_bits", loss.activation_bits}, {"activation_decibels", decibels(loss.activation_noise)}};
}

Json QuantizationJson(const QuantizationError& error) {
  Json outputs = Array(error.Outputs(), ComparisonJson);
  for (size_t k = 0; k < outputs.size(); ++k) outputs[k]["decibels"] = OrNull(error.Decibels(k));
  return {{"ok", error.agrees()}, {"outputs", outputs}, {"layers", Array(error.losses(), LossJson)}};
}

Json AccuracyJson(const Accuracy& accuracy) {
  return {
      {"samples", accuracy.samples}, {"generated", accuracy.generated}, {"reference", accuracy.reference}};
}

Json DataJson(const Data& data) {
  if (data.kind == Data::kStrings) return {{"shape", data.dims}, {"strings", data.strings}};
  if (data.kind != Data::kTensor)
    return {{data.kind == Data::kSequence ? "sequence" : "optional", Array(data.items, DataJson)}};
  return {{"shape", data.tensor.dims()},
          {"elem_type", static_cast<int>(data.tensor.dtype())},
          {"raw_data", absl::Base64Escape(data.tensor.Raw())}};
}

Json OutputsJson(const RunResults::Set& set) {
  const auto output = [](const auto& named) {
    return Json{{"name", named.first}, {"value", DataJson(named.second)}};
  };
  return {{"name", set.name}, {"outputs", Array(set.outputs, output)}};
}

// A name in a model need not be valid UTF-8.
void Print(std::ostream& out, const Json& json) {
  out << json.dump(2, ' ', false, Json::error_handler_t::replace) << "\n";
}

}  // namespace

void PrintJson(std::ostream& out, const Inspection& inspection) {
  const auto blocker_json = [](const Obstacle& b) {
    return Json{{"problem", b.problem}, {"fix", Join(b.advice, "\n")}};
  };
  Json json{{"model", inspection.model},
            {"compiles", inspection.blockers.empty()},
            {"inputs", Array(inspection.inputs, PortJson)},
            {"outputs", Array(inspection.outputs, PortJson)},
            {"replaceable", Array(inspection.replaceable, PortJson)},
            {"sizes", inspection.sizes},
            {"blockers", Array(inspection.blockers, blocker_json)},
            {"notes", inspection.notes}};
  if (inspection.report) {
    json.update(ReportJson(*inspection.report));
    json["signature"] = SignatureJson(inspection.report->signature);
    json["signature"]["size_ranges"] = Array(inspection.size_ranges, [](Interval range) {
      return Json{range.min, range.max};
    });
    json["signature"]["input_values"] = Array(inspection.input_values, ValueJson);
    json["signature"]["output_values"] = Array(inspection.output_values, ValueJson);
    json["buffers"] = Array(inspection.report->buffers, BufferJson);
  }
  Print(out, json);
}

void PrintJson(std::ostream& out, const Benchmark& benchmark) { Print(out, BenchmarkJson(benchmark)); }

void PrintJson(std::ostream& out, const Verdict& verdict) {
  Print(out, {{"ok", verdict.agrees()},
              {"target", verdict.target},
              {"tools", verdict.tools},
              {"notes", verdict.notes},
              {"sets", Array(verdict.sets, SetJson)},
              {"totals", Array(verdict.Totals(), ComparisonJson)},
              {"quantization", OrNull(verdict.quantization, QuantizationJson)},
              {"accuracy", OrNull(verdict.accuracy, AccuracyJson)},
              {"per_node", OrNull(verdict.trace, TraceJson)},
              {"board", OrNull(verdict.benchmark, BenchmarkJson)}});
}

void PrintJson(std::ostream& out, const Tuned& tuned) {
  const auto kernel_json = [](const TunedKernel& kernel) -> Json {
    return {{"nodes", NodesText(kernel.origins)},
            {"untuned_schedule", kernel.untuned_schedule},
            {"schedule", kernel.schedule},
            {"untuned", kernel.untuned_cost},
            {"tuned", kernel.cost}};
  };
  Print(out, {{"target", tuned.target},
              {"tools", tuned.tools},
              {"unit", Name(tuned.unit)},
              {"untuned", tuned.untuned_cost},
              {"tuned", tuned.cost},
              {"kernels", Array(tuned.kernels, kernel_json)},
              {"notes", tuned.notes}});
}

void PrintJson(std::ostream& out, const RunResults& results) {
  Print(out, {{"notes", results.notes}, {"sets", Array(results.sets, OutputsJson)}});
}

}  // namespace onnxcc
