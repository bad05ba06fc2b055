#include "import/opsets.h"

#include <algorithm>

#include "import/blockers.h"
#include "import/import.h"

namespace onnxcc {
namespace {

constexpr std::string_view kQonnx = "qonnx.custom_op.general";

// Brevitas and FINN wrote QONNX's operators in domains of their own before QONNX had one.
bool IsQonnx(const std::string& domain) {
  return domain == kQonnx || domain == "finn.custom_op.general" || domain == "onnx.brevitas";
}

}  // namespace

int64_t NewestOpset(const std::string& domain) {
  if (domain.empty()) return kNewestOpset;
  if (domain == "ai.onnx.ml") return 5;
  return IsQonnx(domain) ? 2 : 1;
}

const Operator& Resolve(const SourceNode& node, const Opsets& opsets) {
  const std::string name = node.QualifiedType();
  const std::string listed_name = IsQonnx(node.domain) ? Cat(kQonnx, ".", node.type) : name;
  const int64_t newest = NewestOpset(node.domain);
  if (FindOperator(listed_name, static_cast<int>(newest)) == nullptr) {
    const std::string advice = "\n  call a C function of yours for it with --custom-op " + ShellWord(name);
    Unsupported("the operator ", name, " is not supported", node.domain.empty() ? "" : advice);
  }
  const int64_t opset = opsets.at(node.domain);
  if (opset > newest) {
    Unsupported("opset ", opset, " of ", node.domain.empty() ? "ai.onnx" : node.domain,
                " is not supported\n  export the model with opset ", newest, " or older");
  }
  const Operator* found = FindOperator(listed_name, static_cast<int>(std::max<int64_t>(opset, 0)));
  if (found == nullptr) Unsupported(name, " is not supported in opset ", opset);
  return *found;
}

}  // namespace onnxcc
