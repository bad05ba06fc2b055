// --backend onnx: each region of matched nodes is written to an .onnx file of its own, and becomes a call of
// NAMEk_run. That has the prototype which onnxcc would give the region's file, so onnxcc can stand in for the
// other compiler.
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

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

constexpr const char* kRegionDeclaration = R"(#define ${NAME}_SCRATCH_BYTES ${scratch_bytes}
int ${name}_run(
    ${parameters});
)";

// The compilers of accelerators want to know every shape.
bool HasFixedShapes(std::span<const TypedNode> match) {
  const auto fixed = [](Value tensor) { return !tensor.defined() || StaticDims(tensor.shape()); };
  return std::ranges::all_of(match, [&](const TypedNode& node) {
    return std::ranges::all_of(node.inputs, fixed) && std::ranges::all_of(node.outputs, fixed);
  });
}

SourceNode TransposeNode(const std::string& stem, const std::string& from, const std::string& to,
                         const Ints& order) {
  return {.name = stem + "_transpose",
          .type = "Transpose",
          .inputs = {from},
          .outputs = {to},
          .attributes = {{"perm", {order}}}};
}

// Declares the region's inputs and outputs as the caller passes them. Where that is with the channels last, a
// Transpose leads to or from the layout that the nodes expect.
void DeclareEdges(const Site& site, SourceGraph& graph) {
  const std::set<std::string> taken = graph.Names();
  const auto outer_name = [&](const Edge& edge) {
    if (std::ranges::is_sorted(edge.order)) return edge.name;
    std::string name = edge.name + "_nhwc";
    while (taken.contains(name)) name += "_";
    return name;
  };
  for (size_t k = 0; k < site.inputs.size(); ++k) {
    const Edge& edge = site.inputs[k];
    const std::string outer = outer_name(edge);
    if (outer != edge.name)
      graph.nodes.insert(graph.nodes.begin(), TransposeNode(outer, outer, edge.name, Inverse(edge.order)));
    graph.inputs[k] = Declare(outer, edge.type);
  }
  for (size_t k = 0; k < site.outputs.size(); ++k) {
    const Edge& edge = site.outputs[k];
    const std::string outer = outer_name(edge);
    if (outer != edge.name) graph.nodes.push_back(TransposeNode(outer, edge.name, outer, edge.order));
    graph.outputs[k] = Declare(outer, edge.type);
  }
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
  const auto add = [&](const Edge& edge, const char* qualifier) {
    parameters.push_back(absl::Substitute("$0$1 *$2 /* $3 */", qualifier, StorageType(edge.type.dtype),
                                          names.Add(edge.name), Cat(edge.type)));
    arguments.push_back(edge.pointer);
  };
  for (const Edge& edge : site.inputs) add(edge, "const ");
  for (const Edge& edge : site.outputs) add(edge, "");
  const std::string comment = Comment(absl::Substitute(
      "The application defines this, to compute $0.onnx. It returns 0, or anything else to stop the run.",
      name));
  const std::string declaration =
      absl::StrReplaceAll(kRegionDeclaration, {{"${NAME}", Capitals(name)},
                                               {"${scratch_bytes}", Cat(settings.scratch_bytes)},
                                               {"${name}", name},
                                               {"${parameters}", Join(parameters, ",\n    ")}});
  return {.function = name + "_run",
          .declaration = comment + declaration,
          .body = absl::Substitute("  return $0_run($1);\n", name, Join(arguments))};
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
