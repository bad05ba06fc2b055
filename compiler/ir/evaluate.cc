// Runs the nodes of a graph in order, and frees each tensor after its last reader. Run-time sizes and loop
// counters are kept in one table of symbols. For TryEvaluate(), each node is charged for its work beforehand.
#include "ir/evaluate.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "ir/evaluate_hooks.h"
#include "ir/evaluate_kernels.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

using Tensors = std::vector<Tensor>;

// What TryEvaluate may spend on a node. A step is one element or one term of a reduction.
constexpr int64_t kLargestEvaluatedBytes = int64_t{1} << 28;  // Unless an input is larger.
constexpr double kMostSteps = 1 << 30;
constexpr double kStepsPerNode = 1 << 13;  // Generous, so that an endless loop is given up early.

struct TooCostly : std::exception {};

class Evaluator {
 public:
  explicit Evaluator(EvaluationHooks hooks = {}) : hooks_(std::move(hooks)) {}

  // From here on, work past the limits throws TooCostly.
  void Limit() { steps_left_ = kMostSteps; }

  // Takes the caller's sizes from the shapes of `inputs`, and refuses inputs that then do not fit.
  void BindSizes(const Graph& graph, const Tensors& inputs) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Shape& shape = graph.parameters[k].shape();
      for (size_t axis = 0; axis < shape.size() && axis < inputs[k].rank(); ++axis) {
        if (shape[axis].Is(Op::kSymbol) && !sizes_.contains(shape[axis]))
          Define(shape[axis], inputs[k].dims()[axis]);
      }
    }
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Value parameter = graph.parameters[k];
      if (inputs[k].dtype() == parameter.dtype() && inputs[k].dims() == kernels_.Dims(parameter.shape()))
        continue;
      Invalid("input ", k, " is ", inputs[k].dtype(), "[", Join(inputs[k].dims()), "], not ",
              TypeOf(parameter));
    }
  }

  // A tensor is handed to its last reader, which may then write it in place.
  Tensors Run(const Graph& graph, Tensors arguments) {
    absl::flat_hash_map<Value, int> uses;
    for (const auto& node : graph.nodes) {
      for (Value input : node->inputs) ++uses[input];
    }
    for (Value result : graph.results) ++uses[result];
    absl::flat_hash_map<Value, Tensor> known;
    const auto define = [&](const Values& values, Tensors tensors) {
      for (size_t k = 0; k < values.size(); ++k) known.emplace(values[k], std::move(tensors[k]));
    };
    const auto take = [&](const Values& values) {
      Tensors tensors;
      for (Value value : values) {
        tensors.push_back(known.at(value));
        if (--uses[value] == 0) known.erase(value);
      }
      return tensors;
    };
    define(graph.parameters, std::move(arguments));
    for (const auto& node : graph.nodes) {
      if (node->As<ParameterOp>()) continue;
      Tensors inputs = take(node->inputs);
      const auto run = [&] { return Run(*node, std::move(inputs)); };
      define(node->values(), hooks_.around ? hooks_.around(*node, run) : run());
    }
    return take(graph.results);
  }

  Tensors Run(const Node& node, Tensors inputs) {
    if (const auto* op = node.As<ConstantOp>()) return {op->tensor};
    if (steps_left_) Charge(node, inputs);
    if (const auto* op = node.As<ComputeOp>()) return {kernels_.RunCompute(node, *op, inputs)};
    if (const auto* op = node.As<ConcatOp>()) return {kernels_.RunConcat(node, *op, inputs)};
    if (const auto* op = node.As<UpdateOp>()) return {kernels_.RunUpdate(node, *op, inputs)};
    if (node.As<SortOp>()) return {kernels_.RunSort(node, inputs[0])};
    if (const auto* op = node.As<LoopOp>()) return RunLoop(*op, std::move(inputs));
    if (node.As<ReshapeOp>()) return {inputs[0].Reshaped(kernels_.Dims(node.types[0].shape))};
    if (const auto* op = node.As<SizeOp>()) {
      Define(op->symbol, inputs[0].At(0));
      return {};
    }
    if (const auto* op = node.As<CheckOp>()) {
      if (!inputs[1].At(0)) throw RunFailure(op->error);
      return {inputs[0]};
    }
    if (const auto* op = node.As<IfOp>()) {
      return Run(inputs[0].At(0) ? op->then_branch : op->else_branch, {inputs.begin() + 1, inputs.end()});
    }
    const std::string& glue = std::get<CallOp>(node.kind).function;
    Unsupported("the evaluator cannot call ", glue.substr(0, glue.find('#')),
                "\n  give the outputs that it should lead to with --data");
  }

 private:
  void Spend(double steps) {
    if (steps_left_ && (*steps_left_ -= steps) < 0) throw TooCostly();
  }

  // Pays for a node before it runs. The nodes inside its regions pay for themselves.
  void Charge(const Node& node, const Tensors& inputs) {
    int64_t read = 0;
    for (const Tensor& input : inputs) read = std::max(read, ByteSize(input.dtype(), input.size()));
    const auto count = [&](const Shape& shape) {
      return static_cast<double>(ElementCount(kernels_.Dims(shape)));
    };
    Spend(kStepsPerNode);
    if (node.As<ReshapeOp>() || node.As<CheckOp>()) return;
    if (const auto* op = node.As<UpdateOp>()) return Spend(count(op->domain));
    const auto* compute = node.As<ComputeOp>();
    for (Value value : node.values()) {
      if (CapacityBytes(value) > std::max(read, kLargestEvaluatedBytes)) throw TooCostly();
      Spend(count(value.shape()) * (compute ? count(compute->window) : 1));
    }
  }

  void Define(const Expr& symbol, int64_t value) {
    if (!symbol.range().Contains({value, value})) throw RunFailure(RunError::kSize);
    sizes_[symbol] = value;
  }

  // `inputs` starts with the carried tensors.
  Tensors RunLoop(const LoopOp& op, Tensors inputs) {
    const Tensors fixed(inputs.begin() + std::ssize(op.body.results), inputs.end());
    inputs.resize(op.body.results.size());
    const int64_t trips = kernels_.Size(op.trips);
    for (int64_t trip = 0; trip < trips && (!op.conditional || inputs[0].At(0)); ++trip) {
      Spend(kStepsPerNode);
      sizes_[op.counter] = trip;
      inputs.insert(inputs.end(), fixed.begin(), fixed.end());
      inputs = Run(op.body, std::move(inputs));
    }
    return inputs;
  }

  EvaluationHooks hooks_;
  SymbolValues sizes_;
  KernelEvaluator kernels_{sizes_, hooks_};
  std::optional<double> steps_left_;
};

bool Calls(const Node& node) {
  return node.As<CallOp>() || std::ranges::any_of(RegionsOf(node), [](const Graph* region) {
           return std::ranges::any_of(region->nodes, [](const auto& inner) { return Calls(*inner); });
         });
}

}  // namespace

RunFailure::RunFailure(RunError code)
    : Error(Fault::kInvalid, Cat("the run stops with error ", static_cast<int>(code))), code_(code) {}

bool IsSelfContained(const Node& node) {
  return !node.As<ParameterOp>() && !Calls(node) && FreeSymbols(node).empty();
}

Tensors Evaluate(const Graph& graph, const Tensors& inputs) { return Evaluate(graph, inputs, {}); }

Tensors Evaluate(const Graph& graph, const Tensors& inputs, const EvaluationHooks& hooks) {
  ONNXCC_CHECK(inputs.size() == graph.parameters.size());
  Evaluator evaluator(hooks);
  evaluator.BindSizes(graph, inputs);
  return evaluator.Run(graph, inputs);
}

Tensors Evaluate(const Node& node, const Tensors& inputs) { return Evaluator().Run(node, inputs); }

std::optional<Tensors> TryEvaluate(const Node& node, const Tensors& inputs) {
  if (!IsSelfContained(node)) return std::nullopt;
  Evaluator evaluator;
  evaluator.Limit();
  try {
    return evaluator.Run(node, inputs);
  } catch (const RunFailure&) {
    return std::nullopt;  // The run reports it, if it gets there.
  } catch (const TooCostly&) {
    return std::nullopt;
  }
}

}  // namespace onnxcc
