#include "tools/sensor_data.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/shape.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// Whether the last axes of `tensor` fit `shape`. The first may hold samples.
bool EndsLike(const Tensor& tensor, const Shape& shape) {
  if (tensor.rank() != std::ssize(shape)) return false;
  for (int axis = 1; axis < tensor.rank(); ++axis) {
    if (!shape[axis].range().Contains({tensor.dims()[axis], tensor.dims()[axis]})) return false;
  }
  return true;
}

// The shape tells, or else the type. If neither does, ONNX's test data is the model's, and any other the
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

// Positions before the first are zeros.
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
    if (data == set.inputs.end() || !IsAsDeclared(data->second.tensor, conversion, set.is_onnx_test_data))
      continue;
    const auto [passed, is_exact] = conversion.Passed(data->second.tensor);
    data->second.tensor = passed;
    if (is_exact || set.outputs.empty()) continue;
    set.outputs.clear();
    set.notes.push_back(Cat("the data for '", conversion.name(), "' was rounded to ", passed.dtype(),
                            ", so its golden outputs are not used"));
  }
}

void AppendHops(const Model& model, const std::vector<Stream>& streams, DataSet set,
                std::vector<DataSet>& calls) {
  int64_t count = 0;
  for (const Stream& stream : streams) {
    const Value input = model.graph.parameters[PortOf(model, stream)];
    const auto data = set.inputs.find(stream.input);
    if (data == set.inputs.end() || data->second.tensor.dims() != Capacities(input.shape())) {
      calls.push_back(std::move(set));
      return;
    }
    count = std::max(count, CeilDiv(input.dim(stream.axis).payload(), stream.hop));
  }
  for (int64_t left = std::max<int64_t>(count, 1); left > 0; --left) {
    DataSet& call = calls.emplace_back(left == 1 ? set : DataSet{.name = set.name, .inputs = set.inputs});
    call.warms_up = left > 1;
    for (const Stream& stream : streams) {
      const Tensor& window = set.inputs.at(stream.input).tensor;
      const int64_t axis = stream.axis + (stream.axis < 0 ? window.rank() : 0);
      call.inputs[stream.input].tensor =
          Frames(window, axis, window.dims()[axis] - left * stream.hop, stream.hop);
      if (left == 1) call.windows[stream.input].tensor = window;
    }
  }
}

}  // namespace onnxcc
