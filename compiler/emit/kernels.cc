#include "emit/kernels.h"

#include <absl/strings/substitute.h>

#include <algorithm>
#include <array>

#include "emit/expression.h"
#include "emit/statements.h"
#include "emit/threads.h"
#include "emit/variants.h"

namespace onnxcc {
namespace {

constexpr size_t kMostOriginsShown = 12;

// The operators of ONNX and TFLite that only move data. An origin without a type is no node of the model.
constexpr auto kMovements = std::to_array<std::string_view>(
    {"",        "DequantizeLinear", "Expand",    "Flatten",   "Pad",        "Reshape",
     "Slice",   "Squeeze",          "Transpose", "Unsqueeze", "DEQUANTIZE", "EXPAND_DIMS",
     "PAD",     "READ_VARIABLE",    "RESHAPE",   "SLICE",     "SPLIT",      "SPLIT_V",
     "SQUEEZE", "STRIDED_SLICE",    "TRANSPOSE", "UNPACK"});

// The step's kernel in each of its variants.
std::vector<int> KernelsOf(const Step& step) {
  std::vector<int> kernels = step.faster_kernels;
  kernels.push_back(step.kernel);
  return kernels;
}

// A kernel is named after the operator that does its work, not after a movement that was fused into it.
std::string MainOperator(const Origins& origins) {
  const auto moves = [](const Origin& origin) { return std::ranges::count(kMovements, origin.type) > 0; };
  const auto main = std::ranges::find_if_not(origins, moves);
  return main == origins.end() ? "copy" : main->type;
}

// Equal kernels share one function. Its comments describe the first of the steps that call it.
std::string KernelComments(const Kernel& kernel, const std::vector<const Step*>& callers) {
  const Step& first = *callers[0];
  const std::string others = callers.size() > 1 ? Cat(", and ", callers.size() - 1, " more like it") : "";
  // A step records only the schedule of its fastest variant.
  const bool is_fastest = first.faster_kernels.empty() || kernel.variant == 0U;
  const std::string schedule = is_fastest && !first.schedule.empty() ? "; " + first.schedule : "";
  return Comment(DescribeOrigins(first.origins) + others) + Comment(first.shapes + schedule);
}

// Names the run-time sizes n0, n1 and so on, and tells `expressions` what it must know of each parameter.
std::vector<KernelParameter> DeclareParameters(const Kernel& kernel, ExpressionWriter& expressions) {
  std::vector<KernelParameter> parameters;
  int sizes = 0;
  for (const Expr& parameter : kernel.parameters) {
    if (IsPointer(parameter)) {
      if (std::ranges::count(kernel.in_flash, parameter))
        expressions.SetAddressSpace(parameter, AddressSpace::kFlash);
      const std::string_view qualifier = std::ranges::count(kernel.written, parameter) ? "" : "const ";
      parameters.push_back({Cat(qualifier, VariableType(parameter)), parameter.name()});
    } else {
      parameters.push_back({"index_t ", Cat("n", sizes++)});
      expressions.SetName(parameter, parameters.back().name);
    }
  }
  return parameters;
}

std::string DefineKernel(const Unit& unit, const Kernel& kernel, const std::string& name) {
  ExpressionWriter expressions;
  const std::vector<KernelParameter> parameters = DeclareParameters(kernel, expressions);
  const std::string list = Join(parameters, ", ", std::mem_fn(&KernelParameter::Declaration));
  if (!kernel.outside.empty())
    return absl::Substitute("KERNEL int $0($1) {\n$2}\n", name, list,
                            unit.model.outside.glue.at(kernel.outside).body);
  const std::string body = StatementWriter(unit, expressions).FunctionBody(kernel.body);
  if (kernel.parts == 1)
    return absl::Substitute("KERNEL void $0($1) {\n$2}\n", name, list.empty() ? "void" : list, body);
  return absl::Substitute("KERNEL void $0_part($1, index_t part) {\n$2}\n", name, list, body) +
         DefineSplitKernel(unit, kernel, name, parameters);
}

}  // namespace

Strings KernelNames(const Unit& unit, const Program& program) {
  const std::string_view stem = &program == unit.preparation ? "prepare_kernel" : "kernel";
  Strings names(program.kernels.size());
  for (const Step& step : program.steps) {
    for (const int kernel : KernelsOf(step)) {
      if (!names[kernel].empty()) continue;
      names[kernel] = Cat(stem, kernel, "_", NameTable().Add(MainOperator(step.origins)));
      if (const std::optional<size_t> variant = program.kernels[kernel].variant)
        names[kernel] += "_" + VariantName(unit.target.variants[*variant]);
    }
  }
  return names;
}

std::string DescribeOrigins(const Origins& origins) {
  if (origins.size() <= kMostOriginsShown) return Join(origins);
  return Cat(Join(std::span(origins).first(kMostOriginsShown)), " and ", origins.size() - kMostOriginsShown,
             " more");
}

void DefineKernels(const Unit& unit, const Program& program, std::string& code, Strings& variant_code) {
  std::vector<std::vector<const Step*>> callers(program.kernels.size());
  for (const Step& step : program.steps) {
    for (const int kernel : KernelsOf(step)) callers[kernel].push_back(&step);
  }
  const Strings names = KernelNames(unit, program);
  for (size_t k = 0; k < program.kernels.size(); ++k) {
    const Kernel& kernel = program.kernels[k];
    if (kernel.row_reader) continue;  // The application defines it.
    std::string& out = kernel.variant ? variant_code[*kernel.variant] : code;
    out += "\n" + KernelComments(kernel, callers[k]) + DefineKernel(unit, kernel, names[k]);
  }
}

}  // namespace onnxcc
