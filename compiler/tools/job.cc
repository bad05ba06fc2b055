#include "tools/job.h"

#include "export/export.h"
#include "import/blockers.h"
#include "tools/derive.h"
#include "tools/provenance.h"
#include "tools/selftest.h"

namespace onnxcc {

CompiledJob CompileJob(const Job& job, const std::function<void(const Imported&)>& check) {
  job.progress("reading the model");
  Derived derived = ImportJob(job);
  std::string onnx;
  if (job.exports_quantized)
    onnx = InContext("--save-quantized", [&] { return ExportOnnx(derived.quantized.value()); });
  Imported imported = std::exchange(derived, {}).imported;
  if (check) check(imported);
  CompileOptions options = WithSelfTests(job, imported).compile;
  imported.model.provenance = ProvenanceOf(imported, job.derivation, options);
  options.passes.on_step = [&](std::string_view step) { job.progress(Cat("compiling the model: ", step)); };
  Compiled compiled = Compile(std::exchange(imported.model, imported.model.WithoutBody()), options);
  return {std::move(imported), std::move(compiled), std::move(onnx)};
}

}  // namespace onnxcc
