// Dots that are made of dual MACs: scalar instructions that multiply two pairs of 16-bit numbers and add both
// products to a sum, as Arm's `smlad` does. A group of four taps is two such pairs, its halves. Bytes become
// pairs through an instruction that extends either the even or the odd bytes of a word.
//
// A word of weights serves two columns where the tile's width is even. A half then needs one register for
// the weights, which leaves room for a tile of 3x2. Where the weights allow it, the two columns are folded
// into one number for each tap, `even + 256 * odd`. The word is then multiplied as it is, and only the even
// column is extended:
//
//   both += x * (even + 256 * odd)    the word as loaded
//   sum0 += x * even                  its low bytes
//   sum1 = (both - sum0) >> 8         once, after the loop
//
// With the loads in a run, twelve multiply-adds then take twelve cycles on a Cortex-M4.
//
// With 4-bit weights, each byte of a word holds a tap of two columns. A mask leaves either nibble in the
// upper half of its byte, where it keeps its sign, so the sums are 16 times too large until the epilogue.
#pragma once

#include "ir/plan.h"

namespace onnxcc {

// The shape of the code for one group of taps. The cost model prices it, and lowering writes it.
struct DualMacGroup {
  DualMacGroup(const Tiling& tiling, int rows, int columns);

  bool widened;  // The activations are 16-bit numbers already.
  // How many halves of the group are done together. It is 2 if any loaded word feeds both, and otherwise 1.
  int halves_at_once;
  // Whether the activations stay in registers while the weights go by, or the other way round.
  bool holds_activations;

  // The instructions of the whole group.
  int loads;
  int arithmetic;

  // These two count for the halves that are done together.
  int held;      // The registers that stay occupied throughout.
  int streamed;  // The words that pass through the other registers.
};

}  // namespace onnxcc
