// The schedule and the storage of a depth-first chain, in integers only.
//
// A chain is a run of layers, its stages, that take turns. In each turn one stage computes a band of its
// rows, so only the rows that a later stage still needs have to be kept. For two 3x3 convolutions with bands
// of one row, `a` never has more than three rows live:
//
//   a0 a1 a2 b0 a3 b1 a4 b2 ...
//
// OrderRows() chooses the turns, and PlaceRows() gives the live rows their addresses in one workspace. In
// Halide's terms these are a sliding window and storage folding.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onnxcc {

struct RowRange {
  int64_t first;
  int64_t end;
};

struct RowChain {
  struct Read {
    int tensor;
    std::span<const RowRange> rows;  // For each band of the reader.
  };
  struct Stage {
    int64_t bands;
    int64_t height;  // The rows that each band writes. The last band may have fewer.
    int64_t rows;    // The rows of its result, or 0 if that does not come row by row.
    bool inner;      // Only the chain reads its rows, so they pass through the workspace.
    int64_t scratch_bytes;
    std::vector<Read> reads;
    bool runs_to_end = false;  // It computes all its bands, even if nothing reads the last rows.
  };

  // Stage k writes tensor k, and reads earlier ones or those that come from outside, which are numbered last.
  std::vector<Stage> stages;
  std::vector<int64_t> row_bytes;  // Of each tensor.
  int64_t alignment = 16;

  bool IsInner(int tensor) const { return tensor < std::ssize(stages) && stages[tensor].inner; }
};

// How the rows that pass between the stages share the workspace.
enum class RowPacking : uint8_t {
  kTight,     // The stages make room for each other, which needs the least memory.
  kSeparate,  // Each stage has a region of its own, so that rows are moved less.
};

struct RowOrder {
  std::vector<int> stages;  // The stage of each turn, which then computes its next band.
  // The size of the workspace under each RowPacking.
  int64_t tight_bytes = 0;
  int64_t separate_bytes = 0;
  // An estimate of the bytes that are moved: the live rows of a stage as its turn starts, summed over turns.
  int64_t kept_bytes = 0;
  std::vector<int64_t> regions;  // The bytes of each stage's region under RowPacking::kSeparate.

  int64_t WorkspaceBytes(RowPacking packing) const {
    return packing == RowPacking::kTight ? tight_bytes : separate_bytes;
  }
};

RowOrder OrderRows(const RowChain& chain);

// How far below the tensor `input` the tensor `output` must start, to overwrite only rows that are done with.
int64_t LeadOver(const RowChain& chain, const RowOrder& order, int output, int input);

// One band, and the moves that come before it. Addresses are in the workspace.
struct RowStep {
  struct Move {
    int64_t to;
    int64_t from;
    int64_t bytes;
  };

  int stage;
  int64_t band;
  std::vector<Move> moves;
  int64_t output = 0;
  int64_t scratch = 0;
  std::vector<int64_t> inputs;  // Of the first row of each read.
};

std::vector<RowStep> PlaceRows(const RowChain& chain, const RowOrder& order, RowPacking packing);

}  // namespace onnxcc
