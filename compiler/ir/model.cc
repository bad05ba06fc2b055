#include "ir/model.h"

#include <algorithm>

#include "ir/builder.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {

size_t Model::InputNamed(const std::string& name) const {
  Strings names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Port::name);
  const size_t port = std::ranges::find(names, name) - names.begin();
  if (port == names.size()) Fail(Fault::kUsage, "there is no input '", name, "'", DidYouMean(name, names));
  return port;
}

const Feedback* Model::StateOf(bool input, size_t port) const {
  const auto found = std::ranges::find(states, port, input ? &Feedback::input : &Feedback::output);
  return found == states.end() ? nullptr : &*found;
}

Ints Feedback::Room(Value port) const {
  Ints dims = Capacities(port.shape());
  if (cache) dims[cache->axis] = cache->capacity;
  return dims;
}

const Feedback* Model::CacheOfLength(size_t size) const {
  const auto found = std::ranges::find_if(
      states, [&](const Feedback& state) { return state.cache && state.cache->size == size; });
  return found == states.end() ? nullptr : &*found;
}

Expr Model::LengthAfter(const Feedback& cache) const {
  return graph.results[cache.output].dim(cache.cache.value().axis);
}

Tensor Model::InitialState(const Feedback& state) const {
  if (state.cache) return {graph.parameters[state.input].dtype(), {0}};
  if (state.initial) return *state.initial;
  const Value value = graph.parameters[state.input];
  Tensor zeros(value.dtype(), Capacities(value.shape()));
  const auto& read = inputs[state.input].quantization;
  const auto& quantization = read ? read : outputs[state.output].quantization;
  for (int64_t k = 0; quantization && k < zeros.size(); ++k) zeros.Set(k, quantization->zero_point);
  return zeros;
}

Model Model::WithoutBody() const {
  const GraphBuilder builder;
  for (const Value parameter : graph.parameters) Parameter(TypeOf(parameter));
  Values results;
  for (const Value result : graph.results) results.push_back(Parameter(TypeOf(result)));
  Model hollow = *this;
  hollow.outside.reference.reset();
  hollow.graph = builder.Finish(results);
  hollow.graph.parameters.resize(graph.parameters.size());
  return hollow;
}

}  // namespace onnxcc
