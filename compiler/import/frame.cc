#include "import/frame.h"

#include "support/error.h"

namespace onnxcc {

const std::optional<Datum>& Frame::Find(const std::string& name) const {
  const auto found = values.find(name);
  if (found != values.end()) return found->second;
  ONNXCC_CHECK(outer != nullptr, name);
  return outer->Find(name);
}

Value Frame::TensorNamed(const std::string& name) const {
  return name.empty() ? Value() : Find(name).value_or(Datum()).tensor;
}

}  // namespace onnxcc
