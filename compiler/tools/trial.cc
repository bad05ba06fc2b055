#include "tools/trial.h"

#include <algorithm>
#include <cmath>

#include "emit/ports.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr double kMostClockError = 1e-4;

// Pads with zeros, or crops, along each axis. That takes a cache to and from the shape of its memory.
Tensor PaddedOrCropped(const Tensor& tensor, const Ints& dims) {
  const GraphBuilder builder;
  const Value source = Parameter({tensor.dtype(), ToShape(tensor.dims())});
  return Evaluate(builder.Finish({Compute(ToShape(dims), [&](const Indices& i) { return source(i); })}),
                  {tensor})[0];
}

class ReplyReader {
 public:
  explicit ReplyReader(std::string_view reply) : rest_(reply) {}

  std::string Bytes(size_t count) {
    if (count > rest_.size()) Fail(Fault::kTool, "the test program ended before it had written its results");
    std::string bytes(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return bytes;
  }
  int64_t Number() { return Tensor::FromRaw(DType::kI64, {}, Bytes(8)).Int(0); }

 private:
  std::string_view rest_;
};

// The test program numbers its buffers: the inputs, the outputs, and then the arenas.
std::string BufferName(const Model& model, size_t k) {
  if (k < model.inputs.size()) return Cat("input '", model.inputs[k].name, "'");
  k -= model.inputs.size();
  return k < model.outputs.size() ? Cat("output '", model.outputs[k].name, "'") : "the arena";
}

std::string DescribeStatus(int64_t status, const Model& model, const Signature& signature) {
  std::string text = "the generated code returned " + ErrorName(signature, status);
  if (status == SelfTest::kFailure) text += ", for the data of --selftest; give that to --data to see why";
  if (status == static_cast<int>(RunError::kIndex) && std::ranges::any_of(model.inputs, &Port::is_text))
    text += ", as it does for an unknown category; give known ones with --data";
  return text;
}

}  // namespace

std::string ErrorName(const Signature& signature, int64_t code) {
  const auto found = std::ranges::find(signature.errors, code, &ErrorCode::code);
  return found == signature.errors.end() ? Cat("the unknown code ", code) : found->macro;
}

std::string EncodeRequest(const Model& model, const std::vector<Trial>& trials,
                          int64_t calibration_instructions) {
  std::string request;
  const auto put = [&](uint64_t number) {
    for (int k = 0; k < 8; ++k) request += static_cast<char>(number >> 8 * k);
  };
  put(calibration_instructions);
  put(trials.size());
  const std::vector<ModelPort> inputs = InputPorts(model);
  for (const Trial& trial : trials) {
    put(trial.poison);
    put(static_cast<uint64_t>(trial.seconds * 1e9));
    put(trial.profile);
    put(trial.continues);
    std::ranges::for_each(trial.arguments.sizes, put);
    for (const ModelPort& input : inputs) {
      const Tensor& tensor = trial.arguments.tensors[input.index];
      const bool fills_cache = input.IsCache() && tensor.size() > 0;
      const std::string raw = (fills_cache ? PaddedOrCropped(tensor, input.Room()) : tensor).Raw();
      put(raw.size());
      request += raw;
    }
  }
  return request;
}

std::vector<Outcome> DecodeReply(std::string_view reply, const Model& model, const Report& report,
                                 const std::vector<Trial>& trials,
                                 std::optional<double> ticks_per_instruction) {
  ReplyReader reader(reply);
  const double measured = static_cast<double>(reader.Number()) / kCalibrationInstructions;
  if (ticks_per_instruction && std::abs(measured / *ticks_per_instruction - 1) > kMostClockError) {
    Fail(Fault::kTool, "the emulator does not count instructions: a loop of known length took ", measured,
         " ticks for each, in place of ", *ticks_per_instruction);
  }
  const auto read_cost = [&] {
    return std::round(static_cast<double>(reader.Number()) / ticks_per_instruction.value_or(1));
  };

  const std::vector<ModelPort> outputs = OutputPorts(model);
  std::vector<Outcome> outcomes;
  for (const Trial& trial : trials) {
    Outcome& outcome = outcomes.emplace_back();
    if (const int64_t status = reader.Number())
      outcome.failure = DescribeStatus(status, model, report.signature);
    if (const int64_t overrun = reader.Number())
      outcome.failure = "the generated code wrote past the end of " + BufferName(model, overrun - 1);
    outcome.cost = read_cost();
    outcome.stack_bytes = reader.Number();
    outcome.kernels.resize(report.kernels.size());
    for (KernelCost& kernel : outcome.kernels) kernel = {.cost = read_cost(), .calls = reader.Number()};
    for (const ModelPort& output : outputs) {
      Tensor tensor = Tensor::FromRaw(output.value.dtype(), output.Room(), reader.Bytes(output.RoomBytes()));
      if (output.IsCache())
        tensor = PaddedOrCropped(tensor, DimsAt(model, output.value.shape(), trial.arguments.sizes));
      outcome.results.push_back(std::move(tensor));
    }
  }
  return outcomes;
}

}  // namespace onnxcc
