#include "export/writer.h"

#include <algorithm>

#include "ir/shape.h"

namespace onnxcc {

std::string OnnxWriter::NewName(const std::string& stem) {
  while (true) {
    std::string name = Cat(layer_, layer_.empty() ? "" : "/", stem, "_", names_++);
    if (!reserved_.contains(name)) return name;
  }
}

Named OnnxWriter::Initializer(const Tensor& tensor) {
  std::string& name = initializers_[{tensor.dtype(), tensor.dims(), std::string(tensor.bytes())}];
  if (name.empty()) {
    name = NewName("constant");
    graph_.initializers[name].data.tensor = tensor;
  }
  return {name, tensor.dims()};
}

Named OnnxWriter::List(const Ints& values) {
  return Initializer(Tensor::FromInts(DType::kI64, {std::ssize(values)}, values));
}

Named OnnxWriter::Add(const std::string& type, const std::vector<Named>& inputs, Ints dims,
                      const Attributes& attributes) {
  const std::string name = NewName(type);
  SourceNode& node = graph_.nodes.emplace_back(SourceNode{.name = name, .type = type, .outputs = {name}});
  for (const Named& input : inputs) node.inputs.push_back(input.name);
  for (const auto& [key, value] : attributes) node.attributes[key].value = value;
  return {name, std::move(dims)};
}

Named OnnxWriter::Reshaped(const Named& x, const Ints& dims) {
  return x.dims == dims ? x : Add("Reshape", {x, List(dims)}, dims);
}

Named OnnxWriter::Transposed(const Named& x, const Ints& order) {
  Ints dims;
  Ints moved;  // An axis of one position can go anywhere without moving an element.
  for (const int64_t axis : order) {
    dims.push_back(x.dims[axis]);
    if (dims.back() != 1) moved.push_back(axis);
  }
  return std::ranges::is_sorted(moved) ? Reshaped(x, dims) : Add("Transpose", {x}, dims, {{"perm", order}});
}

Named OnnxWriter::Expanded(const Named& x, const Ints& dims) {
  return ElementCount(x.dims) == ElementCount(dims) ? Reshaped(x, dims)
                                                    : Add("Expand", {x, List(dims)}, dims);
}

}  // namespace onnxcc
