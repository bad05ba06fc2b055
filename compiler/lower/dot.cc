// Integer contractions through a dot instruction, which wants the taps of a row side by side. Where they
// already are, the plan has no scratch and the data is read in place. Otherwise each band of rows is first
// copied into a panel, which also takes care of padding, strides and the operand's type, and is then reused
// by every column.
#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/dual_mac.h"
#include "analysis/formula.h"
#include "ir/shape.h"
#include "lower/dot.h"
#include "support/error.h"
#include "support/math.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// The most groups per trip that the budget allows, preferring a number that leaves no remainder.
int64_t GroupsPerTrip(int64_t groups, const TiledNest& nest, const Tile& tile, const KernelContext& context) {
  const Tiling& tiling = nest.tiling;
  if (context.compact()) return 1;
  const CodeStyle& style = context.target().style;
  if (!tiling.dot->dual_mac) {
    const int64_t dots = tile.rows() * std::ssize(tile.columns());
    return NearDivisor(groups, std::clamp<int64_t>(style.dots_per_trip / dots, 1, groups));
  }
  // A partial tile runs seldom, so it gets no more groups than a whole one. The groups that are left after
  // the last trip must fit the instruction cache too.
  const DualMacGroup group(tiling, tiling.rows, tiling.vectors);
  const int epilogue =
      tiling.rows * tiling.vectors * std::min(ArithmeticCost(nest.result), style.largest_unrolled_epilogue);
  const int64_t most =
      std::clamp<int64_t>((style.dual_mac_tile - epilogue) / (group.loads + group.arithmetic), 1, groups);
  int64_t per_trip = NearDivisor(groups, most);
  while (per_trip + groups % per_trip > most) --per_trip;
  return per_trip;
}

// One group of taps, with an instruction that has runtime functions of its own.
Statements VectorDots(const Dot& dot, const Tile& tile, const DotOperands& operands) {
  const std::string name(dot.name);
  const auto load = [&](const char* operand, const Expr& cursor, const Expr& offset) {
    return Runtime(name + operand, dot.activation, dot.lanes * dot.depth, {Address(cursor, offset)});
  };
  Statements steps;
  for (int row = 0; row < tile.rows(); ++row) {
    const Expr x = load("_activations", operands.rows, operands.row_offsets[row]);
    for (int64_t c = 0; c < std::ssize(tile.columns()); ++c) {
      const Expr w = load("_weights", operands.weights, operands.weight_offset + c * dot.lanes * dot.depth);
      const Expr& sum = tile.accumulator(row, c);
      steps.push_back({Statement::kAssign, {sum, Runtime(name, DType::kI32, dot.lanes, {sum, x, w})}});
    }
  }
  return steps;
}

// Each operand is read through a cursor that moves on, so that the loop needs no other register.
Statements DotLoop(KernelContext& context, const TiledNest& nest, const Tile& tile, const Expr& data,
                   const Expr& weight, int64_t groups) {
  const Dot& dot = *nest.tiling.dot;
  const int64_t group_weights = int64_t{nest.tiling.width()} * dot.depth / ByteSize(weight.dtype(), 1);
  Statements out;
  const auto cursor_at = [&](const Expr& element) {
    Expr cursor = Pointer(context.NewName("from"), element.dtype());
    out.push_back({Statement::kDeclare, {cursor, Cursor(Address(element.operand(0), element.operand(1)))}});
    return cursor;
  };
  const Column& first_column = tile.columns()[0];
  const Expr weights = cursor_at(Substitute(tile.At(weight, 0, first_column), {first_column.lane}, {0}));
  const Expr rows = cursor_at(tile.AtRow(data, 0));
  const int64_t per_trip = GroupsPerTrip(groups, nest, tile, context);
  const auto trip = [&](const Expr& start, const Expr& count) {
    Statements steps;
    for (int64_t k = 0; k < count.payload(); ++k) {
      DotOperands operands{.rows = rows, .weights = weights, .weight_offset = k * group_weights};
      for (int row = 0; row < tile.rows(); ++row)
        operands.row_offsets.push_back(tile.AtRow(data.operand(1), row) - tile.AtRow(data.operand(1), 0) +
                                       k * dot.depth);
      operands.taps = std::min<int64_t>(
          dot.depth, (Product(ExtentsOf(nest.window)) - (start + k) * dot.depth).range().max);
      Append(steps, dot.dual_mac ? DualMacs(nest.tiling, tile, operands) : VectorDots(dot, tile, operands));
    }
    if (start + count == groups) return steps;
    steps.push_back({Statement::kAssign, {weights, Cursor(Address(weights, count * group_weights))}});
    steps.push_back({Statement::kAssign, {rows, Cursor(Address(rows, count * dot.depth))}});
    return steps;
  };
  Append(out, ForTiles(context, context.NewAxis(groups), per_trip, 1, trip));
  if (nest.tiling.weight_word == WeightWord::kFoldedColumns) Append(out, UnfoldColumns(nest, tile));
  return out;
}

}  // namespace

Statements ReduceWithDot(KernelContext& context, const TiledNest& nest, const Expr& first_row, int rows,
                         const ForColumns& for_columns) {
  const Dot& dot = *nest.tiling.dot;
  const Expr data = Cast(dot.activation, nest.term.operand(0));
  const Expr weight = Collect(nest.term.operand(1), Op::kElement).at(0);
  const Shape window = ExtentsOf(nest.window);
  const int64_t groups = CeilDiv(Product(window).payload(), dot.depth);
  const auto at_first_tap = [&](const Expr& e) {
    return Substitute(e, nest.window, Exprs(window.size(), 0));
  };

  Statements out;
  Expr source = data;  // Its first tap, for the row nest.row.
  if (context.has_scratch()) {
    const int64_t length = groups * dot.depth;
    const Expr panel = context.Scratch(dot.activation, nest.tiling.rows * length);
    out = FillPanel(context, nest, {panel, length, first_row, rows});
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
