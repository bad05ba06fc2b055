#include "analysis/grid.h"

#include <algorithm>

#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "support/error.h"

namespace onnxcc {

Grid::Grid(const Exprs& expressions) : axes_(Subexpressions(expressions)) {
  std::erase_if(axes_, [](const Expr& e) { return !e.Is(Op::kAxis); });
  std::ranges::sort(axes_, {}, &Expr::payload);
  dims_ = Capacities(ExtentsOf(axes_));
}

Tensor Grid::Evaluate(const Expr& e, const Exprs& window) const {
  const GraphBuilder scratch;
  const Value values = Sum(ToShape(dims_), ExtentsOf(window), [&](const Indices& i, const Indices& r) {
    return Substitute(e, Joined(axes_, window), Joined(i, r));
  });
  const Tensor* known = ConstantOf(Folded(values));
  ONNXCC_CHECK(known != nullptr);
  return *known;
}

Expr Grid::Table(const Tensor& values) const {
  for (int64_t k = 1; k < values.size(); ++k) {
    if (values.At(k) != values.At(0)) return Constant(values)(axes_);
  }
  return ConstBits(values.dtype(), values.size() == 0 ? 0 : values.At(0));
}

Expr Compacted(const Expr& e) {
  const Grid grid({e});
  return grid.Table(grid.Evaluate(e));
}

}  // namespace onnxcc
