// Carries test data to and from the ports of a model, in the layouts of ops/form.h. Encode() goes over the
// inputs twice: first to check their shapes and learn the run-time sizes, which the shapes of the ports
// depend on, and then to store their elements.
#include <algorithm>
#include <span>

#include "data/data_sets.h"
#include "import/blockers.h"
#include "import/inputs.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// The values of a model's run-time sizes.
struct Sizes {
  Exprs symbols;
  Exprs values;

  int64_t Of(const Expr& dim) const { return Substitute(dim, symbols, values).AsInt().value(); }
  Ints Of(const Shape& shape) const {
    Ints dims;
    for (const Expr& dim : shape) dims.push_back(Of(dim));
    return dims;
  }
  // The room that one tensor of this form takes, in elements or strings.
  int64_t RoomOf(const Form& form) const {
    return ElementCount(form.Varies() ? form.Bounds() : Of(form.FixedShape()));
  }
};

Data::Kind KindOf(const Form& form) {
  if (form.IsContainer()) return form.kind == Form::kSequence ? Data::kSequence : Data::kOptional;
  return form.kind == Form::kStrings ? Data::kStrings : Data::kTensor;
}

// Checks that `data` fits `form`, and learns the run-time sizes from it.
void Match(const Data& data, const Form& form, Sizes& sizes) {
  if (data.kind != KindOf(form)) Invalid("the data is not the kind of value that the model takes");
  if (form.IsContainer()) {
    if (data.items.size() > form.capacity) Invalid("it has more than ", form.capacity, " elements");
    for (const Data& item : data.items) Match(item, form.element(), sizes);
    return;
  }
  for (const std::string& text : data.strings) {
    if (text.size() > form.capacity) Invalid("it has a string of more than ", form.capacity, " bytes");
    if (text.find('\0') != std::string::npos) Unsupported("strings that hold a zero byte are not supported");
  }
  const Ints& dims = data.shape();
  bool fits = dims.size() == form.dims.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const auto& [size, bound] = form.dims[axis];
    if (size.Is(Op::kSymbol) && std::ranges::count(sizes.symbols, size) == 0) {
      sizes.symbols.push_back(size);
      sizes.values.emplace_back(std::max(dims[axis], size.range().min));
    }
    fits = dims[axis] <= bound && (!size.defined() || sizes.Of(size) == dims[axis]);
  }
  if (!fits) Invalid("the data has the shape [", Join(dims), "], but the model takes ", form.Text());
}

// Writes `data` into its ports `parts`. Inside containers the ports hold many values, of which this is number
// `row`.
void Store(const Data& data, const Form& form, const Sizes& sizes, std::span<Tensor> parts, int64_t row) {
  if (form.IsContainer()) {
    parts[0].Set(row, std::ssize(data.items));
    for (int64_t k = 0; k < data.items.size(); ++k) {
      Store(data.items[k], form.element(), sizes, parts.subspan(1), row * form.capacity + k);
    }
    return;
  }
  const int64_t start = row * sizes.RoomOf(form);
  for (int64_t k = 0; k < data.strings.size(); ++k) {
    int64_t at = (start + k) * form.capacity;
    for (const char byte : data.strings[k]) parts[0].Set(at++, static_cast<uint8_t>(byte));
  }
  const Tensor numbers = Converted(data.tensor, form.dtype);
  for (int64_t k = 0; k < numbers.size(); ++k) parts[0].Set(start + k, numbers.At(k));
  if (!form.Varies()) return;
  int64_t at = row * std::ssize(form.dims);
  for (const int64_t dim : data.shape()) parts[1].Set(at++, dim);
}

Scalar Element(const Tensor& part, int64_t position) {
  ONNXCC_CHECK(position < part.size(), "an output is smaller than its shape");
  return part.At(position);
}

Ints LoadDims(const Form& form, const Sizes& sizes, std::span<const Tensor> parts, int64_t row) {
  if (!form.Varies()) return sizes.Of(form.FixedShape());
  Ints dims;
  for (int64_t axis = 0; axis < form.dims.size(); ++axis) {
    const int64_t dim = Element(parts[1], row * std::ssize(form.dims) + axis);
    ONNXCC_CHECK(dim <= form.dims[axis].bound, "an output is larger than its capacity");
    if (dim >= 0) dims.push_back(dim);  // A tensor of a lower rank than its form ends its shape with -1.
  }
  return dims;
}

// The inverse of Store().
Data Load(const Form& form, const Sizes& sizes, std::span<const Tensor> parts, int64_t row) {
  Data data{.kind = KindOf(form)};
  if (form.IsContainer()) {
    const int64_t count = Element(parts[0], row);
    ONNXCC_CHECK(count <= form.capacity, "an output is longer than its capacity");
    for (int64_t k = 0; k < count; ++k) {
      data.items.push_back(Load(form.element(), sizes, parts.subspan(1), row * form.capacity + k));
    }
    return data;
  }
  const Ints dims = LoadDims(form, sizes, parts, row);
  const int64_t start = row * sizes.RoomOf(form);
  if (form.kind == Form::kTensor) {
    data.tensor = Tensor(form.dtype, dims);
    for (int64_t k = 0; k < data.tensor.size(); ++k) data.tensor.Set(k, Element(parts[0], start + k));
    return data;
  }
  data.dims = dims;
  for (int64_t k = start; k < start + ElementCount(dims); ++k) {
    std::string& text = data.strings.emplace_back();
    for (int64_t at = k * form.capacity; at < (k + 1) * form.capacity && Element(parts[0], at) != 0; ++at) {
      text.push_back(static_cast<char>(parts[0].At(at)));
    }
  }
  return data;
}

}  // namespace

Ints DimsAt(const Model& model, const Shape& shape, const Ints& sizes) {
  return Sizes{model.sizes, ToShape(sizes)}.Of(shape);
}

Arguments Encode(const Imported& imported, const DataSet& set, const Ints& earlier) {
  const Model& model = imported.model;
  const auto for_each_input = [&](const auto& visit) {
    for (const Terminal& input : imported.inputs) {
      if (model.StateOf(true, input.first_port) && !set.inputs.contains(input.name)) continue;
      InContext(Cat(set.name, ": input '", input.name, "'"), [&] {
        if (!set.inputs.contains(input.name)) Invalid("there is no data for it");
        visit(set.inputs.at(input.name), input);
      });
    }
  };
  Sizes sizes;
  for_each_input([&](const Data& data, const Terminal& input) { Match(data, *input.form, sizes); });
  for (size_t k = 0; k < model.sizes.size(); ++k) {
    const Expr& symbol = model.sizes[k];
    if (std::ranges::count(sizes.symbols, symbol) > 0) continue;
    // It is the length of a cache that carries on, or a size of an optional that is absent.
    const Feedback* cache = earlier.empty() ? nullptr : model.CacheOfLength(k);
    sizes.symbols.push_back(symbol);
    sizes.values.emplace_back(cache ? DimsAt(model, {model.LengthAfter(*cache)}, earlier)[0]
                                    : symbol.range().min);
  }
  Arguments arguments{.sizes = sizes.Of(model.sizes)};
  arguments.tensors.resize(model.inputs.size());
  for_each_input([&](const Data& data, const Terminal& input) {
    const auto ports = std::span(arguments.tensors).subspan(input.first_port);
    for (size_t k = 0; const FormPart& part : PartsOf(*input.form))
      ports[k++] = Tensor(part.type.dtype, sizes.Of(part.type.shape));
    Store(data, *input.form, sizes, ports, 0);
  });
  return arguments;
}

std::vector<Data> Decode(const Imported& imported, const Ints& sizes, const std::vector<Tensor>& results) {
  const Sizes known{imported.model.sizes, ToShape(sizes)};
  std::vector<Data> outputs;
  for (const Terminal& output : imported.outputs) {
    ONNXCC_CHECK(output.first_port + output.port_count <= results.size());
    outputs.push_back(Load(*output.form, known, std::span(results).subspan(output.first_port), 0));
  }
  return outputs;
}

}  // namespace onnxcc
