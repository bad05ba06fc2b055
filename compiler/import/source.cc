#include "import/source.h"

#include <algorithm>

#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {

void CheckSize(const Shape& shape) {
  if (shape.size() > kMaxTensorRank)
    Unsupported("a rank of ", shape.size(), " is above the limit of ", kMaxTensorRank);
  double elements = 1;
  for (const int64_t bound : Capacities(shape)) elements *= static_cast<double>(std::max<int64_t>(bound, 1));
  if (elements > kIndexLimit) {
    Unsupported("the shape ", ShapeText(shape), " can exceed the limit of ", kIndexLimit, " elements");
  }
}

DType ElementType(int code) {
  if (code == kComplex64Code || code == kComplex128Code) Unsupported("complex numbers are not supported");
  const std::optional<DType> type = DTypeFromOnnx(code);
  if (!type) Unsupported("the element type ", code, " is not known");
  return *type;
}

Data::Kind Declaration::kind() const {
  if (!containers.empty() && !is_map) return containers[0];
  return HoldsStrings() ? Data::kStrings : Data::kTensor;
}

std::string SourceNode::Subject() const { return Cat("node '", name, "' (", QualifiedType(), ")"); }

Strings SourceNode::Uses() const {
  Strings names = inputs;
  std::erase(names, "");
  for (const auto& [key, attribute] : attributes) {
    if (attribute.graph) std::ranges::copy(attribute.graph->captures, std::back_inserter(names));
  }
  return names;
}

std::set<std::string> SourceGraph::Names() const {
  std::set<std::string> names;
  for (const Declaration& input : inputs) names.insert(input.name);
  for (const auto& [name, literal] : initializers) names.insert(name);
  for (const SourceNode& node : nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return names;
}

}  // namespace onnxcc
