// A tensor has room for the product of its dimensions' bounds, so a quotient of sizes must not stay one.
// After [4, H] has been split into [4, H / 2, 2], the -1 of [-1, H] is H / 2 * 8 / H, whose interval reaches
// 4 * H. Yet the split has stopped every run with an odd H, and at all other sizes the quotient is 4. So
// equal factors are cancelled first, and what is left is tried at the sizes that can reach the node.
#include "ops/tensor/reshape_target.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ops/dimensions.h"
#include "ops/known.h"
#include "ops/scope.h"
#include "ops/size_samples.h"

namespace onnxcc {
namespace {

// How many times the intended room a tensor may take for the sake of sizes that fit by accident.
constexpr int64_t kMostRoomForAccidents = 2;

// The dimension that makes `others` as large as `whole`. Equal factors cancel first, so that run-time sizes
// leave no division behind.
Expr MissingDim(Shape whole, const Shape& others) {
  if (Product(others).AsInt() == 0) Invalid("a dimension of -1 cannot be inferred beside one of 0");
  Expr divisor = 1;
  for (const Expr& dim : others) {
    const auto same = std::ranges::find(whole, dim);
    if (same == whole.end()) {
      divisor = divisor * dim;
    } else {
      whole.erase(same);
    }
  }
  return Product(whole) / divisor;
}

// Whether the run picks the element, which may then be a 0 or a -1 that the model means as such.
bool IsPickedByRun(const Expr& dim) {
  const auto is_special = [](const Expr& e) { return e == 0 || e == -1; };
  return dim.Contains(Op::kLoad) || (dim.Is(Op::kSelect) && std::ranges::any_of(dim.operands(), is_special));
}

// Replaces each 0 by the input's dimension at that place. A size that is computed from other sizes is not
// meant to copy one, so a run in which it comes to 0 is stopped.
Shape WithZerosCopied(const OnnxNode& node, Shape shape) {
  const Value x = node[0];
  for (int k = 0; k < shape.size(); ++k) {
    if (k >= x.rank()) {
      if (shape[k] == 0) Invalid("there is no dimension ", k, " to copy");
    } else if (shape[k] == 0 || IsPickedByRun(shape[k])) {
      shape[k] = Select(Eq(shape[k], 0), x.dim(k), shape[k]);
    } else if (shape[k] != x.dim(k)) {
      node.scope->Demand(Ne(shape[k], 0) || Eq(x.dim(k), 0));
    }
  }
  return shape;
}

// Turns the elements that the run picks into dimensions. Unless another is a constant -1, any may be -1.
Shape WithPickedSizes(const OnnxNode& node, const Shape& given) {
  const Expr total = Product(node[0].shape());
  const bool may_infer = std::ranges::count(given, Expr(-1)) == 0;
  Shape shape = given;
  for (int k = 0; k < given.size(); ++k) {
    if (!IsPickedByRun(given[k])) continue;
    Expr size = given[k];
    if (may_infer && !Proven(Ne(size, -1))) {
      Shape others = Without(given, k);
      for (Expr& other : others) other = Clamp(other, 1, std::max<int64_t>(total.range().max, 1));
      size = Select(Eq(size, -1), MissingDim(node[0].shape(), others), size);
    }
    const bool is_bounded = size.range().max <= total.range().max && size.Contains(Op::kLoad);
    shape[k] = is_bounded ? RunTimeSize(size, {std::max<int64_t>(size.range().min, 0), size.range().max})
                          : AsDimension(node, size, "the shape");
  }
  return shape;
}

// What a new dimension is likely to be a product of: the factors of the old ones, and the sizes in those.
Exprs FactorsOf(const Shape& shape) {
  Exprs factors;
  const auto add = [&](const Expr& e) {
    if (std::ranges::count(factors, e) == 0) factors.push_back(e);
  };
  for (const Expr& dim : shape) {
    const Polynomial sum(dim);
    if (sum.terms.empty()) continue;
    std::ranges::for_each(sum.terms.size() == 1 && sum.constant == 0 ? sum.terms[0].factors : Exprs{dim},
                          add);
  }
  for (const Expr& dim : shape) std::ranges::for_each(Collect(dim, Op::kSymbol), add);
  return factors;
}

// Simplifies the dimensions for one Reshape, and tries sizes only if one of them needs that.
class Simplifier {
 public:
  // `fits` holds at the sizes at which the node succeeds.
  Simplifier(Value x, Shape target, Expr fits) : x_(x), target_(std::move(target)), fits_(std::move(fits)) {}

  // A product that equals `dim` wherever the node succeeds, or else `dim`.
  Expr Factored(const Expr& dim) {
    if (IsPlain(dim) || !Samples().IsTelling()) return dim;
    return Samples().AsProduct(dim, FactorsOf(x_.shape())).value_or(dim);
  }

  // The greatest value of `dim` wherever the node succeeds.
  int64_t Bound(const Expr& dim) {
    if (IsPlain(dim)) return dim.range().max;
    if (Samples().is_exhaustive() && Samples().IsTelling()) return Samples().RangeOf(dim).max;
    // The few drawn points that pass the checks could miss the largest sizes.
    return SizeSamples({dim}).RangeOf(dim).max;
  }

  // A product that equals `dim` at the sizes that the model is written for: those at which the target's own
  // divisions leave no remainder, and no run-time size is broadcast from 1. At others the node can succeed by
  // accident, as [8, 2, 2] fits [-1, H / 2, H / 2] for H = 3.
  std::optional<Expr> Intended(const Expr& dim) {
    SizeSamples samples = Samples();
    const Exprs inherited = Subexpressions(x_.shape());
    for (const Expr& part : Subexpressions(Joined(x_.shape(), target_))) {
      if (part.Is(Op::kDiv) && std::ranges::count(inherited, part) == 0)
        samples.Keep(Eq(part.operand(0) % part.operand(1), 0));
      const bool broadcasts = part.Is(Op::kSelect) && part.operand(0) == Eq(part.operand(2), 1);
      if (broadcasts) samples.Keep(Eq(part.operand(1), part.operand(2)));
    }
    return samples.IsTelling() ? samples.AsProduct(dim, FactorsOf(x_.shape())) : std::nullopt;
  }

 private:
  bool IsPlain(const Expr& dim) const { return IsMonotonic(dim) || std::ranges::count(x_.shape(), dim) > 0; }

  const SizeSamples& Samples() {
    if (samples_) return *samples_;
    SizeSamples& samples = samples_.emplace(Joined(x_.shape(), target_));
    samples.KeepReaching(x_);
    for (const Expr& condition : Conjuncts(fits_)) samples.Keep(condition);
    return samples;
  }

  Value x_;
  Shape target_;
  Expr fits_;
  std::optional<SizeSamples> samples_;
};

}  // namespace

Shape ReshapeTarget(const OnnxNode& node) {
  const Value x = node[0];
  Shape shape = IndexElements(node[1], "the shape");
  for (Expr& dim : shape) dim = InTermsOfInputs(node, dim);
  if (!node.Flag("allowzero")) shape = WithZerosCopied(node, shape);
  shape = WithPickedSizes(node, shape);

  const int64_t inferred = std::ranges::find(shape, Expr(-1)) - shape.begin();
  const bool infers = inferred < std::ssize(shape);
  if (infers) shape = Without(shape, inferred);
  const Expr total = Product(x.shape());
  const Expr given = Product(shape);
  Expr fits = infers ? given > 0 && Eq(total % Max(given, 1), 0) : Eq(total, given);
  for (const Expr& dim : shape) fits = fits && dim >= 0;

  Simplifier simplifier(x, shape, fits);
  for (Expr& dim : shape) {
    if (std::ranges::count(x.shape(), dim) > 0) continue;
    const Expr product = simplifier.Factored(dim);
    node.scope->Demand(Eq(dim, product));
    dim = AsDimension(node, product, "the shape");
  }
  if (!infers) return shape;
  // The run compares the numbers of elements, which only the right value of this dimension makes equal.
  const Expr missing = simplifier.Factored(MissingDim(x.shape(), shape));
  const int64_t bound = simplifier.Bound(missing);
  const std::optional<Expr> intended = IsMonotonic(missing) ? std::nullopt : simplifier.Intended(missing);
  if (intended && bound > kMostRoomForAccidents * intended->range().max) {
    node.scope->Note("its -1 is taken as ", *intended, "; a run in which it differs returns an error");
    return Inserted(shape, inferred, *intended);
  }
  return Inserted(shape, inferred, Min(missing, bound));
}

}  // namespace onnxcc
