// Exporters compute shapes with tensors: Shape, Gather, Concat, Mul, Where. Asking for one element of such
// a tensor at constant indices and inlining its producers leaves an expression over the run-time sizes.
#include "ops/known.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ops/checks.h"

namespace onnxcc {
namespace {

// Shapes are short and their arithmetic is shallow. Past these limits a value is data.
constexpr int64_t kMostElements = 4096;
constexpr int64_t kMostTerms = 64;
constexpr int kMostDepth = 256;
constexpr size_t kMostVisits = 1 << 16;

class Inliner {
 public:
  // The element at constant indices. What is not known of it remains as loads.
  Expr Element(Value x, const Ints& at) {
    const auto key = std::tuple(x.node->serial, x.result, at);
    if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
    const Indices indices = ToShape(at);
    Expr element;
    if (depth_ < kMostDepth && elements_.size() < kMostVisits && Proven(InBounds(indices, x.shape()))) {
      ++depth_;
      element = Define(x, indices);
      --depth_;
    }
    if (!element.defined() || element.Contains(Op::kLoad)) element = x(indices);
    return elements_[key] = element;
  }

 private:
  Expr Define(Value x, const Indices& at) {
    const Node& node = *x.node;
    if (const auto* compute = node.As<ComputeOp>()) {
      if (!compute->term.defined()) return Resolve(ElementOf(node, at));
      const std::optional<Ints> window = StaticDims(compute->window);
      if (window && ElementCount(*window) <= kMostTerms) return Unroll(x, *compute, at);
    }
    if (node.As<ReshapeOp>()) return Resolve(ElementOf(node, at));
    if (const auto* concat = node.As<ConcatOp>()) return FromPart(node.inputs, concat->axis, at);
    if (node.As<CheckOp>())
      return Proven(Resolve(node.inputs[1](Indices{}))) ? Resolve(node.inputs[0](at)) : Expr();
    return Evaluated(x, at);
  }

  Expr Resolve(const Expr& formula) {
    return Transform(formula, [&](const Expr& e) {
      const std::optional<Ints> at = e.Is(Op::kLoad) ? StaticDims(e.operands()) : std::nullopt;
      return at ? Element(e.tensor(), *at) : e;
    });
  }

  Expr Unroll(Value x, const ComputeOp& compute, const Indices& at) {
    const Indices axes = Joined(Axes(x.shape()), Axes(compute.window, x.rank()));
    const DType type = ArithmeticType(compute.term.dtype());
    Expr total = Identity(compute.reducer, type);
    for (int64_t k = 0; k < *Product(compute.window).AsInt(); ++k) {
      const Expr term = Resolve(Substitute(compute.term, axes, Joined(at, Unflatten(k, compute.window))));
      if (term.Contains(Op::kLoad)) return {};
      total = Combine(compute.reducer, total, Cast(type, term));
    }
    return Resolve(Transform(Substitute(compute.result, Axes(x.shape()), at), [&](const Expr& e) {
      return e.Is(Op::kAccumulator) ? Cast(e.dtype(), total) : e;
    }));
  }

  Expr FromPart(const Values& parts, int axis, Indices at) {
    for (const Value part : parts) {
      if (Proven(at[axis] < part.dim(axis))) return Resolve(part(at));
      if (!part.dim(axis).AsInt()) break;
      at[axis] = at[axis] - part.dim(axis);
    }
    return {};
  }

  Expr Evaluated(Value x, const Indices& at) {
    const auto [entry, added] = tensors_.try_emplace({x.node->serial, x.result});
    if (added) entry->second = TryEvaluate(x);
    const std::optional<Tensor>& tensor = entry->second;
    if (!tensor) return {};
    return ConstBits(x.dtype(), tensor->At(*Flatten(at, ToShape(tensor->dims())).AsInt()));
  }

  std::map<std::tuple<int64_t, int, Ints>, Expr> elements_;
  std::map<std::pair<int64_t, int>, std::optional<Tensor>> tensors_;
  int depth_ = 0;
};

// The elements of `x` in its own type, if they load nothing.
std::optional<Exprs> InlinedElements(Value x) {
  const std::optional<Ints> dims = StaticDims(x.shape());
  if (!dims || ElementCount(*dims) > kMostElements) return std::nullopt;
  Inliner inliner;
  Exprs elements;
  for (int64_t k = 0; k < ElementCount(*dims); ++k) {
    elements.push_back(inliner.Element(x, *StaticDims(Unflatten(k, x.shape()))));
    if (elements.back().Contains(Op::kLoad)) return std::nullopt;
  }
  return elements;
}

struct Fraction {
  Expr numerator;
  int64_t denominator = 1;
};

// Small enough that f32 arithmetic on sizes is exact, or rounds within the same whole number.
constexpr int64_t kMostDenominator = 1 << 12;

std::optional<Fraction> ConstantFraction(double value) {
  if (!(std::abs(value) <= kIndexLimit)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kMostDenominator; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled)) return Fraction{static_cast<int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

std::optional<Fraction> Combined(Op op, const Fraction& a, const Fraction& b) {
  if (op == Op::kMul) return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
  if (op == Op::kAdd || op == Op::kSub || op == Op::kMin || op == Op::kMax) {
    return Fraction{Binary(op, a.numerator * b.denominator, b.numerator * a.denominator),
                    a.denominator * b.denominator};
  }
  const int64_t divisor = b.numerator.AsInt().value_or(0);
  if (op != Op::kDiv || divisor == 0 || std::abs(divisor) > kIndexLimit) return std::nullopt;
  return Fraction{a.numerator * (divisor < 0 ? -b.denominator : b.denominator),
                  a.denominator * std::abs(divisor)};
}

using Fractions = std::map<const ExprNode*, Fraction>;

// The exact value of a float expression, given those of its operands.
std::optional<Fraction> FractionOf(const Expr& e, const Fractions& known) {
  if (e.Is(Op::kConst)) return ConstantFraction(*e.AsDouble());
  if (e.Is(Op::kCast) && IsInteger(e.operand(0).dtype())) return Fraction{ToIndex(e.operand(0))};
  std::vector<Fraction> operands;
  for (const Expr& operand : e.operands()) {
    if (!known.contains(operand.node())) return std::nullopt;
    operands.push_back(known.at(operand.node()));
  }
  if (operands.size() == 2) return Combined(e.op(), operands[0], operands[1]);
  if (e.Is(Op::kCast)) return operands[0];
  if (e.Is(Op::kNeg)) return Fraction{-operands[0].numerator, operands[0].denominator};
  if (e.Is(Op::kFloor)) return Fraction{operands[0].numerator / operands[0].denominator};
  if (e.Is(Op::kCeil)) return Fraction{CeilDiv(operands[0].numerator, operands[0].denominator)};
  return std::nullopt;
}

// A float expression truncated by integer arithmetic alone, or undefined.
Expr Truncated(const Expr& real) {
  Fractions known;
  for (const Expr& e : Subexpressions({real})) {
    if (e.dtype() != DType::kF32 && e.dtype() != DType::kF64) continue;
    const std::optional<Fraction> fraction = FractionOf(e, known);
    if (fraction && fraction->denominator <= kMostDenominator) known.emplace(e.node(), *fraction);
  }
  if (!known.contains(real.node())) return {};
  const auto& [numerator, denominator] = known.at(real.node());
  return Select(numerator < 0, CeilDiv(numerator, denominator), numerator / denominator);
}

Values ParametersBehind(Value value) {
  Values parameters;
  std::set<const Node*> seen;
  for (Values pending = {value}; !pending.empty();) {
    const Node* node = pending.back().node;
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->As<ParameterOp>()) parameters.push_back(node->value());
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  std::ranges::sort(parameters, {}, [](Value parameter) { return parameter.node->serial; });
  return parameters;
}

}  // namespace

NeedsConstant::NeedsConstant(Value value, std::string_view what)
    : Error(Fault::kUnsupported, Cat(what, " must be known when compiling")),
      parameters_(ParametersBehind(value)) {}

std::optional<Tensor> TryKnownTensor(Value x) {
  if (const Tensor* constant = ConstantOf(x)) return *constant;
  const std::optional<Exprs> elements = InlinedElements(x);
  if (!elements || !std::ranges::all_of(*elements, [](const Expr& e) { return e.Is(Op::kConst); })) {
    return TryEvaluate(x);
  }
  Tensor tensor(x.dtype(), *StaticDims(x.shape()));
  for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, (*elements)[k].payload());
  return tensor;
}

Tensor KnownTensor(Value x, std::string_view what) {
  std::optional<Tensor> tensor = TryKnownTensor(x);
  if (!tensor) throw NeedsConstant(x, what);
  return *std::move(tensor);
}

Ints KnownInts(Value x, std::string_view what) { return KnownTensor(x, what).ToInts(); }

std::optional<Exprs> TryKnownElements(Value x) {
  std::optional<Exprs> elements = InlinedElements(x);
  if (!elements) {
    const std::optional<Tensor> tensor = TryEvaluate(x);
    if (!tensor) return std::nullopt;
    elements.emplace();
    for (int64_t k = 0; k < tensor->size(); ++k) elements->push_back(ConstBits(x.dtype(), tensor->At(k)));
  }
  if (IsInteger(x.dtype())) {
    for (Expr& element : *elements) element = ToIndex(element);
  }
  return elements;
}

Exprs KnownElements(Value x, std::string_view what) {
  std::optional<Exprs> elements = TryKnownElements(x);
  if (!elements) throw NeedsConstant(x, what);
  return *std::move(elements);
}

Shape KnownShape(Value x, std::string_view what) {
  Shape shape = KnownElements(ExpectInteger(x), what);
  for (Expr& dim : shape) {
    if (Proven(dim < 0)) Invalid(what, " must not be negative: ", ShapeText(shape));
    if (dim.range().max >= kIndexLimit) Unsupported(what, " is too large, or nothing bounds it: ", dim);
    dim = Max(dim, 0);
  }
  return shape;
}

Expr KnownScalar(Value x, std::string_view what) {
  if (Product(x.shape()).AsInt() != 1) Invalid(what, " must have one element, not ", ShapeText(x.shape()));
  if (const std::optional<Exprs> elements = InlinedElements(x)) return elements->front();
  return ConstBits(x.dtype(), KnownTensor(x, what).At(0));
}

Expr ToIndex(const Expr& e) {
  return Transform(Cast(DType::kIndex, e), [](const Expr& part) {
    const bool truncates = part.Is(Op::kCast) && IsInteger(part.dtype()) && IsFloat(part.operand(0).dtype());
    const Expr whole = truncates ? Truncated(part.operand(0)) : Expr();
    return whole.defined() ? Cast(part.dtype(), whole) : part;
  });
}

Ints AxesOperand(const OnnxNode& node, size_t input, Ints fallback) {
  return node.Has(input) ? KnownInts(ExpectInteger(node[input]), "the axes")
                         : node.IntList("axes", std::move(fallback));
}

}  // namespace onnxcc
