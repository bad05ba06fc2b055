#include "import/onnx/export.h"

#include <algorithm>

#include <import/onnx/schema.pb.h>
#include "support/error.h"

namespace onnxcc {
namespace {

using onnx::AttributeProto;

constexpr int64_t kOldestIrVersion = 4;  // Before it, initializers had to be inputs too.

void Write(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t dim : tensor.dims()) proto.add_dims(dim);
  proto.set_raw_data(tensor.Raw());
}

void Write(const Declaration& declared, onnx::ValueInfoProto& proto) {
  proto.set_name(declared.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(declared.element_type);
  auto& shape = *type.mutable_shape();
  for (const DeclaredDim& dim : declared.dims.value()) shape.add_dim()->set_dim_value(dim.size.value());
}

void Write(const Attribute& value, AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    proto.set_type(AttributeProto::TENSOR);
    Write(*tensor, *proto.mutable_t());
  } else if (const auto* integers = std::get_if<Ints>(&value)) {
    proto.set_type(AttributeProto::INTS);
    for (const int64_t x : *integers) proto.add_ints(x);
  } else if (const auto* reals = std::get_if<Floats>(&value)) {
    proto.set_type(AttributeProto::FLOATS);
    for (const double x : *reals) proto.add_floats(static_cast<float>(x));
  } else {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& x : std::get<Strings>(value)) proto.add_strings(x);
  }
}

void Write(const SourceNode& node, onnx::NodeProto& proto) {
  proto.set_name(node.name);
  proto.set_domain(node.domain);
  proto.set_op_type(node.type);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, attribute] : node.attributes) {
    AttributeProto& added = *proto.add_attribute();
    added.set_name(name);
    Write(attribute.value, added);
  }
}

}  // namespace

Declaration Declare(const std::string& name, const TensorType& type) {
  std::vector<DeclaredDim> dims;
  for (const Expr& dim : type.shape) dims.push_back({dim.AsInt()});
  return {.name = name, .element_type = static_cast<int>(type.dtype), .dims = dims};
}

std::string Serialize(const Source& source, const std::string& name) {
  onnx::ModelProto model;
  model.set_ir_version(std::max(source.ir_version, kOldestIrVersion));
  model.set_producer_name("onnxcc");
  for (const auto& [domain, version] : source.opsets) {
    if (!domain.empty() && !std::ranges::count(source.graph.nodes, domain, &SourceNode::domain)) continue;
    auto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(name);
  for (const Declaration& input : source.graph.inputs) Write(input, *graph.add_input());
  for (const Declaration& output : source.graph.outputs) Write(output, *graph.add_output());
  for (const auto& [key, literal] : source.graph.initializers) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(key);
    Write(literal.data.tensor, tensor);
  }
  for (const SourceNode& node : source.graph.nodes) Write(node, *graph.add_node());
  if (model.ByteSizeLong() > INT32_MAX)
    Unsupported(name, " would exceed the 2 GB that an ONNX file can hold");
  return model.SerializeAsString();
}

}  // namespace onnxcc
