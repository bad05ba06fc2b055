#include "include/onnxcc/onnxcc.h"

#include "api/flags.h"
#include "api/job.h"
#include "api/status.h"
#include "support/error.h"

namespace onnxcc::api {
namespace {

Options WithFlagsApplied(Options options) {
  Strings words = std::move(options.flags);
  words.insert(words.begin(), "compile");
  if (Parse({{.name = "compile", .flags = OptionFlags(options)}}, words) == nullptr)
    Fail(Fault::kUsage, "the flags ask for help, not for code");
  return options;
}

}  // namespace

Result Compile(const std::filesystem::path& model, const Options& options) {
  Result result;
  const ExitStatus status = CatchFailures([&] {
    auto [imported, compiled, onnx] = CompileJob(MakeJob(model, WithFlagsApplied(options)));
    const Report& report = compiled.report;
    AddNew(imported.notes, report.notes);
    result = {
        .notes = std::move(imported.notes),
        .source = compiled.source.Whole(),
        .header = std::move(compiled.header),
        .c_flags = report.c_flags,
        .files = std::move(compiled.files),
        .summary = {report.target, report.macs, report.arena_bytes, report.weight_bytes,
                    report.state_bytes.value_or(0), report.estimated_code_bytes, report.estimated_cycles}};
    for (const std::string_view piece : compiled.weights.Pieces()) result.weights += piece;
    return 0;
  });
  result.status = static_cast<Status>(status.code);
  result.error = status.message;
  return result;
}

}  // namespace onnxcc::api
