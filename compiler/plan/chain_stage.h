// A node as a stage of a depth-first chain: the same formula, for a band of rows at a time. The rows of a
// tensor lie along its first axis that is longer than 1, so each is one run of memory.
#pragma once

#include <optional>
#include <vector>

#include "ir/plan.h"
#include "memory/rows.h"

namespace onnxcc {

// Each band is a line of a table, so very many rows go in taller bands.
inline constexpr int64_t kMostBands = 256;

// The axis of the rows. A single element has none, and is one row.
std::optional<int> RowAxis(Value tensor);
// These two are at the bounds of the tensor's sizes.
int64_t RowCount(Value tensor);
int64_t RowBytes(Value tensor);
// The index of the row that a load reads.
Expr RowOf(const Expr& load);

// What a stage reads of one input.
struct Reach {
  Value tensor;
  std::vector<RowRange> rows;  // For each band.
  // If there is a slope, the band at row r starts reading at max(0, slope * r + offset).
  std::optional<int64_t> slope;
  int64_t offset = 0;
};

struct ChainStage {
  // Which axis the bands divide. Only a stage that streams has readers in its own chain.
  enum Kind : uint8_t {
    kStreams,   // The rows of the result.
    kScatters,  // Another axis of the result, as where channels move to the front.
    kReduces,   // An axis of the window: each band adds to sums, which are finished after the chain.
  };

  const Node* node;
  std::optional<Tiling> tiling;
  Expr axis;  // The one that the bands divide.
  Kind kind;
  int64_t extent;  // The length of that axis, at its bound.
  int64_t period;  // Bands start at multiples of it, because the rows between them share their work.
  int64_t height;  // The positions in a band. The last may have fewer.
  int64_t bands;
  std::vector<Reach> reaches;  // There is one for each input that the bands read, other than weights.
};

// The node as a stage whose bands are about `height` times the least that is worth a call, or nothing if it
// cannot run in bands. `needed_whole` says that the result has to exist whole in any case. `tiling` may be
// null.
std::optional<ChainStage> ChainStageOf(const Node& node, const Tiling* tiling, int64_t height,
                                       bool needed_whole);

}  // namespace onnxcc
