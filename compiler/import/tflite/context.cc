#include "import/tflite/context.h"

#include <algorithm>

namespace onnxcc::tflite {

std::string Context::NewName(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.insert(name).second) name = Cat(wanted, "_", ++repeats_[wanted]);
  return name;
}

size_t Context::VariableFor(const std::string& key, const std::string& wanted) {
  const auto [entry, is_new] = variable_of_key_.try_emplace(key, variables.size());
  if (is_new) variables.push_back({NewName(wanted)});
  return entry->second;
}

void Context::CountWork(int64_t operands) {
  constexpr int64_t kOperandsPerNode = 8;
  work_ += std::max(operands, kOperandsPerNode);
  if (work_ > kOperandsPerNode * kMaxModelNodes)
    Unsupported("the model expands to more than ", kMaxModelNodes, " nodes");
}

}  // namespace onnxcc::tflite
