// A Compute is evaluated for a row of outputs at a time: the window goes by once while the row's accumulators
// grow, and then the epilogue runs. Two shortcuts give the same bits much faster. A lone load at affine
// indices is a strided copy (ir/strided_copy.h), and a large sum of products is a matrix product
// (ir/product.h).
#include "ir/evaluate_kernels.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/product.h"
#include "ir/shape.h"
#include "ir/strided_copy.h"

namespace onnxcc {
namespace {

constexpr int64_t kRowLength = 256;

// A longer sum of f32 is taken in f64, because its rounding errors would add up.
constexpr int64_t kLongestF32Sum = 4096;

// A sum of products runs as matrix products from so many terms on, unless a matrix would be larger than this.
constexpr int64_t kLeastTermsForMatrices = 4096;
constexpr int64_t kLargestMatrix = int64_t{1} << 28;

// Moves `position` to the next one of `dims` in row-major order.
void Advance(Ints& position, const Ints& dims) {
  for (size_t axis = dims.size(); axis-- > 0 && ++position[axis] == dims[axis];) position[axis] = 0;
}

RowInterpreter::TensorOf OperandsOf(const Node& node, const std::vector<Tensor>& inputs,
                                    const Tensor* state = nullptr) {
  return [&node, &inputs, state](const Expr& e) {
    if (e.Is(Op::kState)) return state;
    return &inputs.at(std::ranges::find(node.inputs, e.tensor()) - node.inputs.begin());
  };
}

// The formula of a Compute as a loop. Without a reduction, only the epilogue is defined.
struct ReductionLoop {
  Expr accumulator;
  Expr next;  // The accumulator after one more term.
  Expr epilogue;
};

ReductionLoop AsReductionLoop(const ComputeOp& op, const Ints& window) {
  if (!op.term.defined()) return {.epilogue = op.result};
  const DType type = op.term.dtype();
  const bool drifts =
      op.reducer == Reducer::kSum && type == DType::kF32 && ElementCount(window) > kLongestF32Sum;
  const Expr accumulator = Accumulator(drifts ? DType::kF64 : type);
  return {accumulator, Combine(op.reducer, accumulator, Cast(accumulator.dtype(), op.term)),
          Substitute(op.result, {Accumulator(type)}, {Cast(type, accumulator)})};
}

}  // namespace

int64_t KernelEvaluator::Size(const Expr& size) const {
  if (size.Is(Op::kConst)) return size.payload();
  RowInterpreter interpreter({size}, 1, symbols_, nullptr);
  interpreter.Run(1);
  return std::max<int64_t>(*interpreter.Row(size), 0);
}

Ints KernelEvaluator::Dims(const Shape& shape) const {
  Ints dims;
  for (const Expr& dim : shape) dims.push_back(Size(dim));
  return dims;
}

// `e` at each position of `dims`. It has no reduction, and the hooks do not see it.
Tensor KernelEvaluator::Map(const Expr& e, const Ints& dims, const TensorOf& operands) const {
  if (e.Is(Op::kLoad)) {
    if (auto copy = StridedCopy(e, *operands(e), dims)) return *std::move(copy);
  }
  Tensor out(e.dtype(), dims);
  RowInterpreter interpreter({e}, kRowLength, symbols_, operands);
  for (int64_t start = 0; start < out.size(); start += kRowLength) {
    const int64_t count = std::min(kRowLength, out.size() - start);
    interpreter.PlaceInOrder(start, count, dims);
    interpreter.Run(count);
    out.Set(start, {interpreter.Row(e), static_cast<size_t>(count)});
  }
  return out;
}

// `e`, a formula over `domain`, as a tensor over the axes with these `numbers`. It uses no others. Axes of
// extent 1 are left out, and the sizes are substituted, so that a strided copy can apply.
Tensor KernelEvaluator::OverAxes(const Expr& e, const Shape& domain, Ints numbers,
                                 const TensorOf& operands) const {
  const Ints extents = Dims(domain);
  std::erase_if(numbers, [&](int64_t number) { return extents[number] == 1; });
  Exprs from = Axes(domain);
  Exprs to(from.size(), 0);
  Ints dims;
  for (const int64_t number : numbers) {
    to[number] = Axis(static_cast<int>(dims.size()), extents[number]);
    dims.push_back(extents[number]);
  }
  for (const Expr& symbol : Collect(e, Op::kSymbol)) {
    from.push_back(symbol);
    to.emplace_back(symbols_.at(symbol));
  }
  return Map(Substitute(e, from, to), dims, operands);
}

// The sums of a contraction by way of matrices. Nothing for other reductions, or where that would not pay.
std::optional<Tensor> KernelEvaluator::SumProducts(const Node& node, const ComputeOp& op,
                                                   const TensorOf& operands, DType sum_type) const {
  if (op.reducer != Reducer::kSum || !op.term.Is(Op::kMul)) return std::nullopt;
  if (op.term.dtype() != DType::kF32 && op.term.dtype() != DType::kI32) return std::nullopt;
  const Shape& shape = node.types[0].shape;
  const Shape domain = Joined(shape, op.window);
  // Calibration must see the factors of every product, however small.
  const int64_t least_terms = hooks_.see_factor ? 1 : kLeastTermsForMatrices;
  if (ElementCount(Dims(domain)) < least_terms) return std::nullopt;

  const ProductAxes axes(shape, op);
  const auto count = [&](const Ints& numbers) { return ElementCount(Dims(Permuted(domain, numbers))); };
  if (std::max(count(axes.OfMatrix(0)), count(axes.OfMatrix(1))) > kLargestMatrix) return std::nullopt;
  std::array<Tensor, 2> matrices;
  for (size_t k = 0; k < matrices.size(); ++k) {
    const Expr& factor = op.term.operand(k);
    matrices[k] = OverAxes(factor, domain, axes.OfMatrix(k), operands)
                      .Reshaped({count(axes.batch), count(axes.window), count(axes.own[k])});
    if (hooks_.see_factor) hooks_.see_factor(node, factor, matrices[k]);
  }
  return MultiplyMatrices(axes, matrices, Dims(shape), sum_type);
}

Tensor KernelEvaluator::RunCompute(const Node& node, const ComputeOp& op,
                                   const std::vector<Tensor>& inputs) const {
  const TensorOf operands = OperandsOf(node, inputs);
  const Ints dims = Dims(node.types[0].shape);
  if (op.result.Is(Op::kLoad)) {
    if (auto copy = StridedCopy(op.result, *operands(op.result), dims)) return *std::move(copy);
  }
  Tensor out(node.types[0].dtype, dims);
  const int64_t length = std::clamp<int64_t>(out.size(), 1, kRowLength);
  const Ints window = Dims(op.window);
  const ReductionLoop loop = AsReductionLoop(op, window);
  RowInterpreter reduction({loop.next, loop.accumulator}, length, symbols_, operands);
  RowInterpreter epilogue({loop.epilogue, loop.accumulator}, length, symbols_, operands);
  reduction.Attach(hooks_, node);
  epilogue.Attach(hooks_, node);

  // Reduces the outputs [start, start + count) term by term.
  const auto reduce = [&](int64_t start, int64_t count) {
    Scalar* sums = reduction.Row(loop.accumulator);
    const Scalar* next = reduction.Row(loop.next);
    std::fill_n(sums, count, Identity(op.reducer, loop.accumulator.dtype()).payload());
    reduction.PlaceInOrder(start, count, dims);
    Ints tap(window.size());
    for (int64_t left = ElementCount(window); left > 0; --left, Advance(tap, window)) {
      reduction.PlaceAt(count, out.rank(), tap);
      reduction.Run(count);
      std::copy_n(next, count, sums);
    }
    return sums;
  };

  std::optional<Tensor> products;
  if (op.term.defined() && !reduction.has_filters())
    products = SumProducts(node, op, operands, loop.accumulator.dtype());
  for (int64_t start = 0; start < out.size(); start += length) {
    const int64_t count = std::min(length, out.size() - start);
    if (products) {
      Scalar* sums = epilogue.Row(loop.accumulator);
      std::iota(sums, sums + count, start);
      products->Gather({sums, static_cast<size_t>(count)});
    } else if (op.term.defined()) {
      std::copy_n(reduce(start, count), count, epilogue.Row(loop.accumulator));
    }
    epilogue.PlaceInOrder(start, count, dims);
    epilogue.Run(count);
    out.Set(start, {epilogue.Row(loop.epilogue), static_cast<size_t>(count)});
  }
  return out;
}

Tensor KernelEvaluator::RunConcat(const Node& node, const ConcatOp& op,
                                  const std::vector<Tensor>& inputs) const {
  Tensor out(node.types[0].dtype, Dims(node.types[0].shape));
  const int64_t rows = ElementCount(Part(out.dims(), 0, op.axis));
  for (int64_t row = 0, next = 0; row < rows; ++row) {
    for (const Tensor& part : inputs) {
      const int64_t length = part.size() / rows;
      for (int64_t k = 0; k < length; ++k) out.Set(next++, part.At(row * length + k));
    }
  }
  return out;
}

// A write may read the one before it, so the rows have a single point.
Tensor KernelEvaluator::RunUpdate(const Node& node, const UpdateOp& op, std::vector<Tensor>& inputs) const {
  const Exprs roots = Joined(op.indices, {op.value, op.guard});
  Tensor state = ReadsInitial(node) ? inputs[0] : std::exchange(inputs[0], Tensor());
  RowInterpreter interpreter(roots, 1, symbols_, OperandsOf(node, inputs, &state));
  interpreter.Attach(hooks_, node);
  const Ints domain = Dims(op.domain);
  Ints point(domain.size());
  for (int64_t left = ElementCount(domain); left > 0; --left, Advance(point, domain)) {
    interpreter.PlaceAt(1, 0, point);
    interpreter.Run(1);
    bool writes = *interpreter.Row(op.guard) != 0;
    int64_t position = 0;
    for (int axis = 0; axis < state.rank() && writes; ++axis) {
      const int64_t index = *interpreter.Row(op.indices[axis]);
      writes = index >= 0 && index < state.dims()[axis];
      position = position * state.dims()[axis] + index;
    }
    if (writes) state.Set(position, *interpreter.Row(op.value));
  }
  return state;
}

Tensor KernelEvaluator::RunSort(const Node& node, const Tensor& keys) const {
  Tensor out(keys.dtype(), Dims(node.types[0].shape));
  const int64_t length = keys.dims()[1];
  const int64_t count = std::min(out.dims()[1], length);
  // Pairs compare by their positions where the keys tie, which keeps the order.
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

}  // namespace onnxcc
