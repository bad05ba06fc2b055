// One walk over the nodes in order. The symbols that some node defines start out hidden. Each becomes visible
// at its Size or its Loop, and is hidden again where its region ends.
#include "ir/verify.h"

#include <algorithm>
#include <variant>

#include <absl/container/flat_hash_set.h>
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using TensorTypes = std::vector<TensorType>;

std::string TypesText(const TensorTypes& types) { return Cat("(", Join(types), ")"); }

// What a formula may refer to beside the inputs of its node.
struct FormulaContext {
  Shape extents;
  std::optional<DType> accumulator;
  bool state = false;
};

class Verifier {
 public:
  void Run(const Graph& graph) {
    ForEachGraph(graph, [&](const Graph& region) {
      for (const auto& node : region.nodes) {
        if (const auto* size = node->As<SizeOp>()) hidden_.insert(size->symbol);
        if (const auto* loop = node->As<LoopOp>(); loop && loop->counter.Is(Op::kSymbol)) {
          hidden_.insert(loop->counter);
        }
      }
    });
    Region(graph);
  }

 private:
  template <typename... Parts>
  void Require(bool condition, const Parts&... parts) const {
    if (condition) return;
    if (node_ == nullptr) Fail(Fault::kInternal, "invalid IR: ", parts...);
    const std::string origins =
        Join(node_->origins, "", [](const Origin& o) { return Cat(" '", o.name, "'"); });
    Fail(Fault::kInternal, "invalid IR at the node", origins, " of type ", TypesText(node_->types), ": ",
         parts...);
  }

  void RequireTypes(std::string_view what, const TensorTypes& found, const TensorTypes& wanted) const {
    if (found != wanted)
      Require(false, what, " have the types ", TypesText(found), ", not ", TypesText(wanted));
  }

  void Region(const Graph& graph) {
    const Node* const owner = node_;
    absl::flat_hash_set<const Node*> defined;
    const auto is_defined = [&](Value v) {
      return defined.contains(v.node) && 0 <= v.result && v.result < v.node->types.size();
    };
    absl::flat_hash_set<Value> unseen_parameters(graph.parameters.begin(), graph.parameters.end());
    Require(unseen_parameters.size() == graph.parameters.size(), "a parameter is listed twice");
    for (const auto& node : graph.nodes) {
      node_ = node.get();
      Require(std::ranges::all_of(node->inputs, is_defined), "an input is not defined earlier in its region");
      Require(defined.insert(node_).second, "it appears twice");
      Require(!node->As<ParameterOp>() || unseen_parameters.erase(node->value()) == 1,
              "it is no listed parameter");
      ResultTypes();
      std::visit([&](const auto& op) { Kind(op, *node); }, node->kind);
    }
    node_ = owner;
    Require(unseen_parameters.empty(), "a parameter is not among the Parameter nodes");
    Require(std::ranges::all_of(graph.results, is_defined), "a result is not defined in its region");
    for (const auto& node : graph.nodes) {
      if (const auto* size = node->As<SizeOp>()) hidden_.insert(size->symbol);
    }
  }

  void ResultTypes() const {
    const bool any_number = node_->As<IfOp>() || node_->As<LoopOp>() || node_->As<CallOp>();
    Require(any_number || node_->types.size() == (node_->As<SizeOp>() ? 0 : 1), "it has ",
            node_->types.size(), " results");
    for (const TensorType& type : node_->types) {
      Require(type.dtype != DType::kIndex, "a tensor cannot hold indices");
      Dimensions(type.shape);
    }
  }

  void Dimensions(const Shape& shape) const {
    for (const Expr& dim : shape) {
      Formula(dim, DType::kIndex, {});
      Require(!dim.Contains(Op::kLoad), "the dimension ", dim, " reads a tensor");
      Require(dim.range().max >= 0, "the dimension ", dim, " is negative");
    }
  }

  void Formula(const Expr& e, DType type, const FormulaContext& context) const {
    Require(e.defined(), "an expression is missing");
    Require(e.dtype() == type, e, " has the type ", e.dtype(), ", not ", type);
    if (e.Is(Op::kConst)) return;
    for (const Expr& part : Subexpressions({e})) Subexpression(part, context);
  }

  void Subexpression(const Expr& e, const FormulaContext& context) const {
    Require(e.op() < Op::kLocal && e.lanes() == 1, e, " belongs in a Program");
    if (e.Is(Op::kAxis)) {
      const int number = static_cast<int>(e.payload());
      Require(number < context.extents.size(), "there is no axis ", e, " here");
      Require(e == Axis(number, context.extents[number]), e, " does not have the extent ",
              context.extents[number]);
    } else if (e.Is(Op::kSymbol)) {
      Require(!hidden_.contains(e), "the symbol ", e, " is not defined here");
    } else if (e.Is(Op::kAccumulator)) {
      Require(context.accumulator == e.dtype(), "there is no accumulator of type ", e.dtype(), " here");
    } else if (e.Is(Op::kState)) {
      Require(context.state, "there is no state here");
      Read(e, node_->value());
    } else if (e.Is(Op::kLoad)) {
      Require(std::ranges::count(node_->inputs, e.tensor()) > 0, "it loads a tensor that is not an input");
      Read(e, e.tensor());
    }
  }

  void Read(const Expr& e, Value tensor) const {
    Require(e.dtype() == tensor.dtype(), e, " does not have the type of its tensor");
    Require(e.operands().size() == tensor.rank(), e, " does not have ", tensor.rank(), " indices");
    for (const Expr& index : e.operands()) Require(index.dtype() == DType::kIndex, index, " is not an index");
  }

  void InputCount(size_t least, size_t most) const {
    Require(least <= node_->inputs.size() && node_->inputs.size() <= most, "it has ", node_->inputs.size(),
            " inputs");
  }

  void ScalarInput(size_t k, DType type) const {
    Require(k < node_->inputs.size() && TypeOf(node_->inputs[k]) == TensorType{type, {}}, "input ", k,
            " is not a scalar of type ", type);
  }

  void Kind(const ParameterOp& /*op*/, const Node& /*node*/) const { InputCount(0, 0); }

  void Kind(const ConstantOp& op, const Node& node) const {
    InputCount(0, 0);
    RequireTypes("the elements", {{op.tensor.dtype(), ToShape(op.tensor.dims())}}, node.types);
  }

  void Kind(const ComputeOp& op, const Node& node) const {
    const TensorType& type = node.types[0];
    FormulaContext context{type.shape};
    if (op.term.defined()) {
      Dimensions(op.window);
      Formula(op.term, op.term.dtype(), {Joined(type.shape, op.window)});
      context.accumulator = op.term.dtype();
    } else {
      Require(op.window.empty(), "it has a window but no term");
    }
    Formula(op.result, type.dtype, context);
  }

  void Kind(const ReshapeOp& /*op*/, const Node& node) const {
    InputCount(1, 1);
    Require(node.inputs[0].dtype() == node.types[0].dtype, "a reshape changes the element type");
    const std::optional<Ints> from = StaticDims(node.inputs[0].shape());
    const std::optional<Ints> to = StaticDims(node.types[0].shape);
    Require(!from || !to || ElementCount(*from) == ElementCount(*to), "a reshape changes the size");
  }

  void Kind(const ConcatOp& op, const Node& node) const {
    InputCount(1, SIZE_MAX);
    const TensorType& type = node.types[0];
    Require(0 <= op.axis && op.axis < type.shape.size(), "there is no axis ", op.axis);
    Expr total = 0;
    for (const Value part : node.inputs) {
      Require(part.dtype() == type.dtype && part.rank() == type.shape.size(),
              "a part has another type or rank");
      for (int axis = 0; axis < part.rank(); ++axis) {
        // Run-time sizes that may be equal are for a Check to compare.
        Require(axis == op.axis || !Proven(Ne(part.dim(axis), type.shape[axis])), "a part differs in axis ",
                axis);
      }
      total = total + part.dim(op.axis);
    }
    Require(total == type.shape[op.axis], "the parts add up to ", total);
  }

  void Kind(const UpdateOp& op, const Node& node) const {
    InputCount(1, SIZE_MAX);
    RequireTypes("the initial elements", {TypeOf(node.inputs[0])}, node.types);
    Dimensions(op.domain);
    const FormulaContext context{.extents = op.domain, .state = true};
    Require(op.indices.size() == node.types[0].shape.size(), "it writes at ", op.indices.size(), " indices");
    for (const Expr& index : op.indices) Formula(index, DType::kIndex, context);
    Formula(op.value, node.types[0].dtype, context);
    Formula(op.guard, DType::kBool, context);
  }

  void Kind(const SortOp& /*op*/, const Node& node) const {
    InputCount(1, 1);
    const Value keys = node.inputs[0];
    const Value pairs = node.value();
    Require(keys.dtype() == DType::kI32 || keys.dtype() == DType::kI64, "the keys are ", keys.dtype());
    Require(keys.rank() == 2 && pairs.rank() == 3, "it takes rows of keys, and gives rows of pairs");
    RequireTypes("the pairs", node.types, {{keys.dtype(), {keys.dim(0), pairs.dim(1), 2}}});
    Require(!Proven(pairs.dim(1) > keys.dim(1)), "it takes more keys than there are");
  }

  void Kind(const SizeOp& op, const Node& /*node*/) {
    InputCount(1, 1);
    ScalarInput(0, DType::kI64);
    Require(op.symbol.Is(Op::kSymbol) && hidden_.erase(op.symbol) == 1, op.symbol, " is not a new symbol");
  }

  void Kind(const CheckOp& /*op*/, const Node& node) const {
    InputCount(2, 2);
    ScalarInput(1, DType::kBool);
    RequireTypes("the checked elements", {TypeOf(node.inputs[0])}, node.types);
  }

  void Signature(const Graph& region, const TensorTypes& parameters) {
    Region(region);
    RequireTypes("the parameters of a region", TypesOf(region.parameters), parameters);
    RequireTypes("the results of a region", TypesOf(region.results), node_->types);
  }

  void Kind(const IfOp& op, const Node& node) {
    ScalarInput(0, DType::kBool);
    const TensorTypes captured = TypesOf({node.inputs.begin() + 1, node.inputs.end()});
    Signature(op.then_branch, captured);
    Signature(op.else_branch, captured);
  }

  void Kind(const LoopOp& op, const Node& node) {
    InputCount(node.types.size(), SIZE_MAX);
    const Values carried(node.inputs.begin(), node.inputs.begin() + std::ssize(node.types));
    RequireTypes("the carried inputs", TypesOf(carried), node.types);
    if (op.conditional) ScalarInput(0, DType::kBool);
    Formula(op.trips, DType::kIndex, {});
    Require(op.counter.Is(Op::kSymbol) && hidden_.erase(op.counter) == 1, op.counter, " is not a new symbol");
    Signature(op.body, TypesOf(node.inputs));
    hidden_.insert(op.counter);
  }

  void Kind(const CallOp& op, const Node& /*node*/) const {
    Require(!op.function.empty() && op.scratch_bytes >= 0,
            "the call has no function or a negative scratch size");
  }

  const Node* node_ = nullptr;
  absl::flat_hash_set<Expr> hidden_;  // The symbols that a node defines, while they are out of scope.
};

}  // namespace

void Verify(const Graph& graph) { Verifier().Run(graph); }

}  // namespace onnxcc
