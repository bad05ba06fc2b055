// Applying an ONNX operator without a model.
#pragma once

#include "ir/builder.h"
#include "ops/operator.h"
#include "ops/scope.h"
#include "support/error.h"

namespace onnxcc {

using Attributes = std::map<std::string, Attribute, std::less<>>;

struct LeafScope : Scope {
  using Scope::Scope;
  int64_t NodesBuilt() const override { return 0; }
  Outputs Run(std::string_view name, const std::vector<Datum>& /*arguments*/) override {
    Invalid("it has no graph '", name, "'");
  }
};

// The first output, in the newest opset.
inline Value Onnx(const std::string& type, const Values& inputs, Attributes attributes = {}) {
  OnnxNode node;
  node.type = type;
  node.version = 27;
  node.inputs.assign(inputs.begin(), inputs.end());
  node.wanted = {true};
  node.attributes = std::move(attributes);
  const Limits limits;
  Strings notes;
  LeafScope scope(limits, notes, type);
  scope.site.generator = Constant(Tensor(DType::kU64, {}));
  node.scope = &scope;
  const OriginScope origin({{type, "node"}});
  const Operator* op = FindOperator(type, node.version);
  if (op == nullptr) Unsupported(type);
  return op->formula(node)[0].tensor;
}

}  // namespace onnxcc
