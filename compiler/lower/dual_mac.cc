// The code for one group of taps of a dual-MAC dot, which analysis/dual_mac.h explains. Only the order of the
// multiplications is chosen here. lower/load_order.cc places the loads among them.
#include "analysis/dual_mac.h"

#include "lower/dot.h"

namespace onnxcc {
namespace {

Expr LoadAlignedWord(const Expr& cursor, const Expr& offset) {
  return Runtime(Bits(cursor.dtype()) == 8 ? "load_aligned_bytes" : "load_pair", DType::kI32, 1,
                 {Address(cursor, offset)});
}

Expr ActivationPair(const Tiling& tiling, const DotOperands& operands, int row, int half) {
  const DType type = tiling.dot->activation;
  const Expr pair = operands.row_offsets[row] + 2 * half;
  if (type == DType::kI16 && tiling.scratch_bytes > 0) return LoadAlignedWord(operands.rows, pair);
  if (type == DType::kI16)
    return Runtime("load_unaligned_pair", DType::kI32, 1, {Address(operands.rows, pair)});
  return BytePair(type, LoadUnalignedBytes(Address(operands.rows, operands.row_offsets[row])), half);
}

Expr WeightPair(const Tiling& tiling, const DotOperands& operands, int column, int half) {
  const auto word_at = [&](int offset) {
    return LoadAlignedWord(operands.weights, operands.weight_offset + offset);
  };
  if (tiling.dot->weight == DType::kI4) {
    const char* unpack = column % 2 == 0 ? "low_nibbles" : "high_nibbles";
    return BytePair(DType::kI8, Runtime(unpack, DType::kI32, 1, {word_at(column / 2 * 4)}), half);
  }
  if (tiling.weight_word == WeightWord::kFourTaps) return BytePair(DType::kI8, word_at(4 * column), half);
  const Expr word = word_at(column / 2 * 4 + 2 * half);
  const bool as_loaded = tiling.weight_word == WeightWord::kFoldedColumns && column % 2 == 1;
  return as_loaded ? word : BytePair(DType::kI8, word, column % 2);
}

// The two weights of one column in one half of the group.
struct Pair {
  int column;
  int half;
};

// The columns in an order that finishes with each word before the next. The odd column of a word comes first,
// so that a folded word can then be extended in its own register.
std::vector<Pair> WeightOrder(const Tiling& tiling, int columns, int first_half, int end_half) {
  const int together = tiling.weight_word == WeightWord::kFourTaps ? 1 : 2;
  std::vector<Pair> order;
  for (int first = 0; first < columns; first += together) {
    for (int half = first_half; half < end_half; ++half) {
      for (int column = std::min(first + together, columns) - 1; column >= first; --column)
        order.push_back({column, half});
    }
  }
  return order;
}

}  // namespace

Expr BytePair(DType type, const Expr& word, int half) {
  return Runtime(Cat(half == 0 ? "even_" : "odd_", type, "_pair"), DType::kI32, 1, {word});
}

Expr LoadUnalignedBytes(const Expr& address) {
  return Runtime("load_unaligned_bytes", DType::kI32, 1, {address});
}

Statements DualMacs(const Tiling& tiling, const Tile& tile, const DotOperands& operands) {
  const int columns = static_cast<int>(tile.columns().size());
  const DualMacGroup group(tiling, tile.rows(), columns);
  const int halves = operands.taps > (tiling.interleaved ? 1 : 2) ? 2 : 1;
  Statements out;
  const auto multiply = [&](int row, const Pair& weights) {
    const Expr& sum = tile.accumulator(row, weights.column);
    const Exprs arguments = {sum, ActivationPair(tiling, operands, row, weights.half),
                             WeightPair(tiling, operands, weights.column, weights.half)};
    out.push_back({Statement::kAssign, {sum, Runtime("dual_mac", DType::kI32, 1, arguments)}});
  };
  for (int half = 0; half < halves; half += group.halves_at_once) {
    const std::vector<Pair> order =
        WeightOrder(tiling, columns, half, std::min(half + group.halves_at_once, halves));
    if (group.holds_activations) {
      for (const Pair& weights : order) {
        for (int row = 0; row < tile.rows(); ++row) multiply(row, weights);
      }
    } else {
      for (int row = 0; row < tile.rows(); ++row) {
        for (const Pair& weights : order) multiply(row, weights);
      }
    }
  }
  return out;
}

Statements UnfoldColumns(const TiledNest& nest, const Tile& tile) {
  Statements out;
  for (size_t odd = 1; odd < tile.columns().size(); odd += 2) {
    for (int row = 0; row < tile.rows(); ++row) {
      const Expr& both = tile.accumulator(row, odd);
      const Expr own = ShiftRight(both - tile.accumulator(row, odd - 1), 8);
      out.push_back({Statement::kAssign, {both, tile.At(nest.initial, row, tile.columns()[odd]) + own}});
    }
  }
  return out;
}

}  // namespace onnxcc
