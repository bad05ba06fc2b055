#include "passes/input_form.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// The first axis after a batch, if the tensor has one.
int64_t FirstImageAxis(const Shape& shape) {
  return shape.size() >= 4 || (shape.size() > 1 && shape[0] == 1) ? 1 : 0;
}

// Whether a convolution reads the input in the input's own order of axes, which makes that channels first.
bool IsConvolvedAsItIs(const Graph& graph, Value input) {
  absl::flat_hash_set<Value> alike = {input};
  for (const auto& node : graph.nodes) {
    const auto* op = node->As<ComputeOp>();
    if (!op) continue;
    for (const Expr& load : LoadsOf(*op)) {
      if (!alike.contains(load.tensor())) continue;
      const auto convolves = [](const Origin& origin) {
        return origin.type.find("Conv") != std::string::npos;
      };
      if (std::ranges::any_of(node->origins, convolves)) return true;
      if (node->value().shape() == input.shape() && load.operands() == Axes(input.shape()))
        alike.insert(node->value());
    }
  }
  return false;
}

Expr ForChannel(const std::vector<double>& values, const Expr& channel, double fallback) {
  if (values.size() <= 1) return Const(DType::kF32, values.empty() ? fallback : values[0]);
  return Grid({channel}).Table(Tensor::FromDoubles(DType::kF32, {std::ssize(values)}, values));
}

// `graph`, with `replace` making the stand-in for each of its parameters.
Graph WithParameters(const Graph& graph, const std::function<Value(size_t k)>& replace) {
  const GraphBuilder builder;
  Values arguments;
  for (const Value parameter : graph.parameters) {
    const OriginScope origins(parameter.node->origins);
    arguments.push_back(replace(arguments.size()));
  }
  return builder.Finish(Inline(graph, arguments));
}

}  // namespace

InputConversion::InputConversion(const Model& model, InputForm form)
    : form_(std::move(form)),
      port_(model.InputNamed(form_.name)),
      declared_(TypeOf(model.graph.parameters[port_])),
      passed_{form_.type.value_or(declared_.dtype)} {
  ChooseLayout(model.Meaning());
  CheckArithmetic();
}

void InputConversion::ChooseLayout(const Graph& graph) {
  const Shape& shape = declared_.shape;
  const Ints dims = Capacities(shape);
  const bool is_convolved = IsConvolvedAsItIs(graph, graph.parameters[port_]);
  const int64_t first = is_convolved ? 1 : FirstImageAxis(shape);
  const int64_t last = std::ssize(shape) - 1;
  const int64_t channels = std::max(std::ssize(form_.mean), std::ssize(form_.deviation));
  if (last <= first && (form_.channels_last || form_.rows))
    Fail(Fault::kUsage, "'", name(), "' is ", declared_, ", which is no image");
  bool declares_last = last > first && dims[last] < dims[first];
  if (last > first && channels > 1 && (dims[first] == channels) != (dims[last] == channels))
    declares_last = dims[last] == channels;
  if (is_convolved) declares_last = false;
  channel_axis_ = declares_last ? last : first;

  const bool passes_last = form_.channels_last.value_or(declares_last);
  order_ = Iota(0, last + 1);
  if (passes_last != declares_last) {
    std::erase(order_, channel_axis_);
    order_.insert(order_.begin() + (passes_last ? last : first), channel_axis_);
  }
  passed_.shape = Permuted(shape, order_);
  // Two axes that nothing shows to include channels are the rows and the columns of a grey image.
  const bool is_grey = last == first + 1 && !form_.channels_last && !is_convolved && dims[first] > 1;
  row_axis_ = passes_last || is_grey ? first : first + 1;
  if (!form_.rows) return;
  if (!StaticDims(shape) || Product(Part(shape, 0, first)) != 1 || passed_.shape[row_axis_] == 1) {
    Unsupported("rows: '", name(), "' is ", passed_,
                ", but it must be one image of a fixed size, with more than one row");
  }
}

void InputConversion::CheckArithmetic() const {
  for (const auto& [key, values] : {std::pair("mean", &form_.mean), std::pair("std", &form_.deviation)}) {
    const Expr channels = declared_.shape.empty() ? 1 : declared_.shape[channel_axis_];
    if (values->size() <= 1 || channels == std::ssize(*values)) continue;
    Fail(Fault::kUsage, key, " has ", values->size(), " values, but '", name(), "' is ", declared_, ", with ",
         channels, channels == 1 ? " channel" : " channels");
  }
  if (passed_.dtype == declared_.dtype && form_.mean.empty() && form_.deviation.empty()) return;
  if (IsFloat(declared_.dtype)) return;
  if (!IsInteger(declared_.dtype) || Bits(declared_.dtype) > 16)
    Unsupported("'", name(), "' is ", declared_, ", so only its layout can change");
  if (IsFloat(passed_.dtype)) return;
  // A forgotten mean would otherwise clip half of the bytes in silence.
  const auto [least, greatest] = RangeOf(declared_.dtype);
  for (size_t k = 0; k < std::max({form_.mean.size(), form_.deviation.size(), size_t{1}}); ++k) {
    const auto of_channel = [&](const std::vector<double>& values, double fallback) {
      return values.empty() ? fallback : values[k % values.size()];
    };
    for (const int64_t end : {RangeOf(passed_.dtype).min, RangeOf(passed_.dtype).max}) {
      const double seen =
          (static_cast<double>(end) - of_channel(form_.mean, 0)) / of_channel(form_.deviation, 1);
      if (seen >= static_cast<double>(least - 1) && seen <= static_cast<double>(greatest + 1)) continue;
      Fail(Fault::kUsage, "the value ", end, " would become ", seen, ", but '", name(), "' is ", declared_,
           "\n  mean and std lead to the stored integers: mean=128 turns a camera's u8 into i8");
    }
  }
}

Value InputConversion::Declared(Value passed) const {
  const OriginScope origins({{"Input", name()}});
  return Compute(declared_.shape, [&](const Indices& i) {
    const Expr element = passed(Permuted(i, order_));
    if (form_.mean.empty() && form_.deviation.empty() && passed_.dtype == declared_.dtype) return element;
    const Expr channel = i.empty() ? 0 : i[channel_axis_];
    const Expr real = (Cast(DType::kF32, element) - ForChannel(form_.mean, channel, 0)) /
                      ForChannel(form_.deviation, channel, 1);
    return IsFloat(declared_.dtype) ? Cast(declared_.dtype, real)
                                    : Quantize(real, 1, Const(declared_.dtype, 0));
  });
}

void InputConversion::ApplyTo(Model& model) const {
  const auto convert = [&](Graph& graph) {
    graph = WithParameters(graph, [&](size_t k) {
      return k == port_ ? Declared(Parameter(passed_)) : Parameter(TypeOf(graph.parameters[k]));
    });
  };
  convert(model.graph);
  if (model.outside.reference) convert(*model.outside.reference);
  Port& port = model.inputs[port_];
  if (passed_.dtype != declared_.dtype || !form_.mean.empty() || !form_.deviation.empty()) {
    port.quantization.reset();
    port.note += Cat("The model sees (x - ", form_.mean.empty() ? "0" : Join(form_.mean, "|"), ") / ",
                     form_.deviation.empty() ? "1" : Join(form_.deviation, "|"), ". ");
  }
  if (form_.rows) port.rows = {row_axis_, std::min(*form_.rows, passed_.shape[row_axis_].payload())};
}

std::pair<Tensor, bool> InputConversion::Passed(const Tensor& tensor) const {
  const GraphBuilder scratch;
  const Value seen = Constant(tensor);
  const Value real = Compute(Permuted(seen.shape(), order_), [&](const Indices& at) {
    const Indices i = Permuted(at, Inverse(order_));
    const Expr channel = i.empty() ? 0 : i[channel_axis_];
    return Cast(DType::kF64, seen(i)) * Cast(DType::kF64, ForChannel(form_.deviation, channel, 1)) +
           Cast(DType::kF64, ForChannel(form_.mean, channel, 0));
  });
  const Tensor wanted = TryEvaluate(real).value();
  Tensor passed(passed_.dtype, wanted.dims());
  bool is_exact = true;
  for (int64_t k = 0; k < passed.size(); ++k) {
    const double value = wanted.Double(k);
    passed.Set(k, FromDouble(IsFloat(passed_.dtype) ? value : std::round(value), passed_.dtype));
    is_exact &= IsFloat(passed_.dtype) || std::abs(passed.Double(k) - value) < 1e-3;
  }
  return {passed, is_exact};
}

Graph WithRowsFirst(const Graph& graph, const std::vector<Port>& inputs) {
  if (std::ranges::none_of(inputs, [](const Port& port) { return port.rows.has_value(); })) return graph;
  return WithParameters(graph, [&](size_t k) {
    const Value whole = graph.parameters[k];
    if (!inputs[k].rows) return Parameter(TypeOf(whole));
    const auto [axis, count] = *inputs[k].rows;
    const auto rows_first = [&, axis = axis](const Exprs& list) {
      return Inserted(Without(list, axis), FirstImageAxis(whole.shape()), list[axis]);
    };
    const Value rows = AddNode(ParameterOp{count}, {}, {{whole.dtype(), rows_first(whole.shape())}}).value();
    return Compute(whole.shape(), [&](const Indices& i) { return rows(rows_first(i)); });
  });
}

}  // namespace onnxcc
