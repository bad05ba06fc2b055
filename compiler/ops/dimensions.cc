#include "ops/dimensions.h"

#include <algorithm>

#include "ops/algebra.h"
#include "ops/known.h"
#include "ops/scope.h"
#include "ops/size_samples.h"

namespace onnxcc {
namespace {

// A greater bound on a size from the data says more about its type than about the model.
constexpr int64_t kMostCredibleBound = 1 << 12;

bool Loads(const Expr& e) { return e.Contains(Op::kLoad); }

// Whether `size` reads a tensor that the node itself has built, such as a widened input. Each build of the
// node then gives another expression, so the importer could never match an answer to its question.
bool LoadsOwnTensor(const Expr& size, const Scope& scope) {
  return std::ranges::any_of(Collect(size, Op::kLoad), [&](const Expr& load) {
    return load.tensor().node->serial > scope.newest_input;
  });
}

// Whether `x` follows only from a few small inputs, which the user could fix with --const. Larger inputs
// carry the data, and the generator of random numbers is not the user's to fix.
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
    scope.Demand(Eq(size, range.max));
    return range.max;
  }
  if (loose >= kIndexLimit || loose / 2 > range.max + 1) {
    // A formula with floats in it is computed once, so that no two kernels can round it differently.
    if (loose >= kIndexLimit || HasFloats(size))
      return RunTimeSize(size, {std::max<int64_t>(range.min, 0), range.max});
    scope.Demand(size >= 0 && size <= range.max);
    return Clamp(size, 0, range.max);
  }
  scope.Demand(size >= 0);
  return Max(size, 0);
}

}  // namespace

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
  node.scope->Demand(Eq(size, rewritten));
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
    scope.Demand(size >= 0);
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

}  // namespace onnxcc
