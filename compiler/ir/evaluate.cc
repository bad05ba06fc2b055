#include "ir/evaluate.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include <numeric>
#include "ir/evaluate_hooks.h"
#include "ir/product.h"
#include "ir/shape.h"
#include "ir/strided_copy.h"

namespace onnxcc {
namespace {

using Tensors = std::vector<Tensor>;
using Sizes = absl::flat_hash_map<Expr, int64_t>;

constexpr int64_t kRowLength = 256;

// A longer sum of f32 is taken in f64, because its rounding errors would add up.
constexpr int64_t kLongestF32Sum = 4096;

// What TryEvaluate may spend on a node. A step is one element or one term of a reduction.
constexpr int64_t kLargestEvaluatedBytes = int64_t{1} << 28;  // Unless an input is larger.
constexpr double kMostSteps = 1 << 30;
constexpr double kStepsPerNode = 1 << 13;  // Generous, so that an endless loop is given up early.

// A sum of products runs as matrix products from so many terms on, unless a matrix would be larger than this.
constexpr int64_t kLeastTermsForMatrices = 4096;
constexpr int64_t kLargestMatrix = int64_t{1} << 28;

struct TooCostly : std::exception {};

void Advance(Ints& position, const Ints& dims) {
  for (size_t axis = dims.size(); axis-- > 0 && ++position[axis] == dims[axis];) position[axis] = 0;
}

// Evaluates expressions at a row of points at a time, which spreads the cost of interpreting them.
class RowMachine {
 public:
  using TensorOf = std::function<const Tensor*(const Expr& load)>;

  RowMachine(const Exprs& roots, int64_t length, const Sizes& sizes, const TensorOf& tensor_of) {
    const Exprs all = Subexpressions(roots);
    storage_.resize(all.size() * length);
    for (const Expr& e : all) {
      Scalar* row = &storage_[rows_.size() * length];
      rows_[e] = row;
      if (e.Is(Op::kConst) || e.Is(Op::kSymbol)) {
        ONNXCC_CHECK(e.Is(Op::kConst) || sizes.contains(e), e, " has no value");
        std::fill_n(row, length, e.Is(Op::kConst) ? e.payload() : sizes.at(e));
      } else if (e.Is(Op::kAxis)) {
        axes_.emplace_back(e.payload(), row);
      } else if (!e.Is(Op::kAccumulator)) {
        Step& step = steps_.emplace_back(Step{e, row});
        for (const Expr& operand : e.operands()) step.operands.push_back(rows_.at(operand));
        if (e.Is(Op::kLoad) || e.Is(Op::kState)) step.tensor = tensor_of(e);
      }
    }
  }

  // Lets the hooks see the operations, which are those of `node`.
  void Attach(const EvaluationHooks& hooks, const Node& node) {
    if (!hooks.filter_for) return;
    for (Step& step : steps_) step.filter = hooks.filter_for(node, step.e);
  }

  bool has_filters() const {
    return std::ranges::any_of(steps_, [](const Step& step) { return step.filter != nullptr; });
  }

  Scalar* Row(const Expr& e) { return rows_.at(e); }

  // Gives points [begin, end) of the row this position along the axes from `first` on.
  void Place(int64_t begin, int64_t end, int64_t first, const Ints& position) {
    for (const auto& [number, row] : axes_) {
      if (number >= first && number - first < std::ssize(position))
        std::fill(row + begin, row + end, position[number - first]);
    }
  }

  // Gives the row `count` consecutive positions of a tensor, from the element `first` on.
  void PlaceInOrder(int64_t first, int64_t count, const Ints& dims) {
    for (const auto& [number, row] : axes_) {
      if (number >= std::ssize(dims)) continue;
      int64_t run = 1;
      for (size_t axis = number + 1; axis < dims.size(); ++axis) run *= dims[axis];
      int64_t position = first / run % dims[number];
      for (int64_t k = 0, left = run - first % run; k < count; ++k) {
        row[k] = position;
        if (--left > 0) continue;
        left = run;
        if (++position == dims[number]) position = 0;
      }
    }
  }

  void Run(size_t count) {
    for (const Step& step : steps_) {
      if (step.tensor) {
        Load(step, count);
      } else {
        Apply(step.e.op(), step.e.operand(0).dtype(), step.e.dtype(), step.operands, {step.row, count});
      }
      if (step.filter) step.filter(step.operands, {step.row, count});
    }
  }

 private:
  struct Step {
    Expr e;
    Scalar* row;
    std::vector<const Scalar*> operands;
    const Tensor* tensor = nullptr;
    RowFilter filter;
  };

  static void Load(const Step& step, size_t count) {
    constexpr Scalar kOutside = -1;
    Scalar* const positions = step.row;
    std::fill_n(positions, count, 0);
    for (size_t axis = 0; const int64_t dim : step.tensor->dims()) {
      const Scalar* indices = step.operands[axis++];
      for (size_t k = 0; k < count; ++k) {
        const bool inside =
            positions[k] != kOutside && static_cast<uint64_t>(indices[k]) < static_cast<uint64_t>(dim);
        positions[k] = inside ? positions[k] * dim + indices[k] : kOutside;
      }
    }
    step.tensor->Gather({positions, count});
  }

  std::vector<Scalar> storage_;
  absl::flat_hash_map<Expr, Scalar*> rows_;
  std::vector<std::pair<int64_t, Scalar*>> axes_;
  std::vector<Step> steps_;
};

class Evaluator {
 public:
  explicit Evaluator(EvaluationHooks hooks = {}) : hooks_(std::move(hooks)) {}

  // From here on, work past the limits throws TooCostly.
  void Limit() { steps_left_ = kMostSteps; }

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
      if (inputs[k].dtype() == parameter.dtype() && inputs[k].dims() == Dims(parameter.shape())) continue;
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
    if (const auto* op = node.As<ComputeOp>()) return {RunCompute(node, *op, inputs)};
    if (const auto* op = node.As<ConcatOp>()) return {RunConcat(node, *op, inputs)};
    if (const auto* op = node.As<UpdateOp>()) return {RunUpdate(node, *op, inputs)};
    if (node.As<SortOp>()) return {RunSort(node, inputs[0])};
    if (const auto* op = node.As<LoopOp>()) return RunLoop(*op, std::move(inputs));
    if (node.As<ReshapeOp>()) return {inputs[0].Reshaped(Dims(node.types[0].shape))};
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

  void Charge(const Node& node, const Tensors& inputs) {
    int64_t read = 0;
    for (const Tensor& input : inputs) read = std::max(read, ByteSize(input.dtype(), input.size()));
    const auto count = [&](const Shape& shape) { return static_cast<double>(ElementCount(Dims(shape))); };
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

  int64_t Size(const Expr& size) const {
    if (size.Is(Op::kConst)) return size.payload();
    RowMachine machine({size}, 1, sizes_, nullptr);
    machine.Run(1);
    return std::max<int64_t>(*machine.Row(size), 0);
  }

  Ints Dims(const Shape& shape) const {
    Ints dims;
    for (const Expr& dim : shape) dims.push_back(Size(dim));
    return dims;
  }

  static RowMachine::TensorOf Operands(const Node& node, const Tensors& inputs,
                                       const Tensor* state = nullptr) {
    return [&node, &inputs, state](const Expr& e) {
      return e.Is(Op::kState) ? state
                              : &inputs.at(std::ranges::find(node.inputs, e.tensor()) - node.inputs.begin());
    };
  }

  // `e` at each position of `dims`, without a reduction and unseen by the hooks.
  Tensor Map(const Expr& e, const Ints& dims, const RowMachine::TensorOf& operands) const {
    if (e.Is(Op::kLoad)) {
      if (auto copy = StridedCopy(e, *operands(e), dims)) return *std::move(copy);
    }
    Tensor out(e.dtype(), dims);
    RowMachine machine({e}, kRowLength, sizes_, operands);
    for (int64_t start = 0; start < out.size(); start += kRowLength) {
      const int64_t count = std::min(kRowLength, out.size() - start);
      machine.PlaceInOrder(start, count, dims);
      machine.Run(count);
      out.Set(start, {machine.Row(e), static_cast<size_t>(count)});
    }
    return out;
  }

  // The sums of a contraction by way of matrices, which is many times as fast and gives the same bits.
  std::optional<Tensor> SumProducts(const Node& node, const ComputeOp& op, const Tensors& inputs,
                                    DType sum_type) const {
    if (op.reducer != Reducer::kSum || !op.term.Is(Op::kMul) ||
        (op.term.dtype() != DType::kF32 && op.term.dtype() != DType::kI32)) {
      return std::nullopt;
    }
    const Shape& shape = node.types[0].shape;
    const Ints extents = Dims(Joined(shape, op.window));
    if (ElementCount(extents) < (hooks_.see_factor ? 1 : kLeastTermsForMatrices)) return std::nullopt;
    const ProductAxes axes(shape, op);
    const auto extents_of = [&](const Ints& numbers) {
      return Capacities(Permuted(ToShape(extents), numbers));
    };
    const auto count = [&](const Ints& numbers) { return ElementCount(extents_of(numbers)); };
    if (std::max(count(axes.OfMatrix(0)), count(axes.OfMatrix(1))) > kLargestMatrix) return std::nullopt;
    std::array<Tensor, 2> matrices;
    for (size_t k = 0; k < matrices.size(); ++k) {
      const Expr& factor = op.term.operand(k);
      Ints numbers = axes.OfMatrix(k);
      std::erase_if(numbers, [&](int64_t number) { return extents[number] == 1; });
      const Ints dims = extents_of(numbers);
      Exprs from = Axes(Joined(shape, op.window));
      Exprs to(from.size(), 0);
      for (size_t place = 0; place < numbers.size(); ++place)
        to[numbers[place]] = Axis(static_cast<int>(place), dims[place]);
      for (const Expr& symbol : Collect(factor, Op::kSymbol)) {
        from.push_back(symbol);
        to.emplace_back(sizes_.at(symbol));
      }
      matrices[k] = Map(Substitute(factor, from, to), dims, Operands(node, inputs))
                        .Reshaped({count(axes.batch), count(axes.window), count(axes.own[k])});
      if (hooks_.see_factor) hooks_.see_factor(node, factor, matrices[k]);
    }
    return MultiplyMatrices(axes, matrices, Dims(shape), sum_type);
  }

  Tensor RunCompute(const Node& node, const ComputeOp& op, const Tensors& inputs) const {
    if (op.result.Is(Op::kLoad)) {
      const Tensor& source = *Operands(node, inputs)(op.result);
      if (auto copy = StridedCopy(op.result, source, Dims(node.types[0].shape))) return *std::move(copy);
    }
    Tensor out(node.types[0].dtype, Dims(node.types[0].shape));
    const int64_t length = std::clamp<int64_t>(out.size(), 1, kRowLength);
    const Ints window = Dims(op.window);
    const bool reduces = op.term.defined();
    Expr accumulator;
    Expr combined;
    Expr result = op.result;
    if (reduces) {
      const DType type = op.term.dtype();
      const bool drifts =
          op.reducer == Reducer::kSum && type == DType::kF32 && ElementCount(window) > kLongestF32Sum;
      accumulator = Accumulator(drifts ? DType::kF64 : type);
      combined = Combine(op.reducer, accumulator, Cast(accumulator.dtype(), op.term));
      result = Substitute(result, {Accumulator(type)}, {Cast(type, accumulator)});
    }
    RowMachine reduction({combined, accumulator}, length, sizes_, Operands(node, inputs));
    RowMachine epilogue({result, accumulator}, length, sizes_, Operands(node, inputs));
    reduction.Attach(hooks_, node);
    epilogue.Attach(hooks_, node);
    const std::optional<Tensor> products = reduces && !reduction.has_filters()
                                               ? SumProducts(node, op, inputs, accumulator.dtype())
                                               : std::nullopt;
    for (int64_t start = 0; start < out.size(); start += length) {
      const int64_t count = std::min(length, out.size() - start);
      epilogue.PlaceInOrder(start, count, out.dims());
      if (products) {
        Scalar* sums = epilogue.Row(accumulator);
        std::iota(sums, sums + count, start);
        products->Gather({sums, static_cast<size_t>(count)});
      } else if (reduces) {
        reduction.PlaceInOrder(start, count, out.dims());
        Scalar* sums = reduction.Row(accumulator);
        const Scalar* next = reduction.Row(combined);
        std::fill_n(sums, count, Identity(op.reducer, accumulator.dtype()).payload());
        Ints tap(window.size());
        for (int64_t left = ElementCount(window); left > 0; --left, Advance(tap, window)) {
          reduction.Place(0, count, out.rank(), tap);
          reduction.Run(count);
          std::copy_n(next, count, sums);
        }
        std::copy_n(sums, count, epilogue.Row(accumulator));
      }
      epilogue.Run(count);
      out.Set(start, {epilogue.Row(result), static_cast<size_t>(count)});
    }
    return out;
  }

  Tensor RunConcat(const Node& node, const ConcatOp& op, const Tensors& parts) const {
    Tensor out(node.types[0].dtype, Dims(node.types[0].shape));
    const int64_t rows = ElementCount({out.dims().begin(), out.dims().begin() + op.axis});
    for (int64_t row = 0, next = 0; row < rows; ++row) {
      for (const Tensor& part : parts) {
        const int64_t length = part.size() / rows;
        for (int64_t k = 0; k < length; ++k) out.Set(next++, part.At(row * length + k));
      }
    }
    return out;
  }

  Tensor RunUpdate(const Node& node, const UpdateOp& op, Tensors& inputs) const {
    const Exprs roots = Joined(op.indices, {op.value, op.guard});
    Tensor state = ReadsInitial(node) ? inputs[0] : std::exchange(inputs[0], Tensor());
    RowMachine machine(roots, 1, sizes_, Operands(node, inputs, &state));
    machine.Attach(hooks_, node);
    const Ints domain = Dims(op.domain);
    Ints point(domain.size());
    for (int64_t left = ElementCount(domain); left > 0; --left, Advance(point, domain)) {
      machine.Place(0, 1, 0, point);
      machine.Run(1);
      bool writes = *machine.Row(op.guard) != 0;
      int64_t position = 0;
      for (int axis = 0; axis < state.rank() && writes; ++axis) {
        const int64_t index = *machine.Row(op.indices[axis]);
        writes = index >= 0 && index < state.dims()[axis];
        position = position * state.dims()[axis] + index;
      }
      if (writes) state.Set(position, *machine.Row(op.value));
    }
    return state;
  }

  Tensor RunSort(const Node& node, const Tensor& keys) const {
    Tensor out(keys.dtype(), Dims(node.types[0].shape));
    const int64_t length = keys.dims()[1];
    const int64_t count = std::min(out.dims()[1], length);
    std::vector<std::pair<Scalar, int64_t>> pairs(length);
    for (int64_t row = 0; row < keys.dims()[0]; ++row) {
      for (int64_t k = 0; k < length; ++k) pairs[k] = {keys.At(row * length + k), k};
      std::ranges::partial_sort(pairs, pairs.begin() + count);
      for (int64_t k = 0; k < count; ++k) {
        out.Set((row * out.dims()[1] + k) * 2, pairs[k].first);
        out.Set((row * out.dims()[1] + k) * 2 + 1, pairs[k].second);
      }
    }
    return out;
  }

  Tensors RunLoop(const LoopOp& op, Tensors inputs) {
    const Tensors fixed(inputs.begin() + std::ssize(op.body.results), inputs.end());
    inputs.resize(op.body.results.size());
    const int64_t trips = Size(op.trips);
    for (int64_t trip = 0; trip < trips && (!op.conditional || inputs[0].At(0)); ++trip) {
      Spend(kStepsPerNode);
      sizes_[op.counter] = trip;
      inputs.insert(inputs.end(), fixed.begin(), fixed.end());
      inputs = Run(op.body, std::move(inputs));
    }
    return inputs;
  }

  EvaluationHooks hooks_;
  Sizes sizes_;
  std::optional<double> steps_left_;
};

bool Calls(const Node& node) {
  return node.As<CallOp>() || std::ranges::any_of(RegionsOf(node), [](const Graph* region) {
           return std::ranges::any_of(region->nodes, [](const auto& inner) { return Calls(*inner); });
         });
}

bool CanEvaluate(const Node& node) {
  return !node.As<ParameterOp>() && !Calls(node) && FreeSymbols(node).empty();
}

}  // namespace

RunFailure::RunFailure(RunError code)
    : Error(Fault::kInvalid, Cat("the run stops with error ", static_cast<int>(code))), code_(code) {}

Tensors Evaluate(const Graph& graph, const Tensors& inputs) { return Evaluate(graph, inputs, {}); }

Tensors Evaluate(const Graph& graph, const Tensors& inputs, const EvaluationHooks& hooks) {
  ONNXCC_CHECK(inputs.size() == graph.parameters.size());
  Evaluator evaluator(hooks);
  evaluator.BindSizes(graph, inputs);
  return evaluator.Run(graph, inputs);
}

Tensors Evaluate(const Node& node, const Tensors& inputs) { return Evaluator().Run(node, inputs); }

std::optional<Tensors> TryEvaluate(const Node& node, const Tensors& inputs) {
  if (!CanEvaluate(node)) return std::nullopt;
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

std::optional<Tensor> TryEvaluate(Value value) {
  // Which nodes depend on the data is remembered, or each question would walk back to the model's inputs.
  thread_local absl::flat_hash_set<int64_t> variable;
  // So are small answers, or each would walk back to the constants.
  constexpr int64_t kLargestAnswer = 1024;
  constexpr size_t kMostAnswers = 1024;
  thread_local absl::flat_hash_map<int64_t, Tensors> answers;
  absl::flat_hash_map<const Node*, Tensors> known;
  std::vector<const Node*> path = {value.node};
  const auto give_up = [&] {
    for (const Node* node : path) variable.insert(node->serial);
    return std::nullopt;
  };
  while (!path.empty()) {
    const Node& node = *path.back();
    if (const auto answer = answers.find(node.serial); answer != answers.end()) {
      known[&node] = answer->second;
      path.pop_back();
      continue;
    }
    const auto is_variable = [&](Value input) { return variable.contains(input.node->serial); };
    if (variable.contains(node.serial) || std::ranges::any_of(node.inputs, is_variable) || !CanEvaluate(node))
      return give_up();
    const auto missing =
        std::ranges::find_if(node.inputs, [&](Value input) { return !known.contains(input.node); });
    if (missing != node.inputs.end()) {
      path.push_back(missing->node);
      continue;
    }
    Tensors inputs;
    for (Value input : node.inputs) inputs.push_back(known.at(input.node)[input.result]);
    std::optional<Tensors> results = TryEvaluate(node, inputs);
    if (!results) return give_up();
    known[&node] = *std::move(results);
    path.pop_back();
  }
  const Tensors& results = known.at(value.node);
  if (answers.size() == kMostAnswers) answers.clear();
  if (results.size() == 1 && results[0].size() <= kLargestAnswer) answers[value.node->serial] = results;
  return results[value.result];
}

}  // namespace onnxcc
