#include "plan/tied_weights.h"

#include <algorithm>

#include "analysis/formula.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// A smaller table is not worth slower gathers.
constexpr int64_t kLeastTiedBytes = 16 << 10;

bool GathersRow(const Expr& load) {
  return load.Is(Op::kLoad) && load.tensor().rank() == 2 && ConstantOf(load.tensor()) &&
         CapacityBytes(load.tensor()) >= kLeastTiedBytes && load.operand(0).Contains(Op::kLoad);
}

bool SharesStorage(const Tensor& a, const Tensor& b) {
  return a.bytes().data() == b.bytes().data() && a.dims() == b.dims();
}

bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  constexpr int64_t kBand = 16;  // Of rows, which go together so that each line of `b` is read once.
  const int64_t rows = a.dims()[0];
  const int64_t columns = a.dims()[1];
  if (a.dtype() != b.dtype() || b.dims() != Ints{columns, rows}) return false;
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = band; row < std::min(band + kBand, rows); ++row) {
        if (a.At(row * columns + column) != b.At(column * rows + row)) return false;
      }
    }
  }
  return true;
}

}  // namespace

TiedWeights::TiedWeights(const Graph& graph) {
  ForEachGraph(graph, [&](const Graph& region) {
    for (const auto& node : region.nodes) {
      for (const Expr& load : node->As<ComputeOp>() ? LoadsOf(*node->As<ComputeOp>()) : Exprs()) {
        const auto is_known = [&](const Table& table) {
          return SharesStorage(table.rows, *ConstantOf(load.tensor()));
        };
        if (GathersRow(load) && std::ranges::none_of(tables_, is_known))
          tables_.push_back({*ConstantOf(load.tensor())});
      }
    }
  });
}

void TiedWeights::NotePacking(const Expr& load, const Expr& packed) {
  const Tensor* matrix = ConstantOf(load.tensor());
  if (matrix == nullptr || matrix->rank() != 2 || packed == load || !packed.Is(Op::kLoad) ||
      !ConstantOf(packed.tensor()))
    return;
  const Indices& axes = load.operands();
  const bool reads_all = axes[0].Is(Op::kAxis) && axes[1].Is(Op::kAxis) && axes[0] != axes[1] &&
                         ExtentsOf(axes) == load.tensor().shape();
  for (Table& table : tables_) {
    if (!reads_all || table.packed) continue;
    const bool same = table.rows == *matrix;
    if (!same && !IsTransposeOf(table.rows, *matrix)) continue;
    table = {table.rows, *ConstantOf(packed.tensor()), same ? axes : Indices{axes[1], axes[0]},
             packed.operands()};
  }
}

Graph TiedWeights::Shared(const Graph& graph) const {
  if (std::ranges::none_of(tables_, [](const Table& table) { return table.packed.has_value(); }))
    return graph;
  const auto from_packed = [&](const Expr& e) {
    for (const Table& table : tables_) {
      if (!table.packed || !GathersRow(e) || !SharesStorage(table.rows, *ConstantOf(e.tensor()))) continue;
      Indices at = table.indices;
      for (Expr& index : at) index = Substitute(index, table.axes, e.operands());
      return Select(InBounds(e.operands(), e.tensor().shape()), Constant(*table.packed)(at),
                    ConstBits(e.dtype(), 0));
    }
    return e;
  };
  return Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const auto* op = node.As<ComputeOp>();
    if (op == nullptr || std::ranges::none_of(LoadsOf(*op), GathersRow)) return std::nullopt;
    const ComputeOp shared = MapFormula(*op, [&](const Expr& e) { return Transform(e, from_packed); });
    return Values{Compute(node.value().shape(), shared, &node)};
  });
}

}  // namespace onnxcc
