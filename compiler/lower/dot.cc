// Integer contractions through a dot instruction, which wants the taps of a row side by side. Where they
// already are, the data is read in place. Otherwise each band of rows is first copied into a panel, which
// also takes care of padding, strides and the operand's type, and is then reused by every column.
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/tile.h"
#include "passes/formula.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Dot instructions per trip of the loop, on a core that pays for every instruction.
constexpr int64_t kUnrolledDots = 24;

// Whether `comparison` holds throughout the window. It is affine, so the ends of the axes decide.
Expr HoldsEverywhere(const Expr& comparison, const Indices& window) {
  Expr all = comparison;
  for (const Expr& axis : AxesUsed(comparison, window)) {
    if (!Coefficient(comparison.operand(1) - comparison.operand(0), axis)) return Bool(false);
    all = Substitute(all, {axis}, {0}) && Substitute(all, {axis}, {axis.operand(0) - 1});
  }
  return all;
}

Statements FillPanel(KernelContext& context, const Indices& window, const Expr& store, const Expr& data) {
  const Exprs edges = Comparisons({data});
  Expr interior = Bool(true);
  for (const Expr& edge : edges) interior = interior && HoldsEverywhere(edge, window);
  return When(interior,
              LowerMap(context, {window, store, Substitute(data, edges, Exprs(edges.size(), Bool(true)))}),
              LowerMap(context, {window, store, data}));
}

}  // namespace

Statements ReduceWithDot(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows,
                         const ForColumns& for_columns) {
  const Dot& dot = *nest.tiling.dot;
  const Expr data = Cast(dot.activation, nest.term.operand(0));
  const Expr weight = Collect(nest.term.operand(1), Op::kElement).at(0);
  const Shape window = ExtentsOf(nest.window);
  const Expr tap = Flatten(nest.window, window);
  const int64_t taps = Product(window).payload();
  const int64_t groups = CeilDiv(taps, dot.depth);
  const auto at_first_tap = [&](const Expr& e) {
    return Substitute(e, nest.window, Exprs(window.size(), 0));
  };

  Statements out;
  Expr source = data;  // Its first tap, for the row nest.row.
  if (!data.Is(Op::kElement) || taps % dot.depth != 0 ||
      data.operand(1) != at_first_tap(data.operand(1)) + tap) {
    const int64_t length = groups * dot.depth;
    const Expr panel = context.Scratch(dot.activation, nest.tiling.rows * length);
    const Expr row = context.NewAxis(rows);
    Statements fill = FillPanel(context, nest.window, Element(panel, row * length + tap),
                                Substitute(data, {nest.row}, {first_row + row}));
    // The taps past the end meet zero weights, but should not be read uninitialised.
    const Expr past = context.NewAxis(length - taps);
    if (length > taps)
      Append(fill, LowerMap(context,
                            {{past}, Element(panel, row * length + taps + past), Const(dot.activation, 0)}));
    out = For(row, std::move(fill));
    source = Element(panel, (nest.row - first_row) * length);
  }

  const std::string name(dot.name);
  const int operand_lanes = dot.lanes * dot.depth;
  const int64_t group_bytes = int64_t{nest.tiling.width()} * dot.depth;
  Append(
      out, for_columns([&](const Tile& tile) {
        const int64_t dots = rows * std::ssize(tile.columns());
        const int64_t unrolled =
            std::min(groups, std::max<int64_t>((context.target().superscalar ? 8 : kUnrolledDots) / dots, 1));
        return ForTiles(
            context, context.NewAxis(groups), unrolled, 1, {}, [&](const Expr& start, const Expr& count) {
              Statements steps;
              for (int64_t k = 0; k < count.payload(); ++k) {
                for (int row = 0; row < rows; ++row) {
                  const Expr at = tile.AtRow(at_first_tap(source.operand(1)), row) + (start + k) * dot.depth;
                  const Expr x = Runtime(name + "_activations", dot.activation, operand_lanes,
                                         {Address(source.operand(0), at)});
                  for (size_t c = 0; c < tile.columns().size(); ++c) {
                    const Column& column = tile.columns()[c];
                    const Expr first =
                        Substitute(tile.At(at_first_tap(weight.operand(1)), 0, column), {column.lane}, {0});
                    const Expr w = Runtime(name + "_weights", dot.activation, operand_lanes,
                                           {Address(weight.operand(0), first + (start + k) * group_bytes)});
                    const Expr& sum = tile.accumulator(row, c);
                    steps.push_back(
                        {Statement::kAssign, {sum, Runtime(name, DType::kI32, dot.lanes, {sum, x, w})}});
                  }
                }
              }
              return steps;
            });
      }));
  return out;
}

}  // namespace onnxcc
