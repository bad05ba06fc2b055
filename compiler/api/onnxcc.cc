#include "include/onnxcc/onnxcc.h"

#include "cli/commands.h"
#include "cli/options.h"
#include "support/error.h"

namespace onnxcc::api {

Result Compile(const std::filesystem::path& model, const Options& options) {
  Result result;
  const Ending ending = Guarded([&] {
    Job job{.compile = {.name = options.name}};
    Strings words{"compile", "--target", options.target};
    words.insert(words.end(), options.flags.begin(), options.flags.end());
    words.insert(words.end(), {"--", model.string()});
    if (Parse({{.name = "compile", .flags = CompilingFlags(job, {})}}, words) == nullptr) {
      Fail(Fault::kUsage, "the flags ask for help, not for code");
    }
    auto [imported, compiled] = CompileJob(job);
    AddNew(imported.notes, compiled.report.notes);
    result = {.notes = std::move(imported.notes),
              .source = std::move(compiled.source),
              .header = std::move(compiled.header),
              .c_flags = compiled.report.c_flags};
    result.files = std::move(compiled.files);
    for (const std::string_view piece : compiled.weights.Pieces()) result.weights += piece;
    return 0;
  });
  result.status = static_cast<Status>(ending.code);
  result.error = ending.message;
  return result;
}

}  // namespace onnxcc::api
