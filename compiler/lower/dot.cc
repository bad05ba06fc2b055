// Integer contractions through a dot instruction, which wants the taps of a row side by side. Where they
// already are, the plan has no scratch and the data is read in place. Otherwise each band of rows is first
// copied into an im2col buffer, which also takes care of padding, strides and the operand's type, and is then
// reused by every column. With four taps in a group, a tile of one row and one vector is:
//
//   for each group: acc = dot(acc, splat(4 bytes of the row), load(4 bytes of each column))
#include <algorithm>

#include "analysis/arithmetic.h"
#include "analysis/blocks.h"
#include "analysis/dual_mac.h"
#include "analysis/formula.h"
#include "ir/shape.h"
#include "lower/cleanups.h"
#include "lower/dot.h"
#include "lower/prefetch.h"
#include "lower/window.h"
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

// The weights that go with word `part` of a group's activations. Those of 16 bits are interleaved, so a word
// has taps 0 and 2 of four, or taps 1 and 3.
Expr WeightsOfPart(const Dot& dot, const Expr& address, int part) {
  const auto call = [&](std::string_view name, const Exprs& arguments) {
    return Runtime(Cat("i32x", dot.lanes, "_", name), DType::kI32, dot.lanes, arguments);
  };
  const Expr words = call("load_bytes", {address});
  const bool pairs = dot.activation == DType::kI16;
  if (dot.weight != DType::kU4) return pairs ? call(part == 0 ? "even_bytes" : "odd_bytes", {words}) : words;
  const int shift = pairs ? part % 2 * 8 + part / 2 * 4 : part * 4;
  return call("and", {shift == 0 ? words : call("shift_right_by", {words, ConstBits(DType::kI32, shift)}),
                      call("splat", {ConstBits(DType::kI32, pairs ? 0x000F000F : 0x0F0F0F0F)})});
}

// One group of taps, with an instruction that adds across two whole vectors. Nibbles fill two of them.
Statements DotsAcross(const Dot& dot, const Tile& tile, const DotOperands& operands) {
  const std::string name(dot.name);
  const bool nibbles = dot.weight == DType::kI4;
  const int lanes = nibbles ? dot.depth / 2 : dot.depth;
  const auto operand = [&](std::string_view kind, const Expr& address) {
    return Runtime(Cat(name, "_", kind), dot.activation, lanes, {address});
  };
  Statements steps;
  for (int first = 0; first < dot.depth && first < operands.taps; first += lanes) {
    std::string_view weights = dot.activation == dot.weight ? "operand" : "weights";
    if (nibbles) weights = first == 0 ? "low_nibbles" : "high_nibbles";
    for (int row = 0; row < tile.rows(); ++row) {
      const Expr x = operand("operand", Address(operands.rows, operands.row_offsets[row] + first));
      for (size_t c = 0; c < tile.columns().size(); ++c) {
        const Expr w =
            operand(weights, Address(operands.weights, operands.weight_offset + operands.column_offsets[c]));
        const Expr& sum = tile.accumulator(row, c);
        steps.push_back({Statement::kAssign, {sum, Runtime(name, DType::kI32, 1, {sum, x, w})}});
      }
    }
  }
  return steps;
}

// The same with an instruction that has a sum in each lane.
Statements VectorDots(const Dot& dot, const Tile& tile, const DotOperands& operands) {
  const std::string name(dot.name);
  const auto in_every_lane = [&](const Expr& address) {
    const char* load = dot.activation == DType::kI16 ? "load_pair" : "load_unaligned_bytes";
    return Runtime(Cat("i32x", dot.lanes, "_splat"), DType::kI32, dot.lanes,
                   {Runtime(load, DType::kI32, 1, {address})});
  };
  Statements steps;
  for (int part = 0; part < dot.InstructionsPerGroup(); ++part) {
    for (int row = 0; row < tile.rows(); ++row) {
      const Expr data = Address(operands.rows, operands.row_offsets[row] + part * 32 / Bits(dot.activation));
      const Expr x = in_every_lane(data);
      for (size_t c = 0; c < tile.columns().size(); ++c) {
        const Expr weights = Address(operands.weights, operands.weight_offset + operands.column_offsets[c]);
        const Expr w = WeightsOfPart(dot, weights, part);
        const Expr& sum = tile.accumulator(row, c);
        steps.push_back({Statement::kAssign, {sum, Runtime(name, DType::kI32, dot.lanes, {sum, x, w})}});
      }
    }
  }
  return steps;
}

Statements DotsOfGroup(const Tiling& tiling, const Tile& tile, const DotOperands& operands) {
  if (tiling.dot->dual_mac) return DualMacs(tiling, tile, operands);
  if (tiling.dot->lanes == 1) return DotsAcross(*tiling.dot, tile, operands);
  return VectorDots(*tiling.dot, tile, operands);
}

// The loop over `groups` groups of taps, which begin at the elements `data` and `weight`. `panel_start` is
// the first weight of the whole window. Each operand is read through a cursor that moves on, so that the loop
// needs no other register.
Statements DotLoop(KernelContext& context, const TiledNest& nest, const Tile& tile, const Expr& data,
                   const Expr& weight, const Expr& panel_start, int64_t groups) {
  const Dot& dot = *nest.tiling.dot;
  const int64_t group_weights =
      ByteSize(dot.weight, int64_t{nest.tiling.packed_columns} * dot.depth) / ByteSize(weight.dtype(), 1);
  Statements out;
  const auto cursor_at = [&](const Expr& element) {
    Expr cursor = Pointer(context.NewName("from"), element.dtype());
    out.push_back({Statement::kDeclare, {cursor, Cursor(Address(element.operand(0), element.operand(1)))}});
    return cursor;
  };
  const auto weight_of = [&](const Column& column) {
    return Substitute(tile.At(weight, 0, column), {column.lane}, {0});
  };
  const Expr weights = cursor_at(weight_of(tile.columns()[0]));
  Exprs column_offsets;
  for (const Column& column : tile.columns())
    column_offsets.push_back(weight_of(column).operand(1) - weight_of(tile.columns()[0]).operand(1));
  const Expr rows = cursor_at(tile.AtRow(data, 0));
  const int64_t per_trip = GroupsPerTrip(groups, nest, tile, context);
  const auto trip = [&](const Expr& start, const Expr& count) {
    const Expr earlier_groups = (weight.operand(1) - panel_start.operand(1)) / group_weights;
    Statements steps =
        PrefetchNextPanel(context, nest, tile, panel_start, ByteSize(weight.dtype(), group_weights),
                          {earlier_groups + start, count.payload()});
    for (int64_t k = 0; k < count.payload(); ++k) {
      DotOperands operands{.rows = rows,
                           .weights = weights,
                           .weight_offset = k * group_weights,
                           .column_offsets = column_offsets};
      for (int row = 0; row < tile.rows(); ++row)
        operands.row_offsets.push_back(tile.AtRow(data.operand(1), row) - tile.AtRow(data.operand(1), 0) +
                                       k * dot.depth);
      operands.taps = std::min<int64_t>(
          dot.depth, (Product(ExtentsOf(nest.window)) - (start + k) * dot.depth).range().max);
      Exprs streamed;
      for (const Expr& offset : column_offsets)
        streamed.push_back(Element(weights, operands.weight_offset + offset));
      Append(steps, PrefetchStreams(nest, streamed));
      Append(steps, DotsOfGroup(nest.tiling, tile, operands));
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
                         const ForTilesOfBand& for_tiles) {
  const Dot& dot = *nest.tiling.dot;
  TiledNest product = nest;
  product.term = IntegerProductOf(nest.term, nest.window);
  const Shape window = ExtentsOf(nest.window);
  Statements out;
  Expr source = Cast(dot.activation, product.term.operand(0));
  if (nest.tiling.scratch_bytes > 0) {
    const int64_t length = RoundUp(Product(window).payload(), dot.depth);
    const Expr im2col = context.Scratch(dot.activation, nest.tiling.rows * length);
    out = FillIm2col(context, product, {im2col, length, first_row, rows});
    source = Element(im2col, (nest.row - first_row) * length + Flatten(nest.window, window));
  }
  ONNXCC_CHECK(source.Is(Op::kElement), source);
  const Expr weight = Collect(product.term.operand(1), Op::kElement).at(0);
  const ReduceTile sum_taps = [&](const TiledNest& within, const Tile& tile) {
    const auto at_start = [](const Expr& element, const Indices& axes) {
      return Element(element.operand(0), AtOrigin(element.operand(1), axes));
    };
    const int64_t groups = CeilDiv(Product(ExtentsOf(within.window)).payload(), dot.depth);
    return DotLoop(context, within, tile, at_start(source, within.window), at_start(weight, within.window),
                   at_start(weight, nest.window), groups);
  };
  Append(out, for_tiles([&](const Tile& tile) { return ReduceScaledBlocks(context, nest, tile, sum_taps); }));
  return out;
}

}  // namespace onnxcc
