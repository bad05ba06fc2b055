// Exporters compute shapes with tensors: Shape, Gather, Concat, Mul, Where. Asking for one element of such
// a tensor at constant indices and inlining its producers leaves an expression over the run-time sizes:
//
//   s = Shape(x)   t = Concat(Gather(s, [0]) * 2, [8])   with x: f32[N, 4]   =>   t[0] = 2 * N, t[1] = 8
#include "ops/known.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ops/checks.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// Shapes are short and their arithmetic is shallow. Past these limits a value is data.
constexpr int64_t kMostElements = 64;
constexpr int64_t kMostTerms = 64;
constexpr int kMostDepth = 256;
constexpr size_t kMostVisits = 1 << 16;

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

  // The formula of an element in terms of its producer's inputs, or undefined if there is no short one.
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

  // The element of an If is a select, provided that both branches compute it from constants and outer sizes.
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

  // Inlines each load at constant indices.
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

}  // namespace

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
  if (!elements || std::ranges::any_of(*elements, [](const Expr& e) { return e.Contains(Op::kLoad); })) {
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

Expr IndexElement(Value x, std::string_view what) { return ToIndex(ScalarElement(ExpectInteger(x), what)); }

Ints AxesOperand(const OnnxNode& node, size_t input, Ints fallback) {
  return node.Has(input) ? KnownInts(ExpectInteger(node[input]), "the axes")
                         : node.IntList("axes", std::move(fallback));
}

}  // namespace onnxcc
