#include "analysis/dual_mac.h"

#include "target/target.h"

namespace onnxcc {

DualMacGroup::DualMacGroup(const Tiling& tiling, int rows, int columns)
    : widened(tiling.dot->activation == DType::kI16),
      halves_at_once(widened && tiling.weight_word != WeightWord::kFourTaps ? 1 : 2),
      holds_activations(rows <= columns + 1) {
  const bool folded = tiling.weight_word == WeightWord::kFoldedColumns;
  const bool nibbles = tiling.dot->weight == DType::kI4;
  const int weight_words = nibbles                                       ? (columns + 1) / 2
                           : tiling.weight_word == WeightWord::kFourTaps ? columns
                                                                         : columns + columns % 2;
  const int activation_words = widened ? 2 * rows : rows;
  const int extensions = (folded ? weight_words : 2 * columns) + (widened ? 0 : 2 * rows);
  loads = weight_words + activation_words;
  arithmetic = extensions + 2 * rows * columns + (nibbles ? 3 * weight_words : 0);

  // A word that is extended in two ways needs a second register for the first.
  const bool extends_twice = holds_activations ? !folded : !widened;
  held = halves_at_once * (holds_activations ? rows : columns) + extends_twice + nibbles;
  streamed = (holds_activations ? weight_words : activation_words) * halves_at_once / 2;
}

}  // namespace onnxcc
