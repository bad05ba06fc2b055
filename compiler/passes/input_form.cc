// The model gets a new parameter of the caller's type and layout, and one formula in front that gives the
// tensor that it declared. Fusion and input_fold.cc later move that formula into the first layer:
//
//   %x: f32[1, 3, 8, 8] = (f32(%passed[0, i2, i3, i1]) - %mean[i1]) / %std[i1]
#include "passes/input_form.h"

#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "analysis/input_axes.h"
#include "analysis/tabulate.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// The first axis after a batch, if the tensor has one.
int64_t FirstImageAxis(const Shape& shape) {
  return shape.size() >= 4 || (shape.size() > 1 && shape[0] == 1) ? 1 : 0;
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
  channel_axis_ = FindChannels(model.Meaning());
  ChooseLayout();
  CheckArithmetic();
}

// The first rule that applies decides between the first axis after the batch and the last one.
std::optional<int64_t> InputConversion::FindChannels(const Graph& graph) {
  const Ints dims = Capacities(declared_.shape);
  const int64_t first = FirstImageAxis(declared_.shape);
  const int64_t last = std::ssize(dims) - 1;
  if (last <= first) return last < 0 ? std::nullopt : std::optional(last);
  if (dims[first] == 1 || dims[last] == 1) return dims[first] == 1 ? first : last;
  if (const auto weighted = AxesWithOwnWeights(graph, graph.parameters[port_])) {
    if ((*weighted)[first] != (*weighted)[last]) return (*weighted)[first] ? first : last;
    if (!(*weighted)[first]) return std::nullopt;
  }
  const int64_t count = std::max(std::ssize(form_.mean), std::ssize(form_.deviation));
  if ((dims[first] == count) != (dims[last] == count)) return dims[first] == count ? first : last;

  const int64_t shorter = dims[last] < dims[first] ? last : first;
  if (!form_.channels_last && count <= 1) return last == first + 1 ? std::nullopt : std::optional(shorter);
  if (dims[first] == dims[last])
    Unsupported("'", name(), "' is ", declared_,
                ", and the model does not show which axis holds its channels");
  notes_.push_back(Cat("--input: the model does not show where '", name(),
                       "' has its channels, so they are taken to be axis ", shorter, ", the shorter"));
  return shorter;
}

void InputConversion::ChooseLayout() {
  const Shape& shape = declared_.shape;
  const int64_t first = FirstImageAxis(shape);
  const int64_t last = std::ssize(shape) - 1;
  if (last <= first && (form_.channels_last || form_.rows))
    Fail(Fault::kUsage, "'", name(), "' is ", declared_, ", which is no image");
  order_ = Iota(0, last + 1);
  row_axis_ = first;
  if (channel_axis_) {
    const bool passes_last = form_.channels_last.value_or(channel_axis_ == last);
    std::erase(order_, *channel_axis_);
    order_.insert(order_.begin() + (passes_last ? last : first), *channel_axis_);
    row_axis_ += !passes_last;
  }
  passed_.shape = Permuted(shape, order_);
  if (!form_.rows) return;
  if (!StaticDims(shape) || Product(Part(shape, 0, first)) != 1 || passed_.shape[row_axis_] == 1) {
    Unsupported("rows: '", name(), "' is ", passed_,
                ", but it must be one image of a fixed size, with more than one row");
  }
}

bool InputConversion::ChangesValues() const {
  return passed_.dtype != declared_.dtype || !form_.mean.empty() || !form_.deviation.empty();
}

void InputConversion::CheckArithmetic() const {
  for (const auto& [key, values] : {std::pair("mean", &form_.mean), std::pair("std", &form_.deviation)}) {
    const Expr channels = channel_axis_ ? declared_.shape[*channel_axis_] : 1;
    if (values->size() <= 1 || channels == std::ssize(*values)) continue;
    Fail(Fault::kUsage, key, " has ", values->size(), " values, but '", name(), "' is ", declared_, ", with ",
         channels, channels == 1 ? " channel" : " channels");
  }
  if (!ChangesValues() || IsFloat(declared_.dtype)) return;
  if (!IsInteger(declared_.dtype) || Bits(declared_.dtype) > 16)
    Unsupported("'", name(), "' is ", declared_, ", so only its layout can change");
  if (!IsFloat(passed_.dtype)) CheckIntegerRange();
}

// Each integer that the caller can pass must become one that the model can hold. A forgotten mean would
// otherwise clip half of the bytes in silence.
void InputConversion::CheckIntegerRange() const {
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
    if (!ChangesValues()) return element;
    const Expr channel = channel_axis_ ? i[*channel_axis_] : 0;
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
  if (ChangesValues()) {
    port.quantization.reset();
    port.note += Cat("The model sees (x - ", form_.mean.empty() ? "0" : Join(form_.mean, "|"), ") / ",
                     form_.deviation.empty() ? "1" : Join(form_.deviation, "|"), ". ");
  }
  if (form_.rows) port.rows = {row_axis_, std::min(*form_.rows, passed_.shape[row_axis_].payload())};
}

InputConversion::Nearest InputConversion::Passed(const Tensor& tensor) const {
  const GraphBuilder scratch;
  const Value seen = Constant(tensor);
  const Value real = Compute(Permuted(seen.shape(), order_), [&](const Indices& at) {
    const Indices i = Permuted(at, Inverse(order_));
    const Expr channel = channel_axis_ ? i[*channel_axis_] : 0;
    return Cast(DType::kF64, seen(i)) * Cast(DType::kF64, ForChannel(form_.deviation, channel, 1)) +
           Cast(DType::kF64, ForChannel(form_.mean, channel, 0));
  });
  const Tensor wanted = *ConstantOf(Folded(real));
  Nearest nearest{Tensor(passed_.dtype, wanted.dims())};
  for (int64_t k = 0; k < wanted.size(); ++k) {
    const double value = wanted.Double(k);
    nearest.tensor.Set(k, FromDouble(IsFloat(passed_.dtype) ? value : std::round(value), passed_.dtype));
    const double error = IsFloat(passed_.dtype) ? 0 : std::abs(nearest.tensor.Double(k) - value);
    nearest.is_exact &= error < 1e-3;
    if (!(error <= 1)) nearest.clipped += 1 / static_cast<double>(wanted.size());
  }
  return nearest;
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
