// Exporters compute shapes with tensors: Shape, Gather, Concat, Mul, Where. Asking for one element of such
// a tensor at constant indices and inlining its producers leaves an expression over the run-time sizes.
#include "ops/known.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ops/checks.h"
#include "ops/scope.h"
#include "ops/size_samples.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// Shapes are short and their arithmetic is shallow. Past these limits a value is data.
constexpr int64_t kMostElements = 64;
constexpr int64_t kMostTerms = 64;
constexpr int kMostDepth = 256;
constexpr size_t kMostVisits = 1 << 16;
// A greater bound on a size from the data says more about its type than about the model.
constexpr int64_t kMostCredibleBound = 1 << 12;

class Inliner {
 public:
  // The element at constant indices. What is not known of it remains as loads. An integer keeps its formula
  // around those, which may bound it, as in min(n, 8).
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
    const bool is_data = element.Contains(Op::kLoad) && (IsFloat(x.dtype()) || IsLong(element));
    if (!element.defined() || is_data) element = x(indices);
    return elements_[key] = element;
  }

 private:
  static bool IsLong(const Expr& e) { return std::ssize(Subexpressions({e})) > kMostTerms; }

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
    if (const auto* branches = node.As<IfOp>()) {
      if (const Expr chosen = FromBranches(x, *branches, at); chosen.defined()) return chosen;
    }
    return Evaluated(x, at);
  }

  // A choice between elements that both branches know from constants and outer sizes.
  Expr FromBranches(Value x, const IfOp& branches, const Indices& at) {
    Exprs choices;
    for (const Graph* branch : {&branches.then_branch, &branches.else_branch}) {
      const Expr element = Resolve(branch->results[x.result](at));
      const auto is_inner = [&](const auto& node) { return node->template As<SizeOp>() != nullptr; };
      if (element.Contains(Op::kLoad) || std::ranges::any_of(branch->nodes, is_inner)) return {};
      choices.push_back(element);
    }
    return Select(Resolve(x.node->inputs[0](Indices{})), choices[0], choices[1]);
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

bool Loads(const Expr& e) { return e.Contains(Op::kLoad); }

// The elements of a small tensor in its own type. Those that are not known are loads.
std::optional<Exprs> InlinedElements(Value x) {
  const std::optional<Ints> dims = StaticDims(x.shape());
  if (!dims || ElementCount(*dims) > kMostElements) return std::nullopt;
  Inliner inliner;
  Exprs elements;
  for (int64_t k = 0; k < ElementCount(*dims); ++k) {
    elements.push_back(inliner.Element(x, *StaticDims(Unflatten(k, x.shape()))));
  }
  return elements;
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

// Whether `size` reads a tensor that the node itself has built, such as a widened input. Each build of the
// node then gives another expression, so the importer could never match an answer to its question.
bool LoadsOwnTensor(const Expr& size, const Scope& scope) {
  return std::ranges::any_of(Collect(size, Op::kLoad), [&](const Expr& load) {
    return load.tensor().node->serial > scope.newest_input;
  });
}

// Whether constants for a few small inputs would settle the value. Others carry the data, and so does the
// generator of random numbers.
bool FollowsFromSettings(Value x, const Scope& scope) {
  constexpr int64_t kMostInSetting = 16;
  const Values parameters = ParametersBehind(x);
  if (std::ranges::count(parameters, scope.site.generator) > 0) return false;
  return !parameters.empty() && std::ranges::all_of(parameters, [](Value parameter) {
    return Product(parameter.shape()).AsInt().value_or(INT64_MAX) <= kMostInSetting;
  });
}

// A run-time size that was read from the same data. Sharing it shows that the two dimensions are equal.
std::optional<Expr> EarlierSize(const Expr& size) {
  const Expr wanted = Max(size, 0);
  for (const auto& node : GraphBuilder::Current().everything().nodes) {
    const auto* defined = node->As<SizeOp>();
    if (!defined || defined->symbol.range().max >= kIndexLimit) continue;
    const std::optional<Expr> definition = DefinitionOf(defined->symbol);
    if (definition && Max(Cast(DType::kIndex, *definition), 0) == wanted) return defined->symbol;
  }
  return std::nullopt;
}

// A dimension that follows from other sizes. It stays a formula, which later ones can cancel against, unless
// its range is far wider than its values.
Expr DerivedDimension(Scope& scope, const Expr& size, std::string_view what) {
  const int64_t loose = size.range().max;
  const Interval range = IsMonotonic(size) ? size.range() : SizeSamples({size}).RangeOf(size);
  if (range.max < 0) Invalid(what, " must not be negative");
  if (range.max >= kIndexLimit) Unsupported(what, " is too large");
  if (range.min == range.max) {
    scope.precondition = scope.precondition && Eq(size, range.max);
    return range.max;
  }
  if (loose >= kIndexLimit || loose / 2 > range.max + 1) {
    // A formula with floats in it is computed once, so that no two kernels can round it differently.
    if (loose >= kIndexLimit || HasFloats(size))
      return RunTimeSize(size, {std::max<int64_t>(range.min, 0), range.max});
    scope.precondition = scope.precondition && size >= 0 && size <= range.max;
    return Clamp(size, 0, range.max);
  }
  scope.precondition = scope.precondition && size >= 0;
  return Max(size, 0);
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
  if (!StaticDims(x.shape())) return std::nullopt;
  std::optional<Exprs> elements = InlinedElements(x);
  if (!elements || std::ranges::any_of(*elements, Loads)) {
    const std::optional<Tensor> tensor = TryEvaluate(x);
    if (!tensor) return std::nullopt;
    elements.emplace();
    for (int64_t k = 0; k < tensor->size(); ++k) elements->push_back(ConstBits(x.dtype(), tensor->At(k)));
  }
  if (IsInteger(x.dtype())) std::ranges::transform(*elements, elements->begin(), ToIndex);
  return elements;
}

Exprs KnownElements(Value x, std::string_view what) {
  std::optional<Exprs> elements = TryKnownElements(x);
  if (!elements) throw NeedsConstant(x, what);
  return *std::move(elements);
}

Exprs Elements(Value x, std::string_view what) {
  if (std::optional<Exprs> known = TryKnownElements(x)) return *std::move(known);
  std::optional<Exprs> elements = InlinedElements(x);
  if (!elements) throw NeedsConstant(x, what);
  if (IsInteger(x.dtype())) std::ranges::transform(*elements, elements->begin(), ToIndex);
  return *std::move(elements);
}

Exprs IndexElements(Value x, std::string_view what) { return Elements(ExpectInteger(x), what); }

Expr ScalarElement(Value x, std::string_view what) {
  if (Product(x.shape()).AsInt() != 1) Invalid(what, " must have one element, not ", ShapeText(x.shape()));
  const std::optional<Tensor> known = TryKnownTensor(x);
  return known ? ConstBits(x.dtype(), known->At(0)) : InlinedElements(x).value().front();
}

Expr InTermsOfInputs(const OnnxNode& node, const Expr& size) {
  if (!Loads(size)) return size;
  Exprs dims;
  for (const Datum& input : node.inputs) {
    if (input.tensor.defined()) dims = Joined(dims, input.tensor.shape());
  }
  Expr rewritten = size;
  for (const Expr& symbol : Subexpressions(dims)) {
    const std::optional<Expr> definition = symbol.Is(Op::kSymbol) ? DefinitionOf(symbol) : std::nullopt;
    if (!definition) continue;
    for (const Expr& part : Subexpressions({rewritten})) {
      if (!Loads(part) || !IsInteger(part.dtype())) continue;
      // The symbol stands for the part if its definition leaves every value in its range as it is.
      const Expr guess = Cast(part.dtype(), symbol);
      const Expr redefined = Cast(DType::kIndex, Substitute(*definition, {part}, {guess}));
      if (AtEnd(redefined, &Interval::max, symbol) == symbol)
        rewritten = Substitute(rewritten, {part}, {guess});
    }
  }
  if (Loads(rewritten)) return size;
  node.scope->precondition = node.scope->precondition && Eq(size, rewritten);
  return rewritten;
}

Expr AsDimension(const OnnxNode& node, const Expr& size, std::string_view what) {
  Scope& scope = *node.scope;
  const auto [least, most] = size.range();
  if (Proven(size < 0)) Invalid(what, " must not be negative");
  if (least >= kIndexLimit) Unsupported(what, " is too large");
  if (!Loads(size)) return DerivedDimension(scope, size, what);
  if (most <= kMostCredibleBound) return RunTimeSize(size, {std::max<int64_t>(least, 0), most});
  if (const std::optional<Expr> earlier = EarlierSize(size)) {
    scope.precondition = scope.precondition && size >= 0;
    return *earlier;
  }
  if (!scope.limits.dimension) {
    const std::optional<int64_t> bound =
        LoadsOwnTensor(size, scope) ? std::nullopt : scope.assumptions.Bound(size);
    if (bound) return RunTimeSize(size, {0, *bound});
    if (const Value value = ScalarOf(size); FollowsFromSettings(value, scope))
      throw NeedsConstant(value, Cat("without --capacity dimension=N, ", what));
  }
  const int64_t capacity = scope.limits.dimension.value_or(Limits::kDefaultDimension);
  scope.Note("the data decides ", what, "; it may reach ", capacity, " (--capacity dimension=N)");
  return RunTimeSize(size, {0, capacity});
}

Shape ShapeOperand(const OnnxNode& node, size_t input, std::string_view what) {
  Shape shape = IndexElements(node[input], what);
  for (Expr& dim : shape) dim = AsDimension(node, dim, what);
  return shape;
}

Ints AxesOperand(const OnnxNode& node, size_t input, Ints fallback) {
  return node.Has(input) ? KnownInts(ExpectInteger(node[input]), "the axes")
                         : node.IntList("axes", std::move(fallback));
}

}  // namespace onnxcc
