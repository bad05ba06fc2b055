#include "tools/onnx_runtime.h"

#include <cstdlib>
#include <span>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/runtime_files.h"

namespace onnxcc {

NamedData RunOnnxRuntime(const std::filesystem::path& file, const Imported& imported,
                         const Arguments& arguments) {
  const TemporaryFolder folder;
  const char* python = std::getenv("ONNXCC_PYTHON");
  Command command{python != nullptr ? python : "python3", folder.path() / "reference.py", file,
                  folder.path()};
  WriteFile(command[1], RuntimeFile("tools/reference.py"));

  const auto feed = [&](const std::string& name, const Tensor& tensor) {
    const std::filesystem::path raw = folder.path() / Cat(command.size(), ".raw");
    WriteFile(raw, tensor.Raw());
    command.insert(command.end(), {"input", name, Cat(raw.string(), ":", Join(tensor.dims(), ","))});
  };
  for (const Terminal& input : imported.inputs) {
    if (input.port_count != 1) {
      Unsupported("input '", input.name, "' is not a numeric tensor, which --reference onnxruntime needs");
    }
    feed(input.name, arguments.tensors[input.first_port]);
  }
  for (const auto& [name, tensor] : imported.constants) feed(name, tensor);
  for (const auto& [name, path] : imported.options.constants) {
    if (!imported.constants.contains(name)) command.insert(command.end(), {"strings", name, path});
  }
  const auto saved = [&](const Terminal& output) { return folder.path() / Cat(output.first_port, ".pb"); };
  // The gradients come last among the outputs.
  const auto forward =
      std::span(imported.outputs).first(imported.outputs.size() - imported.options.variables.size());
  for (const Terminal& output : forward) {
    command.insert(command.end(), {"output", output.name, saved(output)});
  }

  const Finished finished = RunProcess(command);
  if (finished.status != 0) Fail(Fault::kTool, "ONNX Runtime gave no reference: ", finished.output);
  NamedData outputs;
  for (const Terminal& output : forward) outputs[output.name] = ReadData(saved(output));
  return AtLastPositions(imported, std::move(outputs));
}

}  // namespace onnxcc
