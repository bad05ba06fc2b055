#include "tools/job.h"

#include "tools/provenance.h"
#include "tools/selftest.h"

namespace onnxcc {

CompiledJob CompileJob(const Job& job, const std::function<void(const Imported&)>& check) {
  job.progress("reading the model");
  Imported imported = Import(job.model, job.import);
  if (check) check(imported);
  const CompileOptions options = WithSelfTests(job, imported).compile;
  imported.model.provenance = ProvenanceOf(imported, options);
  job.progress("compiling the model");
  Compiled compiled = Compile(std::exchange(imported.model, imported.model.WithoutBody()), options);
  return {std::move(imported), std::move(compiled)};
}

}  // namespace onnxcc
