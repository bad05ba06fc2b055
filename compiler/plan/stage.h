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

// A single element has no such axis, and is one row.
std::optional<int> RowAxis(Value tensor);
// These two are at the bounds of the tensor's sizes.
int64_t RowCount(Value tensor);
int64_t RowBytes(Value tensor);
Expr RowOf(const Expr& load);

// What a stage reads of one input.
struct Reach {
  Value tensor;
  std::vector<RowRange> rows;  // For each band.
  // If there is a slope, the band at row r starts reading at max(0, slope * r + offset).
  std::optional<int64_t> slope;
  int64_t offset = 0;
};

struct Stage {
  // By the axis that the bands divide. Only a stage that streams has readers in its own chain.
  enum Kind : uint8_t {
    kStreams,   // The rows of the result.
    kScatters,  // Another axis of the result, as where channels move to the front.
    kReduces,   // An axis of the window: each band adds to sums, which are finished after the chain.
  };

  const Node* node;
  std::optional<Tiling> tiling;
  Expr axis;
  Kind kind;
  int64_t extent;  // At its bound.
  int64_t period;  // Bands start at multiples of it, because the rows between them share their work.
  int64_t height;  // The last band may be shorter.
  int64_t bands;
  std::vector<Reach> reaches;  // Weights aside.
};

// With bands of about `height` times the least that is worth a call. Nothing, if the node cannot run in
// bands. `whole` says that the result has to exist whole in any case. `tiling` may be null.
std::optional<Stage> StageOf(const Node& node, const Tiling* tiling, int64_t height, bool whole);

}  // namespace onnxcc
