#include "analysis/fixed.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "ir/builder.h"

namespace onnxcc {
namespace {

// The type of origin that marks a fixed parameter.
constexpr std::string_view kInitializer = "Initializer";

constexpr size_t kMostAnswersKept = 1 << 21;

// The phase of a node whatever its inputs are.
Phase OwnPhase(const Node& node) {
  if (node.As<ParameterOp>()) {
    return !node.origins.empty() && node.origins[0].type == kInitializer ? Phase::kPreparation : Phase::kRun;
  }
  const bool has_effect = node.As<CallOp>() || node.As<SizeOp>() || node.As<CheckOp>();
  return has_effect || !FreeSymbols(node).empty() ? Phase::kRun : Phase::kCompilation;
}

}  // namespace

Phase PhaseOf(const Node& root) {
  // Nodes never change, so an answer is kept. Otherwise each question would walk back to the parameters.
  thread_local absl::flat_hash_map<int64_t, Phase> phases;
  if (phases.size() > kMostAnswersKept) phases.clear();
  for (std::vector<const Node*> pending = {&root}; !pending.empty();) {
    const Node& node = *pending.back();
    const size_t before = pending.size();
    Phase phase = Phase::kCompilation;
    for (const Value input : node.inputs) {
      const auto found = phases.find(input.node->serial);
      if (found == phases.end()) {
        pending.push_back(input.node);
      } else {
        phase = std::max(phase, found->second);
      }
    }
    if (pending.size() > before) continue;
    if (!phases.contains(node.serial))
      phases[node.serial] = phase == Phase::kRun ? phase : std::max(phase, OwnPhase(node));
    pending.pop_back();
  }
  return phases.at(root.serial);
}

bool IsPrepared(Value value) { return PhaseOf(*value.node) == Phase::kPreparation; }

Value FixedParameter(const TensorType& type, const std::string& name) {
  const OriginScope origins({{std::string(kInitializer), name}});
  return Parameter(type);
}

bool IsFixed(Value value) { return ConstantOf(value) != nullptr || IsPrepared(value); }

bool IsFixedFormula(const Expr& e) {
  return !e.Contains(Op::kSymbol) && !e.Contains(Op::kAccumulator) && !e.Contains(Op::kState) &&
         std::ranges::all_of(Collect(e, Op::kLoad), [](const Expr& load) { return IsFixed(load.tensor()); });
}

int64_t WeightBytes(const Node& node) {
  int64_t bytes = 0;
  for (const Value input : node.inputs) bytes += IsFixed(input) ? CapacityBytes(input) : 0;
  return bytes;
}

bool IsWorthPreparing(const Node& node) {
  if (!IsPrepared(node.value())) return false;
  int64_t read = 0;
  for (const Value input : node.inputs) read += CapacityBytes(input);
  const auto* op = node.As<ComputeOp>();
  return CapacityBytes(node.value()) <= read && !(op && op->result.Contains(Op::kDequantize));
}

}  // namespace onnxcc
