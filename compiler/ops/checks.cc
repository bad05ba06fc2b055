#include "ops/checks.h"

namespace onnxcc {
namespace {

Value ExpectKind(Value x, bool fits, std::string_view kind) {
  if (!fits) Invalid("expected ", kind, " elements, not ", x.dtype());
  return x;
}

}  // namespace

Value RequireShape(Value x, const Shape& shape, std::string_view what) {
  Expr same = Bool(x.rank() == shape.size());
  for (int k = 0; k < x.rank() && k < shape.size(); ++k) same = same && Eq(x.dim(k), shape[k]);
  return Require(x, same, what, " has the shape ", ShapeText(x.shape()), ", not ", ShapeText(shape));
}

Value RequireBroadcast(Value x, const Shape& from, const Shape& to) {
  Expr fits = Bool(from.size() <= to.size());
  for (size_t k = 1; k <= from.size() && k <= to.size(); ++k) {
    const Expr& dim = from[from.size() - k];
    fits = fits && (Eq(dim, to[to.size() - k]) || Eq(dim, 1));
  }
  return Require(x, fits, "the shape ", ShapeText(from), " does not broadcast to ", ShapeText(to));
}

Expr OnlyElement(Value x, std::string_view what) {
  x = Require(x, Eq(Product(x.shape()), 1), what, " must have one element, not ", ShapeText(x.shape()));
  return x(Indices(x.rank(), 0));
}

void ExpectRank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) Invalid(what, " must have ", rank, " axes, not ", ShapeText(x.shape()));
}

void ExpectMinRank(Value x, int rank, std::string_view what) {
  if (x.rank() < rank) Invalid(what, " must have at least ", rank, " axes, not ", ShapeText(x.shape()));
}

void ExpectSameType(Value a, Value b) {
  if (a.dtype() != b.dtype()) Invalid("the element types ", a.dtype(), " and ", b.dtype(), " differ");
}

Value ExpectFloat(Value x) { return ExpectKind(x, IsFloat(x.dtype()), "floating-point"); }
Value ExpectInteger(Value x) { return ExpectKind(x, IsInteger(x.dtype()), "integer"); }
Value ExpectNumber(Value x) { return ExpectKind(x, x.dtype() != DType::kBool, "numeric"); }
Value ExpectBool(Value x) { return ExpectKind(x, x.dtype() == DType::kBool, "bool"); }

}  // namespace onnxcc
