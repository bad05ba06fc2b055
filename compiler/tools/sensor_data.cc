#include "tools/sensor_data.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Normalised pictures fit their bytes. Data of which more is clipped was meant in another form.
constexpr double kMostClipped = 0.25;

// The frames of one streamed input in a data set.
struct Recording {
  const Stream* stream;
  Tensor frames;
  int64_t axis;
  int64_t window;
};

// Whether the last axes of `tensor` fit `shape`. The first may hold samples.
bool EndsLike(const Tensor& tensor, const Shape& shape) {
  if (tensor.rank() != std::ssize(shape)) return false;
  for (int axis = 1; axis < tensor.rank(); ++axis) {
    if (!shape[axis].range().Contains({tensor.dims()[axis], tensor.dims()[axis]})) return false;
  }
  return true;
}

// Whether `tensor` is in the form that the model declares, and not yet in the caller's. The shape decides, or
// else the type. If neither can, ONNX's test data is taken to be the model's form, and any other data the
// caller's.
bool IsAsDeclared(const Tensor& tensor, const InputConversion& conversion, bool is_onnx_test_data) {
  const auto& [declared_type, declared_shape] = conversion.declared();
  const auto& [passed_type, passed_shape] = conversion.passed();
  if (!EndsLike(tensor, declared_shape)) return false;
  if (!EndsLike(tensor, passed_shape)) return true;
  if (IsFloat(declared_type) != IsFloat(passed_type))
    return IsFloat(tensor.dtype()) == IsFloat(declared_type);
  return declared_type == passed_type ? is_onnx_test_data : tensor.dtype() == declared_type;
}

// `count` frames from `first` on. A negative position gives zeros.
Tensor Frames(const Tensor& window, int64_t axis, int64_t first, int64_t count) {
  const GraphBuilder scratch;
  const Value whole = Constant(window);
  return TryEvaluate(Compute(With(whole.shape(), axis, count),
                             [&](const Indices& i) { return whole(With(i, axis, i[axis] + first)); }))
      .value();
}

}  // namespace

void ToPassedForms(const std::vector<InputConversion>& conversions, DataSet& set) {
  for (const InputConversion& conversion : conversions) {
    const auto data = set.inputs.find(conversion.name());
    if (data == set.inputs.end()) continue;
    Tensor& tensor = data->second.tensor;
    if (!IsAsDeclared(tensor, conversion, set.is_onnx_test_data)) continue;
    const auto [passed, is_exact, clipped] = conversion.Passed(tensor);
    if (clipped > kMostClipped && !set.is_onnx_test_data) {
      Invalid(set.name, ": '", conversion.name(), "' is ", tensor.dtype(),
              ", so it is taken as what the model sees, but ", std::lround(100 * clipped),
              "% of it lies beyond what ", passed.dtype(), " gives with this mean and std",
              "\n  if it holds the sensor's own values, save it as ", passed.dtype());
    }
    tensor = passed;
    if (is_exact || set.outputs.empty()) continue;
    set.outputs.clear();
    set.notes.push_back(Cat("the data for '", conversion.name(), "' was rounded to ", passed.dtype(),
                            ", so its golden outputs are not used"));
  }
}

void AppendHops(const Model& model, const std::vector<Stream>& streams, DataSet set,
                std::vector<DataSet>& calls) {
  std::vector<Recording> recordings;
  int64_t count = 1;
  for (const Stream& stream : streams) {
    const Value input = model.graph.parameters[PortOf(model, stream)];
    const Ints window = Capacities(input.shape());
    const int64_t axis = AxisOf(stream, input);
    const auto data = set.inputs.find(stream.input);
    if (data == set.inputs.end() || data->second.tensor.rank() != std::ssize(window)) break;
    const Tensor& frames = data->second.tensor;
    const int64_t length = frames.dims()[axis];
    if (length < window[axis] && length != stream.hop) {
      Invalid(set.name, ": '", stream.input, "' has ", length, " frames along axis ", axis,
              ", which is neither a hop of ", stream.hop, " nor at least a window of ", window[axis]);
    }
    if (length < window[axis]) break;
    recordings.push_back({&stream, frames, axis, window[axis]});
    count = std::max(count, CeilDiv(length, stream.hop));
  }
  if (recordings.size() < streams.size() || streams.empty()) return calls.push_back(std::move(set));

  for (int64_t left = count; left-- > 0;) {
    DataSet& call =
        calls.emplace_back(left == 0 ? set : DataSet{Cat(set.name, ", hop ", count - left), set.inputs});
    for (const auto& [stream, frames, axis, window] : recordings) {
      const int64_t end = frames.dims()[axis] - left * stream->hop;
      call.inputs[stream->input].tensor = Frames(frames, axis, end - stream->hop, stream->hop);
      call.warms_up |= end < window;
      if (end >= window) call.windows[stream->input].tensor = Frames(frames, axis, end - window, window);
    }
  }
}

}  // namespace onnxcc
