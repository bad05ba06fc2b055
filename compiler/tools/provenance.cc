#include "tools/provenance.h"

#include <absl/strings/str_format.h>

#include "import/backend.h"
#include "import/blockers.h"
#include "import/command_line.h"
#include "support/files.h"
#include "support/hash.h"
#include "target/target.h"

namespace onnxcc {
namespace {

// A constant with more elements is recorded by its hash.
constexpr int64_t kMostElementsShown = 8;

void AddTensor(Hasher& hasher, const Tensor& tensor) {
  hasher.Add(Cat(tensor.dtype(), "[", Join(tensor.dims()), "]"));
  hasher.Add(tensor.bytes());
}

std::string ConstantText(const Tensor& tensor) {
  if (tensor.rank() > 1 || tensor.size() > kMostElementsShown) {
    Hasher hasher;
    AddTensor(hasher, tensor);
    return "#" + hasher.Hex();
  }
  if (!IsFloat(tensor.dtype())) return Join(tensor.ToInts(), ",");
  const int digits = tensor.dtype() == DType::kF64 ? 17 : 9;  // As many as tell any two values apart.
  return Join(tensor.ToDoubles(), ",", [&](double x) { return absl::StrFormat("%.*g", digits, x); });
}

std::string SelfTestHash(const std::vector<SelfTest>& tests) {
  Hasher hasher;
  for (const SelfTest& test : tests) {
    for (const Tensor& input : test.inputs) AddTensor(hasher, input);
    for (const SelfTest::Expectation& output : test.outputs) AddTensor(hasher, output.values);
  }
  return hasher.Hex();
}

void AddModelOptions(const Imported& imported, CommandLine& line) {
  const ImportOptions& options = imported.options;
  AddShapeOptions(options, line);
  for (const auto& [name, tensor] : imported.constants) line.Add("--const", name, "=", ConstantText(tensor));
  for (const auto& [name, file] : options.constants) {
    const bool holds_strings = !imported.constants.contains(name);
    if (holds_strings) line.Add("--const", name, "=#", HexHash(ReadFile(file)));
  }
  AddSignatureOptions(options, line);
}

std::string FormText(const InputForm& form) {
  std::string text = form.name;
  const auto number = [](double x) { return absl::StrFormat("%.9g", x); };
  if (form.type) text += Cat(",type=", *form.type);
  if (form.channels_last) text += *form.channels_last ? ",layout=nhwc" : ",layout=nchw";
  if (!form.mean.empty()) text += ",mean=" + Join(form.mean, "/", number);
  if (!form.deviation.empty()) text += ",std=" + Join(form.deviation, "/", number);
  return form.rows ? Cat(text, ",rows=", *form.rows) : text;
}

void AddDerivation(const Imported& imported, const Derivation& derivation, CommandLine& line) {
  for (const InputForm& form : derivation.inputs) line.Add("--input", FormText(form));
  if (const auto& quantizer = derivation.quantizer) {
    line.Add("--quantize", std::array{"int8", "int16", "int4"}[static_cast<size_t>(quantizer->scheme)]);
    line.Add("--calibration", "#", imported.calibration_hash);
    line.AddList("--keep-f32", quantizer->exempt);
  }
  for (const auto& [input, axis, hop] : derivation.streams) line.Add("--stream", input, ":", axis, "=", hop);
}

void AddCodeOptions(const CompileOptions& options, CommandLine& line) {
  const CompileOptions defaults;
  if (options.goal != defaults.goal) line.Add("--optimize", options.goal == Goal::kSize ? "size" : "ram");
  if (options.max_ram) line.Add("--max-ram", *options.max_ram);
  if (options.max_flash) line.Add("--max-flash", *options.max_flash);
  for (const Pool& pool : options.pools)
    line.Add("--pool", pool.name, "=", pool.bytes, ":", pool.access_time);
  if (options.threads != defaults.threads) line.Add("--threads", options.threads);
  if (options.tuning) line.Add("--tuning", "#", HexHash(PrintTuning(*options.tuning)));
  if (options.io_in_arena) line.Add("--io", "arena");
  if (options.weights_in_file) line.Add("--weights", "file");
  const Precision& precision = options.precision;
  if (precision.weights != DType::kF32) line.Add("--weight-type", precision.weights);
  if (precision.activations != DType::kF32) line.Add("--activation-type", precision.activations);
  line.AddList("--keep-f32", precision.exempt);
  if (options.require_integer) line.AddSwitch("--require-integer");
  if (!options.self_tests.empty()) line.Add("--selftest", "#", SelfTestHash(options.self_tests));
  if (options.passes.level != defaults.passes.level) line.Add("-O", options.passes.level);
  for (const std::string& pass : options.passes.disabled) line.Add("--disable-pass", pass);
}

}  // namespace

Provenance ProvenanceOf(const Imported& imported, const Derivation& derivation,
                        const CompileOptions& options) {
  CommandLine line;
  line.Add("--target", FindTarget(options.target).name);
  AddModelOptions(imported, line);
  AddDerivation(imported, derivation, line);
  AddCodeOptions(options, line);
  return {
      .model_hash = imported.model.provenance.model_hash, .version = ONNXCC_VERSION, .options = line.Text()};
}

}  // namespace onnxcc
