#include "ops/control/subgraph.h"

#include "ops/checks.h"
#include "ops/scope.h"

namespace onnxcc {

Datums RunGraph(const OnnxNode& node, std::string_view name, const Datums& arguments, size_t count) {
  node.MarkRead(name);
  const Datums results = node.scope->Run(name, arguments);
  if (results.size() < count) Invalid("its ", name, " has ", results.size(), " outputs, but needs ", count);
  return Part(results, 0, count);
}

Value Condition(const Datum& condition) {
  if (!condition.tensor.defined()) Invalid("the condition must be a tensor");
  return Reshape(ExpectBool(condition.tensor), {});
}

}  // namespace onnxcc
