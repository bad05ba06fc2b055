#include "tools/job.h"

#include "tools/provenance.h"
#include "tools/selftest.h"

namespace onnxcc {

CompiledJob CompileJob(const Job& job) {
  job.progress("reading the model");
  Imported imported = Import(job.model, job.import);
  const CompileOptions options = WithSelfTests(job, imported).compile;
  imported.model.provenance = ProvenanceOf(imported, options);
  job.progress("compiling the model");
  Compiled compiled = Compile(std::exchange(imported.model, imported.model.WithoutBody()), options);
  return {std::move(imported), std::move(compiled)};
}

}  // namespace onnxcc
