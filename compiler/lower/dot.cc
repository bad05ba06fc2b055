// Integer contractions through a dot instruction, which wants the taps of a row side by side. Where they
// already are, the plan has no scratch and the data is read in place. Otherwise each band of rows is first
// copied into a panel, which also takes care of padding, strides and the operand's type, and is then reused
// by every column.
#include <algorithm>

#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "ir/shape.h"
#include "lower/tile.h"
#include "support/error.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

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
  return When(interior, LowerMap(context, {window, store, Assuming(edges, data)}),
              LowerMap(context, {window, store, data}));
}

// The most groups per trip that the budget allows, preferring a number that leaves no remainder.
int64_t GroupsPerTrip(int64_t groups, int64_t dots, const KernelContext& context) {
  const int64_t most =
      context.compact() ? 1 : std::clamp<int64_t>(context.target().style.dots_per_trip / dots, 1, groups);
  return NearDivisor(groups, most);
}

// Each operand is read through a cursor that moves on, so that the loop needs no other register.
Statements DotLoop(KernelContext& context, const TiledNest& nest, const Tile& tile, const Expr& data,
                   const Expr& weight, int64_t groups) {
  const Dot& dot = *nest.tiling.dot;
  const std::string name(dot.name);
  const int64_t group_bytes = int64_t{nest.tiling.width()} * dot.depth;
  Statements out;
  const auto cursor_at = [&](const Expr& element) {
    Expr cursor = Pointer(context.NewName("from"), element.dtype());
    out.push_back({Statement::kDeclare, {cursor, Cursor(Address(element.operand(0), element.operand(1)))}});
    return cursor;
  };
  const Column& first_column = tile.columns()[0];
  const Expr weights = cursor_at(Substitute(tile.At(weight, 0, first_column), {first_column.lane}, {0}));
  const Expr rows = cursor_at(tile.AtRow(data, 0));
  const auto load = [&](const char* operand, const Expr& cursor, const Expr& offset) {
    return Runtime(name + operand, dot.activation, dot.lanes * dot.depth, {Address(cursor, offset)});
  };
  const int64_t per_trip = GroupsPerTrip(groups, tile.rows() * std::ssize(tile.columns()), context);
  const auto trip = [&](const Expr& start, const Expr& count) {
    Statements steps;
    for (int64_t k = 0; k < count.payload(); ++k) {
      for (int row = 0; row < tile.rows(); ++row) {
        const Expr x =
            load("_activations", rows,
                 tile.AtRow(data.operand(1), row) - tile.AtRow(data.operand(1), 0) + k * dot.depth);
        for (int64_t c = 0; c < std::ssize(tile.columns()); ++c) {
          const Expr w = load("_weights", weights, k * group_bytes + c * dot.lanes * dot.depth);
          const Expr& sum = tile.accumulator(row, c);
          steps.push_back({Statement::kAssign, {sum, Runtime(name, DType::kI32, dot.lanes, {sum, x, w})}});
        }
      }
    }
    if (start + count == groups) return steps;
    steps.push_back({Statement::kAssign, {weights, Cursor(Address(weights, count * group_bytes))}});
    steps.push_back({Statement::kAssign, {rows, Cursor(Address(rows, count * dot.depth))}});
    return steps;
  };
  Append(out, ForTiles(context, context.NewAxis(groups), per_trip, 1, trip));
  return out;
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
  if (context.has_scratch()) {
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

  ONNXCC_CHECK(source.Is(Op::kElement), source);
  const Expr first_weight = Element(weight.operand(0), at_first_tap(weight.operand(1)));
  const Expr first_data = Element(source.operand(0), at_first_tap(source.operand(1)));
  Append(out, for_columns([&](const Tile& tile) {
           return DotLoop(context, nest, tile, first_data, first_weight, groups);
         }));
  return out;
}

}  // namespace onnxcc
