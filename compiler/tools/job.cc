#include "tools/job.h"

#include "export/export.h"
#include "import/blockers.h"
#include "tools/derive.h"
#include "tools/provenance.h"
#include "tools/selftest.h"

namespace onnxcc {
namespace {

struct LoadedJob {
  Imported imported;
  CompileOptions options;
  std::string quantized_onnx;
};

// The float original of a derived model is freed when this returns, before the compilation needs the memory.
LoadedJob LoadJob(const Job& job, const std::function<void(const Imported&)>& check) {
  const ModelLoader loader(job);
  Derived derived = loader.Load();
  std::string onnx;
  if (job.exports_quantized)
    onnx = InContext("--save-quantized", [&] { return ExportOnnx(derived.quantized.value()); });
  if (check) check(derived.imported);
  CompileOptions options = WithSelfTests(loader, derived.imported).compile;
  return {std::move(derived.imported), std::move(options), std::move(onnx)};
}

}  // namespace

CompiledJob CompileJob(const Job& job, const std::function<void(const Imported&)>& check) {
  job.progress("reading the model");
  auto [imported, options, onnx] = LoadJob(job, check);
  imported.model.provenance = ProvenanceOf(imported, job.derivation, options);
  options.passes.on_step = [&](std::string_view step) { job.progress(Cat("compiling the model: ", step)); };
  Compiled compiled = Compile(std::exchange(imported.model, imported.model.WithoutBody()), options);
  return {std::move(imported), std::move(compiled), std::move(onnx)};
}

}  // namespace onnxcc
