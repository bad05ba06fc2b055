// The prototype is the one that onnxcc would give the region's file, so onnxcc can stand in for the other
// compiler.
#include <algorithm>

#include "backends/backends.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "import/onnx/export.h"
#include "ir/shape.h"
#include "support/error.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The compilers of accelerators want to know every shape.
bool HasFixedShapes(std::span<const TypedNode> match) {
  const auto fixed = [](Value tensor) { return !tensor.defined() || StaticDims(tensor.shape()); };
  return std::ranges::all_of(match, [&](const TypedNode& node) {
    return std::ranges::all_of(node.inputs, fixed) && std::ranges::all_of(node.outputs, fixed);
  });
}

// The region's inputs and outputs become its edges, with a Transpose where the two differ.
void DeclareEdges(const Site& site, SourceGraph& graph) {
  const std::set<std::string> taken = graph.Names();
  const auto declare = [&](const Edge& edge, bool input) {
    if (std::ranges::is_sorted(edge.order)) return Declare(edge.name, edge.type);
    std::string name = edge.name + "_nhwc";
    while (taken.contains(name)) name += "_";
    graph.nodes.insert(input ? graph.nodes.begin() : graph.nodes.end(),
                       {.name = name + "_transpose",
                        .type = "Transpose",
                        .inputs = {input ? name : edge.name},
                        .outputs = {input ? edge.name : name},
                        .attributes = {{"perm", {input ? Inverse(edge.order) : edge.order}}}});
    return Declare(name, edge.type);
  };
  for (size_t k = 0; k < site.inputs.size(); ++k) graph.inputs[k] = declare(site.inputs[k], true);
  for (size_t k = 0; k < site.outputs.size(); ++k) graph.outputs[k] = declare(site.outputs[k], false);
}

Glue BindRegion(const api::OnnxBackend& settings, Site& site) {
  const std::string name = Cat(settings.name, site.number);
  Source region = site.region;
  if (region.opsets.contains("tflite"))
    Unsupported("--backend onnx cannot write the operators of a TFLite model");
  DeclareEdges(site, region.graph);
  site.files[name + ".onnx"] = Serialize(region, name);
  site.scratch_bytes = settings.scratch_bytes;

  NameTable names;
  Strings parameters = {"void *" + names.Add("scratch")};
  Strings arguments = {settings.scratch_bytes > 0 ? "scratch" : "NULL"};
  for (const auto* edges : {&site.inputs, &site.outputs}) {
    for (const Edge& edge : *edges) {
      parameters.push_back(Cat(edges == &site.inputs ? "const " : "", StorageType(edge.type.dtype), " *",
                               names.Add(edge.name), " /* ", edge.type, " */"));
      arguments.push_back(edge.pointer);
    }
  }
  return {.function = name + "_run",
          .declaration = Cat(Comment(Cat("The application defines this, to compute ", name,
                                         ".onnx. It returns 0, or anything else to stop the run.")),
                             "#define ", Capitals(name), "_SCRATCH_BYTES ", settings.scratch_bytes, "\nint ",
                             name, "_run(\n    ", Join(parameters, ",\n    "), ");\n"),
          .body = Cat("  return ", name, "_run(", Join(arguments), ");\n")};
}

}  // namespace

Backend OnnxBackend(api::OnnxBackend settings) {
  CheckFunctionName(settings.name + "0_run");
  Backend backend{.name = settings.name,
                  .merges = true,
                  .takes_constants = true,
                  .channels_last = settings.channels_last};
  std::ranges::stable_sort(settings.matches, std::greater(), &Strings::size);
  for (const Strings& chain : settings.matches) backend.patterns.push_back({chain, HasFixedShapes});
  backend.bind = [settings](Site& site) { return BindRegion(settings, site); };
  return backend;
}

}  // namespace onnxcc
