#include "import/command_line.h"

#include "import/backend.h"

namespace onnxcc {
namespace {

constexpr std::pair<std::string_view, int64_t Limits::*> kCapacities[] = {{"sequence", &Limits::sequence},
                                                                          {"string", &Limits::string},
                                                                          {"trips", &Limits::trips},
                                                                          {"loop", &Limits::loop}};

}  // namespace

void AddShapeOptions(const ImportOptions& options, CommandLine& line) {
  for (const auto& [name, size] : options.dims) line.Add("--dim", name, "=", size);
  for (const auto& [name, bound] : options.dim_bounds) {
    const auto floor = options.dim_floors.find(name);
    line.Add("--dim", floor == options.dim_floors.end() ? "" : Cat(floor->second, "<="), name, "<=", bound);
  }
  for (const auto& [name, dims] : options.shapes) line.Add("--shape", name, "=", Join(dims, "x"));
  const Limits defaults;
  for (const auto& [kind, field] : kCapacities) {
    if (options.limits.*field != defaults.*field) line.Add("--capacity", kind, "=", options.limits.*field);
  }
  if (options.limits.dimension) line.Add("--capacity", "dimension=", *options.limits.dimension);
}

void AddSignatureOptions(const ImportOptions& options, CommandLine& line) {
  line.AddList("--outputs", options.outputs);
  if (!options.gradient_of.empty()) line.Add("--grad", options.gradient_of);
  line.AddList("--wrt", options.variables);
  for (const auto& [input, output] : options.states) line.Add("--state", input, "=", output);
  for (const auto& [output, axis] : options.last) line.Add("--last", output, ":", axis);
  line.AddList("--replaceable", options.replaceable);
  for (const auto& custom : options.custom_operators) line.Add("--custom-op", custom->spelling);
  for (const auto& backend : options.backends) line.Add("--backend", backend->spelling);
}

}  // namespace onnxcc
